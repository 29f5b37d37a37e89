"""Lines several tokenizers' tokens up on the text that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.compare.loss import lost_share
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Trace

Spans = NDArray[np.int64]  # One (start, end) in bytes for each token.


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The text in segments: the shortest runs of characters that no token of any tokenizer reaches out of.

    With `un|believ|able` and `unbeliev|able`, the segments are `unbeliev`, which differs, and `able`, which does not.
    """

    data: bytes
    traces: dict[str, Trace]  # Without BOS or EOS.
    errors: dict[str, str]  # Why the other tokenizers gave no tokens.
    lost_shares: dict[str, float]  # How much of the text each tokenizer loses.
    cuts: NDArray[np.int64]  # Segment `i` is `data[cuts[i]:cuts[i + 1]]`.
    firsts: dict[str, NDArray[np.int64]]  # Its tokens are those from `firsts[name][i]` to `firsts[name][i + 1]`.
    differs: NDArray[np.bool_]

    def disagreements(self) -> NDArray[np.int64]:
        """The (start, end) in bytes of each segment whose tokens do not end at the same places."""
        return np.column_stack([self.cuts[:-1], self.cuts[1:]])[self.differs]

    def parts(self, tokens: int) -> NDArray[np.int64]:
        """The first segment of each part, and then the end, such that a part has about this many tokens in a row."""
        most_tokens = np.max([np.diff(first) for first in self.firsts.values()], axis=0).clip(1)
        part_of_segment = (np.cumsum(most_tokens) - 1) // tokens
        starts = np.flatnonzero(np.diff(part_of_segment)) + 1
        return np.concatenate([[0], starts, [len(self.differs)]])


def align(tokenizers: Mapping[str, Tokenizer], text: str | bytes, parse_special: bool = True) -> Alignment:
    """The named tokenizers' tokens for a text, lined up. It raises only if every tokenizer fails."""
    traces = {}
    errors = {}
    for name, tokenizer in tokenizers.items():
        try:
            traces[name] = tokenizer.trace(text, False, parse_special)
        except MergescopeError as error:
            errors[name] = str(error)
    if not traces:
        raise MergescopeError(next(iter(errors.values())))
    data = next(iter(traces.values())).data
    lost_shares = {name: lost_share(tokenizers[name], data, trace.ids) for name, trace in traces.items()}
    spans = {name: _in_order(trace.byte_offsets) for name, trace in traces.items()}
    cuts = _shared_cuts(data, list(spans.values()))
    # A token with an empty span, such as a dummy space, goes with the text after it.
    firsts = {name: np.append(np.searchsorted(own[:, 0], cuts[:-1]), len(own)) for name, own in spans.items()}
    differs = _differing_segments(cuts, list(spans.values()), list(firsts.values()))
    return Alignment(data, traces, errors, lost_shares, cuts, firsts, differs)


def _in_order(spans: Spans) -> Spans:
    """A normalizer that reorders marks can give a token a span that starts before that of the one before it."""
    starts = np.minimum.accumulate(spans[::-1, 0])[::-1]
    ends = np.maximum.accumulate(spans[:, 1])
    return np.column_stack([starts, ends])


def _shared_cuts(data: bytes, spans: list[Spans]) -> NDArray[np.int64]:
    """The places where some token starts or ends, and which are inside no token and no character."""
    starts, ends = np.concatenate(spans).T
    places = len(data) + 1
    not_empty = ends > starts
    entered = np.bincount(starts[not_empty] + 1, minlength=places)
    left = np.bincount(ends[not_empty], minlength=places)
    is_inside_token = np.cumsum(entered - left) > 0
    starts_character = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
    is_cut = np.zeros(places, bool)
    is_cut[starts] = True
    is_cut[ends] = True
    is_cut[:-1] &= starts_character & ~is_inside_token[:-1]
    is_cut[[0, -1]] = True
    return np.flatnonzero(is_cut)


def _differing_segments(
    cuts: NDArray[np.int64], spans: list[Spans], firsts: list[NDArray[np.int64]]
) -> NDArray[np.bool_]:
    """For each segment, whether the tokenizers have unequally many tokens in it, or end them at other places."""
    token_counts = np.array([np.diff(first) for first in firsts])
    counts_differ = (token_counts != token_counts[0]).any(axis=0)
    ending_here = np.array([np.bincount(own[:, 1], minlength=cuts[-1] + 1) for own in spans])
    is_disputed = (ending_here != ending_here[0]).any(axis=0)
    is_disputed[cuts] = False
    disputed_so_far = np.cumsum(is_disputed)
    return counts_differ | (np.diff(disputed_so_far[cuts]) > 0)
