"""Bulk operations on `Strings`: finding them by their bytes, joining and rewriting them."""

import numpy as np

from mergescope.kernels.runtime.intrinsics import copy_bytes, load_word, prefetch, same_bytes, shift_down, times
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, aligned_zeros, span_of
from mergescope.kernels.runtime.structs import Struct
from mergescope.strings import Strings

MIXER = 0x2545F4914F6CDD1D
_ID_BITS = 0xFFFFFF
_BATCH = 32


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
    slots: Longs  # The high bits of the hash, over the position plus one.

    @classmethod
    def of(cls, strings: Strings) -> "Index":
        index = cls(texts=Texts.of(strings), slots=aligned_zeros(2 << len(strings).bit_length()))
        _visit(index, index.texts, np.empty(len(strings), np.int32), True)
        return index

    def find(self, strings: Strings) -> Ints:
        """Each string's position, or -1."""
        found = np.empty(len(strings), np.int32)
        _visit(self, Texts.of(strings), found, False)
        return found

    def get(self, text: bytes) -> int | None:
        found = int(_get(self, np.frombuffer(text, np.uint8)))
        return None if found < 0 else found


@inline
def short_word(data: Bytes, start: int, size: int) -> int:
    """Up to seven bytes as a word."""
    if start + 8 <= len(data):
        return load_word(data, start) & ((1 << 8 * size) - 1)
    word = 0
    for offset in range(size):
        word |= data[start + offset] << 8 * offset
    return word


@inline
def hash_bytes(data: Bytes, start: int, end: int) -> int:
    state = end - start << 56
    while end - start >= 8:
        state = times(state ^ load_word(data, start), MIXER)
        state ^= shift_down(state, 29)
        start += 8
    state = times(state ^ short_word(data, start, end - start), MIXER)
    return times(state ^ shift_down(state, 32), MIXER)


@inline
def _first_slot(index: Index, code: int) -> int:
    return shift_down(code, 38) & (len(index.slots) - 1)


@routine
def _slot_of(index: Index, code: int, data: Bytes, start: int, end: int) -> int:
    """The slot that holds these bytes, or the empty one where they belong."""
    slots, texts = index.slots, index.texts
    slot = _first_slot(index, code)
    while slots[slot]:
        if (slots[slot] ^ code) & ~_ID_BITS == 0:
            other = (slots[slot] & _ID_BITS) - 1
            first = texts.starts[other]
            if texts.ends[other] - first == end - start and same_bytes(texts.data, first, data, start, end - start):
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def look_up(index: Index, data: Bytes, start: int, end: int) -> int:
    return (index.slots[_slot_of(index, hash_bytes(data, start, end), data, start, end)] & _ID_BITS) - 1


@inline
def expect(index: Index, data: Bytes, start: int, end: int) -> None:
    """Start fetching what `look_up` will read first."""
    prefetch(index.slots, _first_slot(index, hash_bytes(data, start, end)))


@kernel
def _get(index: Index, text: Bytes) -> int:
    return look_up(index, span_of(text), 0, len(text))


@kernel
def _visit(index: Index, texts: Texts, found: Ints, insert: bool) -> None:
    data, starts, ends = texts.data, texts.starts, texts.ends
    for position in range(len(starts)):
        ahead = min(position + _BATCH, len(starts) - 1)
        expect(index, data, starts[ahead], ends[ahead])
        code = hash_bytes(data, starts[position], ends[position])
        slot = _slot_of(index, code, data, starts[position], ends[position])
        if insert and ends[position] > starts[position]:
            index.slots[slot] = code & ~_ID_BITS | position + 1
        found[position] = (index.slots[slot] & _ID_BITS) - 1


@struct_kernel
def _copy_each(source: Texts, target: Texts) -> None:
    for position in range(len(source.starts)):
        start = source.starts[position]
        copy_bytes(target.data, target.starts[position], source.data, start, source.ends[position] - start)


def joined(*columns: Strings) -> Strings:
    """`a[i] + b[i]` for each `i`, in order and with nothing between them."""
    lengths = np.sum([column.lengths for column in columns], axis=0)
    ends = np.cumsum(lengths)
    data, cursor = np.empty(lengths.sum(), np.uint8), ends - lengths
    for column in columns:
        _copy_each(Texts.of(column), Texts(data=data, starts=cursor))
        cursor = cursor + column.lengths
    return Strings(data, ends - lengths, ends)


def packed(strings: Strings) -> Strings:
    """A copy that holds these strings, in order, and no other bytes."""
    return joined(strings)


@struct_kernel
def _replace_each(source: Texts, change: Texts, target: Texts) -> None:
    data, old_size, new_size, size = source.data, change.ends[0], change.ends[1] - change.ends[0], 0
    for position in range(len(source.starts)):
        at, end = source.starts[position], source.ends[position]
        target.starts[position] = size
        while at < end:
            if data[at] == change.data[0] and end - at >= old_size and same_bytes(data, at, change.data, 0, old_size):
                copy_bytes(target.data, size, change.data, old_size, new_size)
                at, size = at + old_size, size + new_size
            else:
                target.data[size] = data[at]
                at, size = at + 1, size + 1
        target.ends[position] = size


def replace_all(strings: Strings, old: bytes, new: bytes) -> Strings:
    """`bytes.replace` on each string. `old` is not empty."""
    room = int(strings.lengths.sum()) * max(-(-len(new) // len(old)), 1)
    target = Texts(
        data=np.empty(room, np.uint8), starts=np.empty_like(strings.starts), ends=np.empty_like(strings.ends)
    )
    _replace_each(Texts.of(strings), Texts.of(Strings.of([old, new])), target)
    return Strings(target.data[: target.ends[-1] if len(strings) else 0], target.starts, target.ends)
