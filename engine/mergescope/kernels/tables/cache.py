"""A bounded cache from a chunk's bytes to its ids, shared by all threads.

Entries are only ever added. A writer claims an empty slot, fills it, and publishes its key last, so readers take no
lock. A chunk of up to 15 bytes is its own key; a longer one is found by hash, and its bytes are then compared.
"""

import numpy as np

from mergescope.kernels.runtime.intrinsics import (
    compare_and_swap,
    copy_bytes,
    fetch_and_add,
    load_acquire,
    load_word,
    prefetch,
    same_bytes,
    shift_down,
    store_release,
    times,
    unpack_five,
)
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Ints, Longs, after, aligned_zeros
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import Pieces, Work
from mergescope.kernels.tables.index import MIXER, hash_bytes

BATCH = 128
SHORT = 15
FOUND, UNCACHED = -1, -2
LONGEST = 256
_SLOT_BITS = 19
_MOST_ENTRIES = (1 << _SLOT_BITS) * 5 // 8
_ARENA_INTS = 1 << 22
_OTHER_MIXER = 0x6A09E667F3BCC909
_MOST_PROBES = 24
# An entry is four words: two of key, then five 3-byte ids or a place in the arena, and last a byte that counts ids.
_LOW, _HIGH, _VALUE, _COUNT, _ENTRY = 0, 1, 2, 3, 4
_INLINE, _MOST_IDS = 5, 255
# The top byte of a key is a short chunk's length, or one of these.
_LONG, _ABSENT, _CLAIMED = 0x10 << 56, 0x11 << 56, 0x12 << 56
PART = 0x40 << 56
_ENTRIES_USED, _ARENA_USED = 0, 8


class Cache(Struct):
    entries: Longs
    arena: Ints
    used: Longs
    masks: Longs  # For each length: which bits of two words belong to the chunk, and its tag.

    @classmethod
    def empty(cls) -> "Cache":
        masks = [((1 << 8 * size) - 1 & (1 << 64) - 1, (1 << 8 * size) - 1 >> 64, size << 56, 0) for size in range(16)]
        masks[0] = 0, 0, _ABSENT, 0
        # One block, so large that the allocator gives it back to the system when the cache is replaced.
        memory = aligned_zeros((_ENTRY << _SLOT_BITS) + _ARENA_INTS // 2)
        return cls(
            entries=memory[: _ENTRY << _SLOT_BITS],
            arena=memory[_ENTRY << _SLOT_BITS :].view(np.int32),
            used=np.zeros(16, np.int64),
            masks=np.array([*masks, masks[0]], np.uint64).view(np.int64),
        )

    @property
    def full(self) -> bool:
        return bool(self.used[_ENTRIES_USED] >= _MOST_ENTRIES or self.used[_ARENA_USED] >= _ARENA_INTS)


@inline
def _home(low: int, high: int) -> int:
    return _ENTRY * shift_down(times(low, MIXER) + times(high, _OTHER_MIXER), 64 - _SLOT_BITS)


@inline
def prepare(cache: Cache, work: Work, chunks: Pieces, first: int, last: int, space: int) -> None:
    """Work out a batch's keys and start fetching their entries. `space` is 0, or PART to keep parts apart."""
    text, masks, entries, keys = work.text.data, cache.masks, cache.entries, reserve(chunks, "keys", 3 * BATCH)
    starts, ends, tokens = chunks.starts, chunks.ends, chunks.tokens
    for index in range(first, last):
        start, key = starts[index], 3 * (index - first)
        # An added token counts as very long, since TEXT is -1.
        mask = 4 * min(np.uint32(ends[index] - start | ~tokens[index]), np.uint32(SHORT + 1))
        low = load_word(text, start) & masks[mask]
        high = load_word(text, start + 8) & masks[mask + 1] | masks[mask + 2] | space
        keys[key], keys[key + 1], keys[key + 2] = low, high, _home(low, high)
        prefetch(entries, _home(low, high))


@inline
def copy_hits(cache: Cache, work: Work, keys: Longs, index: int, last: int) -> int:
    """Append ids for as long as each key is in its home slot. Returns the first that is not."""
    entries, count = cache.entries, work.id_count
    ids = reserve(work, "ids", count + _INLINE * BATCH + 8)
    while index < last:
        entry = keys[3 * index + 2]
        if load_acquire(entries, entry + _HIGH) ^ keys[3 * index + 1] | entries[entry + _LOW] ^ keys[3 * index]:
            break
        size = shift_down(entries[entry + _COUNT], 56)
        if size > _INLINE:
            break
        unpack_five(ids, count, entries, entry + _VALUE)
        index, count = index + 1, count + size
    work.id_count = count
    return index


@inline
def full_key(work: Work, keys: Longs, index: int, start: int, end: int) -> tuple[int, int]:
    if end - start <= SHORT:
        return keys[3 * index], keys[3 * index + 1]
    return hash_bytes(work.text.data, start, end), keys[3 * index + 1] & PART | _LONG | end - start


@inline
def recall(cache: Cache, work: Work, key: tuple[int, int], start: int, end: int) -> int:
    """Append a chunk's ids and return FOUND, or else return the empty slot where they belong, or UNCACHED."""
    low, high = key
    entries, entry = cache.entries, _home(low, high)
    for _ in range(_MOST_PROBES):
        stored = load_acquire(entries, entry + _HIGH)
        if not stored:
            return entry
        if stored == high and entries[entry + _LOW] == low:
            size, place, long = shift_down(entries[entry + _COUNT], 56), entries[entry + _VALUE], end - start > SHORT
            if not long or same_bytes(cache.arena, place + size, work.text.data, start, end - start):
                ids = reserve(work, "ids", work.id_count + size + 8)
                if long or size > _INLINE:
                    for offset in range(0, size, 8):
                        copy_bytes(ids, work.id_count + offset, cache.arena, place + offset, 32)
                else:
                    unpack_five(ids, work.id_count, entries, entry + _VALUE)
                work.id_count += size
                return FOUND
        entry = (entry + _ENTRY) & ((_ENTRY << _SLOT_BITS) - 1)
    return UNCACHED


@routine
def remember(
    cache: Cache, work: Work, entry: int, key: tuple[int, int], start: int, end: int, placed: tuple[int, int]
) -> None:
    """`placed` is where its ids are in `work.ids`, and their count."""
    entries, (low, high), (first_id, size) = cache.entries, key, placed
    key_bytes = end - start if end - start > SHORT else 0
    room = size + (key_bytes + 3) // 4 if key_bytes or size > _INLINE else 0
    if cache.used[_ENTRIES_USED] >= _MOST_ENTRIES or size > _MOST_IDS:
        return
    place = fetch_and_add(cache.used, _ARENA_USED, room) if room else 0
    if place + room + 8 > _ARENA_INTS or not compare_and_swap(entries, entry + _HIGH, 0, _CLAIMED):
        return
    fetch_and_add(cache.used, _ENTRIES_USED, 1)
    if room:
        copy_bytes(cache.arena, place, work.ids, first_id, 4 * size)
        copy_bytes(cache.arena, place + size, work.text.data, start, key_bytes)
        entries[entry + _VALUE], entries[entry + _COUNT] = place, size << 56
    else:
        ids = after(reserve(work, "ids", first_id + _INLINE), first_id)
        entries[entry + _VALUE] = ids[0] & 0xFFFFFF | (ids[1] & 0xFFFFFF) << 24 | ids[2] << 48
        entries[entry + _COUNT] = (
            ids[2] >> 16 & 0xFF | (ids[3] & 0xFFFFFF) << 8 | (ids[4] & 0xFFFFFF) << 32 | size << 56
        )
    entries[entry + _LOW] = low
    store_release(entries, entry + _HIGH, high)
