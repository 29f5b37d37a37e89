"""Where can a token span two characters? Everywhere else a chunk may be cut, and its parts merged alone.

This gives a model with no split stage its words, and turns a long run of CJK into short parts that the cache holds.
"""

from mergescope.kernels.runtime.intrinsics import load_word, lowest_bit, mask_at_least, same_bytes, shift_down, times
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, span_of
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.runtime.work import TEXT, Pieces, Work, add_piece, make_room
from mergescope.kernels.tables.index import MIXER, Texts
from mergescope.kernels.text import utf8

# For the two bytes that meet at a place: which kinds of junction to look for, by the sides that are whole characters.
JOINED, BOTH_WHOLE, LEFT_WHOLE, RIGHT_WHOLE = 1, 2, 4, 8
FILTER_BITS = 21
_PARTIAL = 0x110000
_STRETCH = 1024


class Joins(Struct):
    byte_pairs: Bytes  # [second, first]
    filter: Bytes  # A bit for each junction's hash. A false hit only means one cut fewer.
    known: Ints  # By code point. If given, only characters that are tokens may stand at a cut.
    checks_neighbours: bool  # A broken character may swallow the bytes after it, so broken text is not cut.
    space_alias: int  # A code point that a space in the text stands for.
    longest: int  # No longer chunk may be cut. 0 if none may.


@inline
def _bit(left: int, right: int) -> int:
    return shift_down(times(left << 21 | right, MIXER), 64 - FILTER_BITS)


@inline
def _has(joins: Joins, left: int, right: int) -> int:
    bit = _bit(left, right)
    return joins.filter[bit >> 3] >> (bit & 7) & 1


@inline
def _add_junction(joins: Joins, last: int, left: int, first: int, right: int) -> None:
    """The bytes that meet, and their characters, or -1 for a part of one."""
    if last | first < 0x80 or left & right < 0:
        joins.byte_pairs[first << 8 | last] |= JOINED
        return
    joins.byte_pairs[first << 8 | last] |= RIGHT_WHOLE if left < 0 else LEFT_WHOLE if right < 0 else BOTH_WHOLE
    bit = _bit(_PARTIAL + last if left < 0 else left, _PARTIAL + first if right < 0 else right)
    joins.filter[bit >> 3] |= 1 << (bit & 7)


@routine
def _add(joins: Joins, data: Bytes, start: int, left_end: int, right_start: int, end: int) -> None:
    left, left_size = utf8.decode_before(data, start, left_end)
    right, right_size = utf8.decode(data, right_start, end)
    left, right = -1 if utf8.is_stray(left, left_size) else left, -1 if utf8.is_stray(right, right_size) else right
    for left_as_space in range(2 if left == joins.space_alias != 0x20 else 1):
        for right_as_space in range(2 if right == joins.space_alias != 0x20 else 1):
            last, left_code = (0x20, 0x20) if left_as_space else (data[left_end - 1], left)
            first, right_code = (0x20, 0x20) if right_as_space else (data[right_start], right)
            _add_junction(joins, last, left_code, first, right_code)


@kernel
def add_merges(joins: Joins, symbols: Texts, merges: Ints) -> bool:
    """False if some result is not its two parts joined, so that nothing can be said about junctions."""
    rows, data, starts, ends = span_of(merges), symbols.data, symbols.starts, symbols.ends
    for row in range(0, len(rows), 3):
        left, right, result = rows[row], rows[row + 1], rows[row + 2]
        left_size, right_size = ends[left] - starts[left], ends[right] - starts[right]
        if not (
            left_size
            and right_size
            and ends[result] - starts[result] == left_size + right_size
            and same_bytes(data, starts[result], data, starts[left], left_size)
            and same_bytes(data, starts[result] + left_size, data, starts[right], right_size)
        ):
            return False
        _add(joins, data, starts[left], ends[left], starts[right], ends[right])
    return True


@struct_kernel
def add_pieces(joins: Joins, pieces: Texts) -> None:
    for position in range(len(pieces.starts)):
        start, end = pieces.starts[position], pieces.ends[position]
        for middle in range(start + 1, end):
            if pieces.data[middle] & 0xC0 != 0x80:
                _add(joins, pieces.data, start, middle, middle, end)


@inline
def may_cut(joins: Joins, work: Work, start: int, end: int) -> bool:
    if end - start > joins.longest:
        return False
    while joins.checks_neighbours and not work.valid_utf8 and start < end:
        code, size = utf8.decode(work.text.data, start, end)
        if utf8.is_stray(code, size):
            return False
        start += size
    return True


@routine
def cut_into_parts(joins: Joins, text: Bytes, start: int, end: int, parts: Pieces) -> int:
    """Append the parts in the next stretch of a chunk, at least one, and return where they end."""
    make_room(parts, _STRETCH + 2)
    ends, byte_pairs, known = parts.ends, joins.byte_pairs, joins.known
    first = count = parts.count
    left, size = utf8.decode(text, start, end)
    at, left_usable = start + size, not utf8.is_stray(left, size) and (not len(known) or known[left] > 0)
    while at < end and count == first:
        stop = min(at + _STRETCH, end)
        while at < stop:
            if text[at - 1] | text[at] < 0x80:
                ascii_end = min(at + lowest_bit(mask_at_least(text, at, 0x80)), stop)
                for place in range(at, ascii_end):
                    ends[count] = place
                    count += byte_pairs[load_word(text, place - 1) & 0xFFFF] == 0
                at, left, left_usable = ascii_end, text[ascii_end - 1], not len(known) or known[text[ascii_end - 1]] > 0
                continue
            kinds = byte_pairs[text[at] << 8 | text[at - 1]]
            right, size = utf8.decode(text, at, end)
            usable = not utf8.is_stray(right, size) and (not len(known) or known[right] > 0)
            joined = kinds & JOINED | (kinds >> 1 & _has(joins, left, right))
            if kinds & (LEFT_WHOLE | RIGHT_WHOLE):
                joined |= _has(joins, left, _PARTIAL + text[at]) | _has(joins, _PARTIAL + text[at - 1], right)
            ends[count] = at
            count += left_usable & usable & (joined == 0)
            at, left, left_usable = at + size, right, usable
    ends[count] = end
    count += at >= end
    for part in range(first, count):
        parts.starts[part], parts.tokens[part] = start, TEXT
        start = ends[part]
    parts.count = count
    return start


@inline
def cut_some(joins: Joins, work: Work, pieces: Pieces, index: int, start: int, parts: Pieces) -> tuple[int, int]:
    """Append some parts of a piece, from `start` or else -1. Returns the same two for the next call."""
    end, token = pieces.ends[index], pieces.tokens[index]
    if start < 0:
        start = pieces.starts[index]
        if token != TEXT or start == end or not may_cut(joins, work, start, end):
            add_piece(parts, start, end, token)
            return index + 1, -1
    start = cut_into_parts(joins, work.text.data, start, end, parts)
    return (index, start) if start < end else (index + 1, -1)


@struct_kernel
def cut_pieces(joins: Joins, work: Work) -> None:
    """All the parts of all the pieces, into `work.found`."""
    index, start, work.found.count = 0, -1, 0
    while index < work.pieces.count:
        index, start = cut_some(joins, work, work.pieces, index, start, work.found)
