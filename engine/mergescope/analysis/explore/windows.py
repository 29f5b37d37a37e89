"""A stretch of a long trace, so that all of a text can be counted while only some of it is drawn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.pipeline.trace.result import Pieces, Trace


class Window(NamedTuple):
    start: int  # Bytes of the input.
    end: int
    tokens: slice
    is_last: bool


class PiecePart(NamedTuple):
    """Some of one piece's bytes, and the span of the input that they came from."""

    data: bytes
    start: int
    end: int
    piece: int


def window_count(trace: Trace, size: int) -> int:
    return max(1, -(-len(trace.data) // size))


def window(trace: Trace, size: int, index: int) -> Window:
    """The `index`th stretch of about `size` bytes. Together they hold every byte and every token once."""
    starts = np.maximum.accumulate(trace.byte_offsets[:, 0])
    is_last = index >= window_count(trace, size) - 1
    start = _cut(trace, starts, index * size, size)
    end = _cut(trace, starts, (index + 1) * size, size)
    first, stop = np.searchsorted(starts, [start, end]).tolist()
    return Window(start, end, slice(first, len(starts) if is_last else stop), is_last)


def _cut(trace: Trace, token_starts: NDArray[np.int64], place: int, size: int) -> int:
    """A little before `place`: at a chunk if one starts near, or else at a token, and never inside a character."""
    if not 0 < place < len(trace.data):
        return min(place, len(trace.data))
    for starts in (trace.chunks.spans[:, 0], token_starts):
        near = starts[(starts <= place) & (starts > place - size // 4)]
        if len(near):
            place = int(near.max())
            break
    return character_start(trace.data, place)


def character_start(data: bytes, place: int) -> int:
    """Return the first byte of the character that holds `place`, or `place` itself in text that is not UTF-8."""
    for start in range(place, max(place - 4, -1), -1):
        if start == len(data) or data[start] & 0xC0 != 0x80:
            return start
    return place


def is_unchanged(before: Pieces, after: Pieces) -> bool:
    """Whether a stage left every byte as it was."""
    return np.array_equal(_joined(before), _joined(after))


def _joined(pieces: Pieces) -> NDArray[np.uint8]:
    texts = pieces.texts
    if len(texts) == 1:
        return texts.data[texts.starts[0] : texts.ends[0]]
    return texts.data[_places(texts.starts, texts.lengths)]


def _places(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Every place in some ranges: starts 5 20, lengths 2 3 -> 5 6 20 21 22."""
    firsts = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - firsts, lengths)


def cells(pieces: Pieces, view: Window, cuts: NDArray[np.int64] | None = None) -> Iterator[PiecePart]:
    """Return the pieces in a window.

    With `cuts`, which are sorted places in the input, they are divided there too, and around any inserted text.
    """
    spans = pieces.spans
    texts = pieces.texts
    end = view.end + 1 if view.is_last else view.end  # Text inserted at the very end belongs to the last window.
    near = np.flatnonzero((spans[:, 0] < end) & (spans[:, 1] >= view.start))
    lengths = texts.lengths[near]
    # From here on there is one row for each byte: its piece, the input that it came from, and its value.
    owners = np.repeat(near, lengths)
    places = _places(texts.starts[near], lengths)
    origins = pieces.byte_spans[places]
    inside = (origins[:, 0] >= view.start) & (origins[:, 0] < end)
    owners = owners[inside]
    origins = origins[inside]
    data = texts.data[places[inside]]
    if not len(data):
        return iter(())
    begins = np.diff(owners, prepend=-1) != 0
    if cuts is not None:
        # Two numbers for each stretch between cuts, so that inserted text differs from the rest of it.
        groups = 2 * np.searchsorted(cuts, origins[:, 0], "right") + (origins[:, 0] == origins[:, 1])
        begins |= (np.diff(groups, prepend=-1) != 0) & (data & 0xC0 != 0x80)
    firsts = np.flatnonzero(begins)
    joined = data.tobytes()
    bounds = [*firsts.tolist(), len(data)]
    return map(
        PiecePart,
        (joined[bounds[index] : bounds[index + 1]] for index in range(len(firsts))),
        np.minimum.reduceat(origins[:, 0], firsts).tolist(),
        np.maximum.reduceat(origins[:, 1], firsts).tolist(),
        owners[firsts].tolist(),
    )
