"""Lines several tokenizers' tokens up on the text that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The text in segments: the shortest runs of characters that no token of any tokenizer reaches out of.

    With `un|believ|able` and `unbeliev|able`, the segments are `unbeliev`, which differs, and `able`, which does not.
    """

    data: bytes
    traces: dict[str, Trace]  # Without BOS or EOS.
    errors: dict[str, str]  # Why the other tokenizers gave no tokens.
    cuts: NDArray[np.int64]  # Segment `i` is `data[cuts[i]:cuts[i + 1]]`.
    firsts: dict[str, NDArray[np.int64]]  # Its tokens are those from `firsts[name][i]` to `firsts[name][i + 1]`.
    differs: NDArray[np.bool_]

    def disagreements(self) -> NDArray[np.int64]:
        """The (start, end) in bytes of each segment whose tokens do not end at the same places."""
        return np.column_stack([self.cuts[:-1], self.cuts[1:]])[self.differs]

    def parts(self, tokens: int) -> NDArray[np.int64]:
        """The segments at which to cut a long text so that no row has much more than this many tokens, and the end."""
        longest = np.max([np.diff(first) for first in self.firsts.values()], axis=0).clip(1)
        starts = np.flatnonzero(np.diff((np.cumsum(longest) - 1) // tokens, prepend=0))
        return np.concatenate([[0], starts[starts > 0], [len(self.differs)]])


def align(tokenizers: Mapping[str, Tokenizer], text: str | bytes, parse_special: bool = True) -> Alignment:
    traces, errors = {}, {}
    for name, tokenizer in tokenizers.items():
        try:
            traces[name] = tokenizer.trace(text, False, parse_special)
        except MergescopeError as error:
            errors[name] = str(error)
    if not traces:
        raise MergescopeError(next(iter(errors.values())))
    data = next(iter(traces.values())).data
    spans = {name: _in_order(trace.byte_offsets) for name, trace in traces.items()}
    cuts = _shared_cuts(data, list(spans.values()))
    # A token with an empty span, such as a dummy space, goes with the text after it.
    firsts = {name: np.append(np.searchsorted(rows[:, 0], cuts[:-1]), len(rows)) for name, rows in spans.items()}
    sizes = np.array([np.diff(first) for first in firsts.values()])
    ends = np.array([np.bincount(rows[:, 1], minlength=len(data) + 1) for rows in spans.values()])
    unequal = np.cumsum((ends != ends[0]).any(0) & ~np.isin(np.arange(len(data) + 1), cuts, kind="table"))
    differs = (sizes != sizes[0]).any(0) | (np.diff(unequal[cuts]) > 0)
    return Alignment(data, traces, errors, cuts, firsts, differs)


def _in_order(spans: NDArray[np.int64]) -> NDArray[np.int64]:
    """A normalizer that reorders marks can give a token a span that starts before that of the one before it."""
    return np.column_stack([np.minimum.accumulate(spans[::-1, 0])[::-1], np.maximum.accumulate(spans[:, 1])])


def _shared_cuts(data: bytes, spans: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    starts, ends = np.concatenate(spans).T
    places, wide = len(data) + 1, ends > starts
    inside = np.cumsum(np.bincount(starts[wide] + 1, minlength=places) - np.bincount(ends[wide], minlength=places))
    is_cut = np.zeros(places, bool)
    is_cut[starts] = is_cut[ends] = True
    is_cut[:-1] &= (inside[:-1] == 0) & (np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
    is_cut[[0, -1]] = True
    return np.flatnonzero(is_cut)
