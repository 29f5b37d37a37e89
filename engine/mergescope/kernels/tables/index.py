"""Bulk operations on `Strings`: finding them by their bytes, joining and rewriting them."""

import math

import numpy as np

from mergescope.kernels.runtime.intrinsics import copy_bytes, load_word, prefetch, same_bytes, shift_down, times
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, aligned_zeros, span_of
from mergescope.kernels.runtime.structs import Struct
from mergescope.strings import Strings

MIXER = 0x2545F4914F6CDD1D  # Multiplying by it spreads a number over the high bits, which makes a hash.
_POSITION_BITS = 0xFFFFFF
_FETCHED_AHEAD = 32


class Texts(Struct):
    """`Strings`, for kernels."""

    data: Bytes
    starts: Longs
    ends: Longs

    @classmethod
    def of(cls, strings: Strings) -> "Texts":
        return cls(data=strings.data, starts=strings.starts, ends=strings.ends)


class Index(Struct):
    """A hash table from bytes to a position in a list. Empty strings are skipped, and the last duplicate wins."""

    texts: Texts
    slots: Longs  # The high bits are those of the string's hash. The low ones are its position plus one.

    @classmethod
    def of(cls, strings: Strings) -> "Index":
        index = cls(texts=Texts.of(strings), slots=aligned_zeros(2 << len(strings).bit_length()))
        _find_each(index, index.texts, np.empty(len(strings), np.int32), True)
        return index

    def find(self, strings: Strings) -> Ints:
        """Each string's position, or -1."""
        found = np.empty(len(strings), np.int32)
        _find_each(self, Texts.of(strings), found, False)
        return found

    def get(self, text: bytes) -> int | None:
        """One string's position, or None."""
        found = int(_get(self, np.frombuffer(text, np.uint8)))
        return None if found < 0 else found


@inline
def _short_word(data: Bytes, start: int, size: int) -> int:
    """Up to seven bytes as a word."""
    if start + 8 <= len(data):
        return load_word(data, start) & ((1 << 8 * size) - 1)
    word = 0
    for offset in range(size):
        word |= data[start + offset] << 8 * offset
    return word


@inline
def hash_bytes(data: Bytes, start: int, end: int) -> int:
    state = (end - start) << 56
    while end - start >= 8:
        state = times(state ^ load_word(data, start), MIXER)
        state ^= shift_down(state, 29)
        start += 8
    state = times(state ^ _short_word(data, start, end - start), MIXER)
    return times(state ^ shift_down(state, 32), MIXER)


@inline
def _first_slot(index: Index, code: int) -> int:
    return shift_down(code, 38) & (len(index.slots) - 1)


@routine
def _slot_of(index: Index, code: int, data: Bytes, start: int, end: int) -> int:
    """The slot that holds these bytes, or the empty one where they belong."""
    slots = index.slots
    texts = index.texts
    slot = _first_slot(index, code)
    while slots[slot]:
        if (slots[slot] ^ code) & ~_POSITION_BITS == 0:
            other = (slots[slot] & _POSITION_BITS) - 1
            first = texts.starts[other]
            if texts.ends[other] - first == end - start and same_bytes(texts.data, first, data, start, end - start):
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def look_up(index: Index, data: Bytes, start: int, end: int) -> int:
    """The position of the string with these bytes, or -1."""
    slot = _slot_of(index, hash_bytes(data, start, end), data, start, end)
    return (index.slots[slot] & _POSITION_BITS) - 1


@inline
def prefetch_hash(index: Index, code: int) -> None:
    """Start fetching what `look_up` will read first, given the string's `hash_bytes`."""
    prefetch(index.slots, _first_slot(index, code))


@inline
def prefetch_string(index: Index, data: Bytes, start: int, end: int) -> None:
    prefetch_hash(index, hash_bytes(data, start, end))


@kernel
def _get(index: Index, text: Bytes) -> int:
    return look_up(index, span_of(text), 0, len(text))


@kernel
def _find_each(index: Index, texts: Texts, found: Ints, insert: bool) -> None:
    """Fill `found` with each string's position, after inserting it if asked to."""
    data = texts.data
    starts = texts.starts
    ends = texts.ends
    for position in range(len(starts)):
        ahead = min(position + _FETCHED_AHEAD, len(starts) - 1)
        prefetch_string(index, data, starts[ahead], ends[ahead])
        code = hash_bytes(data, starts[position], ends[position])
        slot = _slot_of(index, code, data, starts[position], ends[position])
        if insert and ends[position] > starts[position]:
            index.slots[slot] = (code & ~_POSITION_BITS) | (position + 1)
        found[position] = (index.slots[slot] & _POSITION_BITS) - 1


@struct_kernel
def _copy_each(source: Texts, target: Texts) -> None:
    for position in range(len(source.starts)):
        start = source.starts[position]
        copy_bytes(target.data, target.starts[position], source.data, start, source.ends[position] - start)


def joined(*columns: Strings) -> Strings:
    """`a[i] + b[i]` for each `i`, in order and with nothing between them."""
    lengths = np.sum([column.lengths for column in columns], axis=0)
    ends = np.cumsum(lengths)
    data = np.empty(lengths.sum(), np.uint8)
    cursor = ends - lengths
    for column in columns:
        _copy_each(Texts.of(column), Texts(data=data, starts=cursor))
        cursor = cursor + column.lengths
    return Strings(data, ends - lengths, ends)


def packed(strings: Strings) -> Strings:
    """A copy that holds these strings, in order, and no other bytes."""
    return joined(strings)


class _Substitution(Struct):
    old: Bytes
    new: Bytes


@struct_kernel
def _replace_each(source: Texts, substitution: _Substitution, target: Texts) -> None:
    data = source.data
    old = substitution.old
    new = substitution.new
    size = 0
    for position in range(len(source.starts)):
        at = source.starts[position]
        end = source.ends[position]
        target.starts[position] = size
        while at < end:
            if data[at] == old[0] and end - at >= len(old) and same_bytes(data, at, old, 0, len(old)):
                copy_bytes(target.data, size, new, 0, len(new))
                at += len(old)
                size += len(new)
            else:
                target.data[size] = data[at]
                at += 1
                size += 1
        target.ends[position] = size


def replace_all(strings: Strings, old: bytes, new: bytes) -> Strings:
    """`bytes.replace` on each string. `old` is not empty."""
    growth = max(math.ceil(len(new) / len(old)), 1)
    target = Texts(
        data=np.empty(int(strings.lengths.sum()) * growth, np.uint8),
        starts=np.empty_like(strings.starts),
        ends=np.empty_like(strings.ends),
    )
    _replace_each(Texts.of(strings), _Substitution(old=list(old), new=list(new)), target)
    size = target.ends[-1] if len(strings) else 0
    return Strings(target.data[:size], target.starts, target.ends)
