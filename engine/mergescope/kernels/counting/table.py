"""A hash table that counts byte strings. It counts chunks for training, and words for comparing.

Adding "to", "be" and "to" gives the strings ["to", "be"], in the order first seen, with the counts [2, 1].

The table is usually too large for the processor's cache. So a string first waits in a queue while its slot is fetched:
call `enqueue` for up to `QUEUE_SIZE` strings, and then `drain`.
"""

from typing import Self

import numpy as np

from mergescope.kernels.runtime.intrinsics import choose, load_word, prefetch, same_bytes, shift_down, times
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes, Longs
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import TextBuffer, append
from mergescope.kernels.tables.index import MIXER, Texts, hash_bytes
from mergescope.strings import Strings

QUEUE_SIZE = 128
KEY_BYTES = 16  # This many bytes are read from the start of each string, however short it is.

_FIRST_SLOTS = 1024
_HASHED = 1 << 62  # Set in the `tail` of a long string. A short one's size never reaches this bit.


class _Slot(Row, bits=64):
    """A string of up to 15 bytes is held whole in `head` and `tail`, so only a longer one has to be compared."""

    head: int  # The first eight bytes.
    tail: int  # The next seven, under the size. For a longer string, a hash of all of it.
    count: int  # 0 in an empty slot.
    number: int  # How many distinct strings were seen before this one.


class _Waiting(Row, bits=64):
    head: int
    tail: int
    start: int
    end: int
    weight: int  # How many occurrences it stands for.


class CountTable(Struct):
    slots: Rows[_Slot]  # Their number is a power of two. After a collision, the next slot is tried.
    old_slots: Rows[_Slot]  # Used only while the table grows.
    size: int  # The number of distinct strings.
    text: TextBuffer  # The distinct strings, end to end.
    edges: Longs  # String `n` lies from `edges[n]` to `edges[n + 1]` in `text`.
    queue: Rows[_Waiting]

    @classmethod
    def empty(cls) -> Self:
        return cls(
            slots=np.zeros(_FIRST_SLOTS, _Slot.dtype),
            text=TextBuffer(),
            edges=np.zeros(1, np.int64),
            queue=np.empty(QUEUE_SIZE, _Waiting.dtype),
        )

    def add(self, strings: Strings, weights: Longs) -> None:
        """Counts each string as often as its weight says, which is at least once."""
        data = np.concatenate([strings.data, np.zeros(KEY_BYTES, np.uint8)])
        _add_all(self, Texts(data=data, starts=strings.starts, ends=strings.ends), _Weights(each=weights))

    def result(self) -> tuple[Strings, Longs]:
        """The distinct strings in the order in which they were first seen, and the count of each."""
        slots = self.slots[:]
        used = slots[slots["count"] > 0]
        counts = np.empty(self.size, np.int64)
        counts[used["number"]] = used["count"]
        edges = self.edges[: self.size + 1]
        return Strings(self.text.copy(), edges[:-1].copy(), edges[1:].copy()), counts


class _Weights(Struct):
    each: Longs


@inline
def _first_bytes(word: int, size: int) -> int:
    """A word with only its first `size` bytes kept. The size may be negative, or more than eight."""
    return word & choose(size >= 8, -1, (1 << (8 * max(size, 0) & 63)) - 1)


@inline
def _first_slot(table: CountTable, head: int, tail: int) -> int:
    code = times(head, MIXER) ^ tail
    code = times(code ^ shift_down(code, 29), MIXER)
    return shift_down(code, 32) & (len(table.slots) - 1)


@inline
def enqueue(table: CountTable, position: int, data: Bytes, start: int, end: int, weight: int) -> None:
    """Puts `data[start:end]` at this position of the queue, and starts to fetch its slot."""
    size = end - start
    head = _first_bytes(load_word(data, start), size)
    if size < KEY_BYTES:
        tail = _first_bytes(load_word(data, start + 8), size - 8) | size << 56
    else:
        tail = hash_bytes(data, start, end) | _HASHED
    prefetch(table.slots, _first_slot(table, head, tail))
    waiting = table.queue[position]
    waiting.head = head
    waiting.tail = tail
    waiting.start = start
    waiting.end = end
    waiting.weight = weight


@routine
def drain(table: CountTable, queued: int, data: Bytes) -> None:
    """Counts the first `queued` strings of the queue."""
    if 8 * (table.size + queued) > 5 * len(table.slots):
        _double(table)
    for position in range(queued):
        waiting = table.queue[position]
        slot = _slot_for(table, waiting, data)
        if slot.count == 0:
            _claim(table, slot, waiting, data)
        slot.count += waiting.weight


@inline
def _slot_for(table: CountTable, waiting: _Waiting, data: Bytes) -> _Slot:
    """The slot that holds this string, or the empty one where it belongs."""
    slots = table.slots
    index = _first_slot(table, waiting.head, waiting.tail)
    while True:
        slot = slots[index]
        same_key = (slot.head ^ waiting.head) | (slot.tail ^ waiting.tail) == 0
        if same_key and (waiting.tail & _HASHED == 0 or _holds(table, slot, data, waiting.start, waiting.end)):
            return slot
        if slot.count == 0:
            return slot
        index = (index + 1) & (len(slots) - 1)


@inline
def _holds(table: CountTable, slot: _Slot, data: Bytes, start: int, end: int) -> bool:
    own_start = table.edges[slot.number]
    own_size = table.edges[slot.number + 1] - own_start
    return own_size == end - start and same_bytes(table.text.data, own_start, data, start, own_size) != 0


@routine
def _claim(table: CountTable, slot: _Slot, waiting: _Waiting, data: Bytes) -> None:
    """Gives an empty slot to a new string."""
    slot.head = waiting.head
    slot.tail = waiting.tail
    slot.number = table.size
    append(table.text, data, waiting.start, waiting.end)
    table.size += 1
    edges = reserve(table, "edges", table.size + 1)
    edges[table.size] = table.text.size


@routine
def _double(table: CountTable) -> None:
    old_count = len(table.slots)
    old_slots = reserve(table, "old_slots", old_count)
    slots = reserve(table, "slots", 2 * old_count)
    for index in range(old_count):
        _copy_slot(slots[index], old_slots[index])
    for index in range(len(slots)):
        slots[index].head = 0
        slots[index].tail = 0
        slots[index].count = 0
    for old_index in range(old_count):
        old = old_slots[old_index]
        if old.count:
            index = _first_slot(table, old.head, old.tail)
            while slots[index].count:
                index = (index + 1) & (len(slots) - 1)
            _copy_slot(old, slots[index])


@inline
def _copy_slot(source: _Slot, target: _Slot) -> None:
    target.head = source.head
    target.tail = source.tail
    target.count = source.count
    target.number = source.number


@struct_kernel
def _add_all(table: CountTable, strings: Texts, weights: _Weights) -> None:
    for first in range(0, len(strings.starts), QUEUE_SIZE):
        queued = min(QUEUE_SIZE, len(strings.starts) - first)
        for position in range(queued):
            index = first + position
            enqueue(table, position, strings.data, strings.starts[index], strings.ends[index], weights.each[index])
        drain(table, queued, strings.data)
