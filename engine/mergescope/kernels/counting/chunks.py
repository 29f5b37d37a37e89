"""Count chunks, in place of the merge stage."""

import numpy as np

from mergescope.kernels.runtime.intrinsics import copy_bytes, load_word, prefetch, same_bytes, shift_down, times
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Longs
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import TEXT, Pieces, Text, Work, append
from mergescope.kernels.tables.index import MIXER, hash_bytes
from mergescope.strings import Strings

# A slot is four words. A chunk of up to seven bytes is its own key, so only a longer one is compared.
_KEY, _COUNT, _START, _END, _SLOT = 0, 1, 2, 3, 4
_BATCH = 64


class ChunkCounts(Struct):
    slots: Longs
    spare: Longs
    slot_count: int
    used: int
    text: Text

    @classmethod
    def empty(cls) -> "ChunkCounts":
        return cls(slots=np.zeros(_SLOT * 1024, np.int64), slot_count=1024, text=Text())

    def result(self) -> tuple[Strings, Longs]:
        rows = self.slots[: _SLOT * self.slot_count].reshape(-1, _SLOT)
        rows = rows[rows[:, _COUNT] > 0]
        counts, starts, ends = rows[np.argsort(rows[:, _START]), _COUNT:].T.copy()
        return Strings(self.text.copy(), starts, ends), counts


@inline
def _home(counts: ChunkCounts, key: int) -> int:
    return _SLOT * (shift_down(times(key ^ shift_down(key, 32), MIXER), 32) & (counts.slot_count - 1))


@inline
def _holds(counts: ChunkCounts, slot: int, text: Bytes, start: int, end: int) -> bool:
    first, size = counts.slots[slot + _START], end - start
    return size < 8 or (
        counts.slots[slot + _END] - first == size and same_bytes(counts.text.data, first, text, start, size) > 0
    )


@routine
def _double(counts: ChunkCounts) -> None:
    size = _SLOT * counts.slot_count
    old, slots = reserve(counts, "spare", size), reserve(counts, "slots", 2 * size)
    copy_bytes(old, 0, slots, 0, 8 * size)
    for at in range(2 * size):
        slots[at] = 0
    counts.slot_count *= 2
    for source in range(0, size, _SLOT):
        if old[source + _COUNT]:
            slot = _home(counts, old[source + _KEY])
            while slots[slot + _COUNT]:
                slot = (slot + _SLOT) & (2 * size - 1)
            copy_bytes(slots, slot, old, source, 8 * _SLOT)


@struct_kernel
def tally_chunks(counts: ChunkCounts, work: Work, chunks: Pieces) -> None:
    text, keys = work.text.data, reserve(chunks, "keys", _BATCH)
    for first in range(0, chunks.count, _BATCH):
        if 2 * (counts.used + _BATCH) > counts.slot_count:
            _double(counts)
        slots, last = counts.slots, min(first + _BATCH, chunks.count)
        for index in range(first, last):
            start, size = chunks.starts[index], chunks.ends[index] - chunks.starts[index]
            short = load_word(text, start) & ((1 << 8 * min(size, 7)) - 1) | size << 56
            keys[index - first] = short if size < 8 else hash_bytes(text, start, start + size) | 1 << 62
            prefetch(slots, _home(counts, keys[index - first]))
        for index in range(first, last):
            start, end, key = chunks.starts[index], chunks.ends[index], keys[index - first]
            if chunks.tokens[index] != TEXT or start == end:
                continue
            slot = _home(counts, key)
            while slots[slot + _COUNT] and not (slots[slot + _KEY] == key and _holds(counts, slot, text, start, end)):
                slot = (slot + _SLOT) & (_SLOT * counts.slot_count - 1)
            if not slots[slot + _COUNT]:
                slots[slot + _KEY], slots[slot + _START] = key, counts.text.size
                append(counts.text, text, start, end)
                slots[slot + _END] = counts.text.size
                counts.used += 1
            slots[slot + _COUNT] += 1
