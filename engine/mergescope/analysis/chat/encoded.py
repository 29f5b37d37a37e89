"""Encodes rendered conversations, and turns spans of their text into ranges of their tokens."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.chat.template import added_ends
from mergescope.analysis.vocabulary import per_vocabulary
from mergescope.pipeline.encoder import as_bytes
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind, Vocabulary

Positions = NDArray[np.int64]


class EncodedTexts:
    """The ids of some texts in one array. Those of text `i` are `ids[borders[i]:borders[i + 1]]`.

    `starts` and `ends` have each token's place, in bytes, in all the texts joined.
    """

    def __init__(self, tokenizer: Tokenizer, texts: Sequence[str], add_special: bool | None = None) -> None:
        self._tokenizer = tokenizer
        self._texts = texts
        self._data = [as_bytes(text) for text in texts]
        # Each text is followed by a gap of one byte, so that no place belongs to two of them.
        self._text_starts = np.cumsum([0, *(len(data) + 1 for data in self._data)])
        self.ids, token_ends = tokenizer.encode_flat(texts, add_special=False)
        self.borders = np.concatenate([[0], token_ends])
        self.starts, self.ends = self._offsets()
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

    def _byte_spans(self, spans: Iterable[tuple[int, int, int]]) -> Positions:
        table = np.array(list(spans), np.int64).reshape(-1, 3)
        rows = table[:, 0]
        places = table[:, 1:] + self._text_starts[rows, None]
        if all(map(str.isascii, self._texts)):
            return places
        character_starts = np.cumsum([0, *(len(text) + 1 for text in self._texts)])
        joined = np.frombuffer(b"\n".join([*self._data, b""]), np.uint8)
        first_bytes = np.flatnonzero(joined & 0xC0 != 0x80)
        return first_bytes[table[:, 1:] + character_starts[rows, None]]

    def _offsets(self) -> tuple[Positions, Positions]:
        """A trace has exact offsets, but takes twenty times as long as encoding. So wherever the tokens spell out the
        text, their lengths are added up instead."""
        contents = self._tokenizer.spec.vocabulary.contents
        lengths = contents.ends[self.ids] - contents.starts[self.ids]
        spelled_ends = np.cumsum(lengths)
        spelled_starts = spelled_ends - lengths
        # Every byte of every token, gathered in one step.
        sources = np.repeat(contents.starts[self.ids] - spelled_starts, lengths) + np.arange(lengths.sum())
        spelled = contents.data[sources].tobytes()
        row_starts = np.concatenate([[0], spelled_ends])[self.borders]
        shifts = np.repeat(self._text_starts[:-1] - row_starts[:-1], np.diff(self.borders))
        starts = spelled_starts + shifts
        ends = spelled_ends + shifts
        for row, (begin, end) in enumerate(pairwise(row_starts.tolist())):
            if spelled[begin:end] != self._data[row]:
                tokens = slice(self.borders[row], self.borders[row + 1])
                offsets = self._realigned(row, self.ids[tokens], lengths[tokens], spelled[begin:end])
                if offsets is None:
                    offsets = self._tokenizer.trace(self._texts[row], add_special=False).byte_offsets.T
                starts[tokens] = offsets[0] + self._text_starts[row]
                ends[tokens] = offsets[1] + self._text_starts[row]
        return starts, ends

    def _realigned(self, row: int, ids: NDArray[np.int32], lengths: Positions, spelled: bytes) -> Positions | None:
        """Offsets for tokens that differ from the text only by dummy spaces, and by whitespace that a special token
        swallowed. Both happen at the start of a fragment. None if they differ in any other way."""
        data = self._data[row]
        is_marker = _is_marker(self._tokenizer.spec.vocabulary)[ids]
        cuts = np.flatnonzero(is_marker[:-1] | is_marker[1:]) + 1
        counts = np.diff(cuts, prepend=0, append=len(ids))
        spelled_ends = np.cumsum(lengths)
        shifts = []
        floors = []
        position = 0
        for begin, end in pairwise([0, *spelled_ends[cuts - 1].tolist(), len(spelled)]):
            fragment = spelled[begin:end]
            floors.append(position)
            if not data.startswith(fragment, position):
                fragment = fragment.removeprefix(b" ")
                found = data.find(fragment, position)
                if found < 0 or data[position:found].strip():
                    return None
                position = found
            position += len(fragment)
            shifts.append(position - end)
        if data[position:].strip():
            return None
        ends = spelled_ends + np.repeat(shifts, counts)
        return np.maximum([ends - lengths, ends], np.repeat(floors, counts))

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


@per_vocabulary
def _is_marker(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    return np.isin(vocabulary.kinds, (Kind.CONTROL, Kind.USER_DEFINED))
