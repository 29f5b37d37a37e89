"""Where can a token span two characters? Everywhere else a chunk may be cut, and its parts merged alone.

This gives a model with no split stage its words, and turns a long run of CJK into short parts that the cache holds.
"""

from mergescope.kernels import utf8
from mergescope.kernels.index import MIXER, Texts
from mergescope.kernels.intrinsics import same_bytes, shift_down, times
from mergescope.kernels.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.spans import Bytes, Ints, span_of
from mergescope.kernels.structs import Struct
from mergescope.kernels.work import TEXT, Pieces, Work, add_piece, make_room

# For the two bytes that meet at a place: which kinds of junction to look for, by the sides that are whole characters.
JOINED, BOTH_WHOLE, LEFT_WHOLE, RIGHT_WHOLE = 1, 2, 4, 8
FILTER_BITS = 21
_PARTIAL = 0x110000


class Joins(Struct):
    byte_pairs: Bytes
    filter: Bytes  # A bit for each junction's hash. A false hit only means one cut fewer.
    known: Ints  # By code point. If given, only characters that are tokens may stand at a cut.
    checks_neighbours: bool  # A broken character may swallow the bytes after it, so broken text is not cut.
    longest: int  # No longer chunk may be cut. 0 if none may.


@inline
def _bit(left: int, right: int) -> int:
    return shift_down(times(left << 21 | right, MIXER), 64 - FILTER_BITS)


@inline
def _has(joins: Joins, left: int, right: int) -> int:
    bit = _bit(left, right)
    return joins.filter[bit >> 3] >> (bit & 7) & 1


@routine
def _add(joins: Joins, data: Bytes, start: int, left_end: int, right_start: int, end: int) -> None:
    last, first = data[left_end - 1], data[right_start]
    left, left_size = utf8.decode_before(data, start, left_end)
    right, right_size = utf8.decode(data, right_start, end)
    left_whole, right_whole = not utf8.is_stray(left, left_size), not utf8.is_stray(right, right_size)
    if last | first < 0x80 or not (left_whole or right_whole):
        joins.byte_pairs[last << 8 | first] |= JOINED
        return
    joins.byte_pairs[last << 8 | first] |= BOTH_WHOLE if left_whole == right_whole else LEFT_WHOLE << right_whole
    bit = _bit(left if left_whole else _PARTIAL + last, right if right_whole else _PARTIAL + first)
    joins.filter[bit >> 3] |= 1 << (bit & 7)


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


@routine
def may_cut(joins: Joins, text: Bytes, start: int, end: int) -> bool:
    if end - start > joins.longest:
        return False
    while joins.checks_neighbours and start < end:
        code, size = utf8.decode(text, start, end)
        if utf8.is_stray(code, size):
            return False
        start += size
    return True


@routine
def cut_into_parts(joins: Joins, text: Bytes, start: int, end: int, parts: Pieces, most: int) -> int:
    """Append up to `most` parts of a chunk, and return where they end."""
    make_room(parts, most + 1)
    ends, byte_pairs, known = parts.ends, joins.byte_pairs, joins.known
    first = count = parts.count
    left, size = utf8.decode(text, start, end)
    at, left_usable = start + size, not utf8.is_stray(left, size) and (not len(known) or known[left] > 0)
    while at < end and count < first + most:
        kinds = byte_pairs[text[at - 1] << 8 | text[at]]
        ends[count] = at
        if text[at - 1] | text[at] < 0x80:
            left, left_usable = text[at], True
            at, count = at + 1, count + (kinds == 0)
            continue
        right, size = utf8.decode(text, at, end)
        usable = not utf8.is_stray(right, size) and (not len(known) or known[right] > 0)
        joined = kinds & JOINED | (kinds >> 1 & _has(joins, left, right))
        if kinds & (LEFT_WHOLE | RIGHT_WHOLE):
            joined |= _has(joins, left, _PARTIAL + text[at]) | _has(joins, _PARTIAL + text[at - 1], right)
        count += left_usable & usable & (joined == 0)
        at, left, left_usable = at + size, right, usable
    if count < first + most:
        ends[count] = end
        count += 1
    for part in range(first, count):
        parts.starts[part], parts.tokens[part] = start, TEXT
        start = ends[part]
    parts.count = count
    return start


@struct_kernel
def cut_pieces(joins: Joins, work: Work) -> None:
    """All the parts of all the pieces, into `work.found`."""
    pieces, work.found.count = work.pieces, 0
    for index in range(pieces.count):
        start, end, token = pieces.starts[index], pieces.ends[index], pieces.tokens[index]
        if token == TEXT and start < end and may_cut(joins, work.text.data, start, end):
            cut_into_parts(joins, work.text.data, start, end, work.found, end - start)
        else:
            add_piece(work.found, start, end, token)
