"""Where can a token span two characters? Everywhere else a chunk may be cut into parts, and each part merged alone.

If no token holds `e▁`, then `▁the▁cat` has the ids of `▁the` and of `▁cat`. This gives a model with no split stage its
words, and turns a long run of CJK into short parts that the cache holds.

A junction is the two characters that meet at a place. Those of ASCII are marked in a table by their bytes. The others
are hashed into a filter. In byte-level BPE, a symbol may end or start with only part of a character; that side of its
junction is then just the byte.
"""

from mergescope.kernels.runtime.intrinsics import (
    load_word,
    lowest_bit,
    mask_at_least,
    prefetch,
    same_bytes,
    shift_down,
    times,
)
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, span_of
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.runtime.work import TEXT, PieceList, Work, add_piece, make_room
from mergescope.kernels.tables.index import MIXER, Texts
from mergescope.kernels.text import utf8

# Flags for the two bytes that meet at a place.
JOINED = 1  # A token may span them.
_BOTH_WHOLE = 2  # The filter has a junction of two whole characters that meet in these bytes.
_ONE_WHOLE = 4  # It has one of a whole character and a byte.

FILTER_BITS = 21
_PART_OF_A_CHARACTER = -1
_FIRST_BYTE_CODE = 0x110000  # In the filter, a byte counts as a code point from here on.
_STRETCH = 1024
_SPACE = 0x20
_FETCHED_AHEAD = 3 * 8  # Eight rows of merges.


class Joins(Struct):
    byte_pairs: Bytes  # [second byte, first byte]: flags.
    filter: Bytes  # A bit for each junction's hash. A false hit only means one cut fewer.
    known: Ints  # By code point. If it is given, only characters that are not 0 in it may stand at a cut.
    needs_valid_text: bool  # A broken character may swallow the bytes after it, so broken text is not cut.
    space_alias: int  # The code point that a space in the text stands for.
    longest: int  # No longer chunk may be cut. 0 if none may.


@inline
def _filter_bit(left: int, right: int) -> int:
    return shift_down(times(left << 21 | right, MIXER), 64 - FILTER_BITS)


@inline
def _in_filter(joins: Joins, left: int, right: int) -> int:
    bit = _filter_bit(left, right)
    return (joins.filter[bit >> 3] >> (bit & 7)) & 1


@inline
def _mark(joins: Joins, left_byte: int, left: int, right_byte: int, right: int) -> None:
    """Mark a junction, given the bytes that meet and their code points."""
    pair = right_byte << 8 | left_byte
    if (left_byte | right_byte) < 0x80 or left == right == _PART_OF_A_CHARACTER:
        joins.byte_pairs[pair] |= JOINED
        return
    joins.byte_pairs[pair] |= _ONE_WHOLE if min(left, right) == _PART_OF_A_CHARACTER else _BOTH_WHOLE
    if left == _PART_OF_A_CHARACTER:
        left = _FIRST_BYTE_CODE + left_byte
    if right == _PART_OF_A_CHARACTER:
        right = _FIRST_BYTE_CODE + right_byte
    bit = _filter_bit(left, right)
    joins.filter[bit >> 3] |= 1 << (bit & 7)


@routine
def _add_junction(joins: Joins, data: Bytes, left_start: int, left_end: int, right_start: int, right_end: int) -> None:
    """Mark where two strings meet. A side that a space may stand for is marked as a space too."""
    left, left_size = utf8.decode_before(data, left_start, left_end)
    right, right_size = utf8.decode(data, right_start, right_end)
    if utf8.is_stray(left, left_size):
        left = _PART_OF_A_CHARACTER
    if utf8.is_stray(right, right_size):
        right = _PART_OF_A_CHARACTER
    left_byte = data[left_end - 1]
    right_byte = data[right_start]
    _mark(joins, left_byte, left, right_byte, right)
    if left == joins.space_alias:
        _mark(joins, _SPACE, _SPACE, right_byte, right)
    if right == joins.space_alias:
        _mark(joins, left_byte, left, _SPACE, _SPACE)
    if left == right == joins.space_alias:
        _mark(joins, _SPACE, _SPACE, _SPACE, _SPACE)


@inline
def _is_concatenation(symbols: Texts, left: int, right: int, result: int) -> bool:
    left_size = symbols.ends[left] - symbols.starts[left]
    right_size = symbols.ends[right] - symbols.starts[right]
    start = symbols.starts[result]
    if not left_size or not right_size or symbols.ends[result] - start != left_size + right_size:
        return False
    data = symbols.data
    starts_with_left = same_bytes(data, start, data, symbols.starts[left], left_size)
    return bool(starts_with_left and same_bytes(data, start + left_size, data, symbols.starts[right], right_size))


@inline
def _prefetch_symbols(symbols: Texts, numbers: Ints, row: int) -> None:
    """Start fetching the bytes of a later row's symbols, and the starts and ends of those of a row after that."""
    if row + 2 * _FETCHED_AHEAD < len(numbers):
        for column in range(3):
            prefetch(symbols.data, symbols.starts[numbers[row + _FETCHED_AHEAD + column]])
            prefetch(symbols.starts, numbers[row + 2 * _FETCHED_AHEAD + column])
            prefetch(symbols.ends, numbers[row + 2 * _FETCHED_AHEAD + column])


@kernel
def add_merges(joins: Joins, symbols: Texts, merges: Ints) -> bool:
    """Mark the junction of each (left, right, result) row.

    Returns False if some result is not its two parts joined, since nothing can then be said about junctions.
    """
    numbers = span_of(merges)
    for row in range(0, len(numbers), 3):
        _prefetch_symbols(symbols, numbers, row)
        left = numbers[row]
        right = numbers[row + 1]
        if not _is_concatenation(symbols, left, right, numbers[row + 2]):
            return False
        _add_junction(
            joins, symbols.data, symbols.starts[left], symbols.ends[left], symbols.starts[right], symbols.ends[right]
        )
    return True


@struct_kernel
def add_pieces(joins: Joins, pieces: Texts) -> None:
    """Mark every junction inside these pieces."""
    for position in range(len(pieces.starts)):
        start = pieces.starts[position]
        end = pieces.ends[position]
        for middle in range(start + 1, end):
            if not utf8.is_continuation(pieces.data[middle]):
                _add_junction(joins, pieces.data, start, middle, middle, end)


@inline
def may_cut(joins: Joins, work: Work, start: int, end: int) -> bool:
    """Whether this chunk may be cut at all."""
    if end - start > joins.longest:
        return False
    while joins.needs_valid_text and not work.valid_utf8 and start < end:
        code, size = utf8.decode(work.text.data, start, end)
        if utf8.is_stray(code, size):
            return False
        start += size
    return True


@inline
def _may_stand_at_cut(joins: Joins, code: int, size: int) -> bool:
    return not utf8.is_stray(code, size) and (not len(joins.known) or joins.known[code] > 0)


@inline
def _is_joined(joins: Joins, text: Bytes, at: int, left: int, right: int) -> bool:
    """Whether a token may span the place `at`, between these two code points."""
    flags = joins.byte_pairs[load_word(text, at - 1) & 0xFFFF]
    # These are combined without branches, which could not be predicted.
    joined = (flags & JOINED) | ((flags & _BOTH_WHOLE != 0) & _in_filter(joins, left, right))
    if flags & _ONE_WHOLE:
        joined |= _in_filter(joins, left, _FIRST_BYTE_CODE + text[at])
        joined |= _in_filter(joins, _FIRST_BYTE_CODE + text[at - 1], right)
    return joined != 0


@inline
def _cut_ascii(joins: Joins, text: Bytes, start: int, end: int, cuts: Ints, count: int) -> int:
    """Add the cuts before each of these ASCII bytes, and return the new count."""
    byte_pairs = joins.byte_pairs
    for at in range(start, end):
        cuts[count] = at
        count += byte_pairs[load_word(text, at - 1) & 0xFFFF] == 0
    return count


@routine
def cut_into_parts(joins: Joins, text: Bytes, start: int, end: int, parts: PieceList) -> int:
    """Append the parts in the next stretch of a chunk, at least one, and return where they end."""
    make_room(parts, _STRETCH + 2)
    cuts = parts.ends
    count = parts.count
    left, size = utf8.decode(text, start, end)
    left_allows = _may_stand_at_cut(joins, left, size)
    at = start + size
    while at < end and count == parts.count:
        stop = min(at + _STRETCH, end)
        while at < stop:
            if (text[at - 1] | text[at]) < 0x80:
                ascii_end = min(at + lowest_bit(mask_at_least(text, at, 0x80)), stop)
                count = _cut_ascii(joins, text, at, ascii_end, cuts, count)
                at = ascii_end
                left = text[at - 1]
                left_allows = _may_stand_at_cut(joins, left, 1)
            else:
                right, size = utf8.decode(text, at, end)
                right_allows = _may_stand_at_cut(joins, right, size)
                cuts[count] = at
                count += left_allows & right_allows & (not _is_joined(joins, text, at, left, right))
                at += size
                left = right
                left_allows = right_allows
    if at >= end:
        cuts[count] = end
        count += 1
    for part in range(parts.count, count):
        parts.starts[part] = start
        parts.tokens[part] = TEXT
        start = cuts[part]
    parts.count = count
    return start


@inline
def cut_some(joins: Joins, work: Work, pieces: PieceList, piece: int, at: int, parts: PieceList) -> tuple[int, int]:
    """Append some parts of a piece, from `at`, or from its start if that is -1. Returns both for the next call."""
    end = pieces.ends[piece]
    if at < 0:
        at = pieces.starts[piece]
        if pieces.tokens[piece] != TEXT or at == end or not may_cut(joins, work, at, end):
            add_piece(parts, at, end, pieces.tokens[piece])
            return piece + 1, -1
    at = cut_into_parts(joins, work.text.data, at, end, parts)
    return (piece, at) if at < end else (piece + 1, -1)


@struct_kernel
def cut_pieces(joins: Joins, work: Work) -> None:
    """Put all the parts of all of `work.pieces` in `work.found`."""
    work.found.count = 0
    piece = 0
    at = -1
    while piece < work.pieces.count:
        piece, at = cut_some(joins, work, work.pieces, piece, at, work.found)
