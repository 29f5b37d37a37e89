"""Counts characters and words, 64 bytes at a time, and how often each word occurs."""

from mergescope.kernels.runtime.intrinsics import (
    choose,
    copy_bytes,
    count_bits,
    load_word,
    lowest_bit,
    mask_at_least,
    mask_equal,
    prefetch,
    same_bytes,
    shift_down,
    times,
)
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Longs
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import MIXER, Texts

LOOKAHEAD = 128  # A text is read this far past its end, and one byte before its start.
LONGEST_WORD = 48
# A slot holds a word's first sixteen bytes, its place in `spelled` over eight bits of length, and its count.
SLOT, PLACE, COUNT = 4, 2, 3
QUEUE = 128  # Words wait here while their slots are fetched. Each takes SLOT items.


class WordTable(Struct):
    """Open addressing. A call stops early once `size` passes `capacity`, and can then be repeated."""

    slots: Longs
    spelled: Bytes  # Room for LONGEST_WORD bytes a word, for `capacity` and a full queue.
    spelled_size: int
    size: int
    capacity: int
    longest: int  # Longer words are not kept.
    queue: Longs
    weights: Longs  # For `add_words`.
    sizes: Longs  # Characters and words, for each text.
    text: int  # Where a call goes on: the text, and the bytes of it that are done.
    done: int


@inline
def _between(data: Bytes, at: int, low: int, high: int) -> int:
    return mask_at_least(data, at, low) & ~mask_at_least(data, at, high + 1)


@inline
def _letters(data: Bytes, at: int) -> int:
    """ASCII letters, the apostrophe, and everything outside ASCII."""
    letters = _between(data, at, 0x41, 0x5A) | _between(data, at, 0x61, 0x7A)
    return letters | mask_equal(data, at, 0x27) | mask_at_least(data, at, 0x80)


@inline
def _first_bytes(data: Bytes, at: int, size: int) -> int:
    return load_word(data, at) & choose(size >= 8, -1, (1 << (8 * max(size, 0) & 63)) - 1)


@inline
def _enqueue(table: WordTable, item: int, data: Bytes, start: int, size: int) -> None:
    low, high = _first_bytes(data, start, size), _first_bytes(data, start + 8, size - 8)
    code = times(low, MIXER) ^ high
    for offset in range(16, size, 8):
        code = times(code ^ shift_down(code, 29), MIXER) ^ _first_bytes(data, start + offset, size - offset)
    slot = shift_down(times(code ^ shift_down(code, 29), MIXER), 34) & (len(table.slots) - SLOT)
    prefetch(table.slots, slot)
    queue = table.queue
    queue[item], queue[item + 1], queue[item + 2], queue[item + 3] = low, high, start << 8 | size, slot


@inline
def _add(table: WordTable, item: int, data: Bytes, weight: int) -> None:
    slots, queue = table.slots, table.queue
    low, high, start, size, slot = (
        queue[item],
        queue[item + 1],
        queue[item + 2] >> 8,
        queue[item + 2] & 255,
        queue[item + 3],
    )
    while slots[slot + COUNT]:
        place = slots[slot + PLACE]
        if (slots[slot] ^ low) | (slots[slot + 1] ^ high) | (place & 255 ^ size) == 0 and (
            size <= 16 or same_bytes(table.spelled, place >> 8, data, start, size)
        ):
            slots[slot + COUNT] += weight
            return
        slot = (slot + SLOT) & (len(slots) - 1)
    slots[slot], slots[slot + 1], slots[slot + PLACE], slots[slot + COUNT] = (
        low,
        high,
        table.spelled_size << 8 | size,
        weight,
    )
    copy_bytes(table.spelled, table.spelled_size, data, start, size)
    table.spelled_size += size
    table.size += 1


@routine
def _drain(table: WordTable, queued: int, data: Bytes) -> None:
    for item in range(0, queued, SLOT):
        _add(table, item, data, 1)


@struct_kernel
def count_words(table: WordTable, texts: Texts) -> bool:
    """Whether it finished. Words stand between ASCII whitespace. The table gets the letters that each starts with."""
    data, longest, queued = texts.data, table.longest, 0
    for text in range(table.text, len(texts.starts)):
        start, end = texts.starts[text], texts.ends[text]
        first, table.done = start + table.done, 0
        after_space = int(data[first - 1] == 0x20 or 0x09 <= data[first - 1] <= 0x0D)
        for at in range(first, end, 64):
            if queued > (QUEUE - 32) * SLOT:
                _drain(table, queued, data)
                queued = 0
                if table.size > table.capacity:
                    table.text, table.done = text, at - start
                    return False
            inside = shift_down(-1, max(at + 64 - end, 0))
            spaces = mask_equal(data, at, 0x20) | _between(data, at, 0x09, 0x0D)
            starts = ~spaces & (spaces << 1 | after_space) & inside
            after_space = shift_down(spaces, 63)
            table.sizes[2 * text] += count_bits(~_between(data, at, 0x80, 0xBF) & inside)
            table.sizes[2 * text + 1] += count_bits(starts)
            if not longest:
                continue
            letters, following = _letters(data, at), _letters(data, at + 64)
            starts &= letters
            while starts:
                offset = lowest_bit(starts)
                starts &= starts - 1
                size = lowest_bit(~(shift_down(letters, offset) | following << 1 << 63 - offset))
                if size <= longest:
                    _enqueue(table, queued, data, at + offset, size)
                    queued += SLOT
    _drain(table, queued, data)
    return True


@struct_kernel
def add_words(table: WordTable, words: Texts) -> None:
    """Add words with their `weights`. There must be room for them all, and LOOKAHEAD bytes after them."""
    for first in range(0, len(words.starts), QUEUE):
        count = min(QUEUE, len(words.starts) - first)
        for index in range(count):
            start = words.starts[first + index]
            _enqueue(table, index * SLOT, words.data, start, words.ends[first + index] - start)
        for index in range(count):
            _add(table, index * SLOT, words.data, table.weights[first + index])
