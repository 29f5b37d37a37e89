"""Encodes rendered conversations, and turns spans of their text into ranges of their tokens."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.chat.template import added_ends
from mergescope.kernels.tables.index import packed
from mergescope.pipeline.encoder import as_bytes
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause
from mergescope.strings import Strings

Positions = NDArray[np.int64]


class EncodedTexts:
    """The ids of some texts in one array. Those of text `i` are `ids[borders[i]:borders[i + 1]]`.

    `starts` and `ends` have each token's place, in bytes, in all the texts joined.
    """

    def __init__(self, tokenizer: Tokenizer, texts: Sequence[str], add_special: bool | None = None) -> None:
        self._tokenizer = tokenizer
        self._texts = texts
        data = [as_bytes(text) for text in texts]
        # Each text is followed by a gap of one byte, so that no place belongs to two of them.
        self._joined = b"\n".join([*data, b""])
        self._text_starts = np.cumsum([0, *(len(text) + 1 for text in data)])
        self.ids, last_ends = tokenizer.encode_flat(data, add_special=False)
        self.borders = np.append(0, last_ends)
        contents = packed(tokenizer.spec.vocabulary.contents.take(self.ids))
        if self._are_spelled_by(contents, data):
            gaps_before = np.repeat(np.arange(len(data)), np.diff(self.borders))
            self.starts = contents.starts + gaps_before
            self.ends = contents.ends + gaps_before
        else:
            self._find_places_by_tracing(data)
        self._add_ends(add_special)

    def token_ranges(self, spans: Iterable[tuple[int, int, int]]) -> tuple[Positions, Positions, NDArray[np.bool_]]:
        """For each (text, start, end) in characters: the first token that overlaps it, the one after the last, and
        whether the first token begins before the span does."""
        starts, ends = self._byte_spans(spans).T
        # A dummy space has no width. At a span's start, it belongs to the span.
        firsts = np.minimum(np.searchsorted(self.ends, starts, "right"), np.searchsorted(self.starts, starts))
        stops = np.maximum(np.searchsorted(self.starts, ends), firsts)
        straddles = firsts < stops
        straddles[straddles] = self.starts[firsts[straddles]] < starts[straddles]
        return firsts, stops, straddles

    def covered(self, firsts: Positions, stops: Positions) -> NDArray[np.bool_]:
        """Whether each token lies in any of these ranges."""
        size = len(self.ids) + 1
        return np.cumsum(np.bincount(firsts, minlength=size) - np.bincount(stops, minlength=size))[:-1] > 0

    def _are_spelled_by(self, contents: Strings, data: list[bytes]) -> bool:
        """Whether each text is just its tokens' bytes. Their lengths then give their places without a trace."""
        text_ends = np.append(0, contents.ends)[self.borders]
        same_lengths = np.array_equal(np.diff(text_ends), np.diff(self._text_starts) - 1)
        return same_lengths and contents.data[: text_ends[-1]].tobytes() == b"".join(data)

    def _find_places_by_tracing(self, data: list[bytes]) -> None:
        traces = self._tokenizer.trace_batch(data, add_special=False)
        offsets = np.concatenate([trace.byte_offsets for trace in traces])
        shifts = np.repeat(self._text_starts[:-1], np.diff(self.borders))
        self.starts = offsets[:, 0] + shifts
        self.ends = offsets[:, 1] + shifts
        self._trim_added_tokens(np.concatenate([trace.causes for trace in traces]))

    def _byte_spans(self, spans: Iterable[tuple[int, int, int]]) -> Positions:
        table = np.array(list(spans), np.int64).reshape(-1, 3)
        rows = table[:, 0]
        places = table[:, 1:] + self._text_starts[rows, None]
        if all(map(str.isascii, self._texts)):
            return places
        character_starts = np.cumsum([0, *(len(text) + 1 for text in self._texts)])
        first_bytes = np.flatnonzero(np.frombuffer(self._joined, np.uint8) & 0xC0 != 0x80)
        return first_bytes[table[:, 1:] + character_starts[rows, None]]

    def _trim_added_tokens(self, causes: NDArray[np.uint8]) -> None:
        """An added token may swallow the whitespace beside it, which does not make it part of that text."""
        contents = self._tokenizer.spec.vocabulary.contents
        added = np.flatnonzero(causes == Cause.ADDED_TOKEN)
        lengths = contents.ends[self.ids[added]] - contents.starts[self.ids[added]]
        for position in added[self.ends[added] - self.starts[added] > lengths].tolist():
            matched = self._joined[self.starts[position] : self.ends[position]]
            if matched.strip():
                self.starts[position] += len(matched) - len(matched.lstrip())
                self.ends[position] -= len(matched) - len(matched.rstrip())

    def _add_ends(self, add_special: bool | None) -> None:
        """Inserts the BOS and EOS that the encoder adds. They get places that no span of the text includes."""
        inserted = []
        counts = np.zeros(len(self.borders), np.int64)
        for row, text in enumerate(self._texts):
            before, after = added_ends(self._tokenizer, text, add_special)
            if before or after:
                inserted += [(self.borders[row], token, self._text_starts[row] - 1) for token in before]
                inserted += [(self.borders[row + 1], token, self._text_starts[row + 1] - 1) for token in after]
                counts[row + 1] = len(before) + len(after)
        if inserted:
            positions, ids, places = zip(*inserted, strict=True)
            self.ids = np.insert(self.ids, positions, ids)
            self.starts = np.insert(self.starts, positions, places)
            self.ends = np.insert(self.ends, positions, places)
            self.borders = self.borders + np.cumsum(counts)
