"""A bounded cache from a chunk's bytes to its ids, shared by all threads.

Entries are only ever added. A writer claims an empty entry, fills it, and publishes its key last, so readers take no
lock. An entry is four words:

    _KEY_LOW, _KEY_HIGH     A chunk of up to 15 bytes itself, with its length in the top byte. A longer chunk's hash
                            and length; its bytes are kept in the arena, after its ids, and are compared.
    _VALUE, _VALUE_HIGH     Up to five ids of three bytes each, with their count in the top byte. Or else a place in
                            the arena, and then a count, with _IN_ARENA in the top byte.
"""

import numpy as np

from mergescope.kernels.runtime.intrinsics import (
    compare_and_swap,
    copy_bytes,
    fetch_and_add,
    load_acquire,
    load_word,
    prefetch,
    rarely,
    same_bytes,
    shift_down,
    store_release,
    times,
    unpack_five,
)
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Ints, Longs, after, aligned_zeros
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PieceList, Work
from mergescope.kernels.tables.index import MIXER, Index, hash_bytes, prefetch_hash

BATCH = 256  # This many chunks are fetched from memory together.
SHORT = 15  # The longest chunk that is its own key.
LONGEST = 256  # The longest chunk that is cached.

# What `recall` gives in place of an empty entry.
FOUND = -1
UNCACHED = -2

# Flags in the top byte of a key.
PART = 0x40 << 56  # Keeps a part of a chunk apart from a chunk with the same bytes.
_LONG = 0x10 << 56
_NO_KEY = 0x11 << 56  # For a piece that is never cached.
_CLAIMED = 0x12 << 56

_KEY_LOW, _KEY_HIGH, _VALUE, _VALUE_HIGH = range(4)
_ENTRY_WORDS = 4
_MOST_PACKED_IDS = 5
_IN_ARENA = 0x7F
_MOST_IDS = 255
_THREE_BYTES = 0xFFFFFF

_ENTRY_BITS = 19
_TABLE_WORDS = _ENTRY_WORDS << _ENTRY_BITS
_MOST_ENTRIES = (1 << _ENTRY_BITS) * 5 // 8
_ARENA_INTS = 1 << 22
_MOST_PROBES = 24
_OTHER_MIXER = 0x6A09E667F3BCC909

# Indices in `Cache.counters`, on separate cache lines.
_ENTRIES_USED = 0
_ARENA_USED = 8


class _KeyMask(Row, bits=64):
    """For chunks of one length: which bits of two words belong to the chunk, and the top byte of its key."""

    low: int
    high: int
    tag: int


def _key_masks() -> np.ndarray:
    """One for each length up to SHORT, and a last one for every other piece."""
    masks = np.zeros((SHORT + 2, 3, 8), np.uint8)
    for length in range(1, SHORT + 1):
        masks[length].flat[:length] = 0xFF
        masks[length, 2, 7] = length
    masks[[0, SHORT + 1], 2, 7] = _NO_KEY >> 56
    return masks.reshape(-1).view(_KeyMask.dtype)


class Cache(Struct):
    entries: Longs
    arena: Ints
    counters: Longs
    masks: Rows[_KeyMask]

    @classmethod
    def empty(cls) -> "Cache":
        # One block, so large that the allocator gives it back to the system when the cache is replaced.
        memory = aligned_zeros(_TABLE_WORDS + _ARENA_INTS // 2)
        return cls(
            entries=memory[:_TABLE_WORDS],
            arena=memory[_TABLE_WORDS:].view(np.int32),
            counters=np.zeros(16, np.int64),
            masks=_key_masks(),
        )

    @property
    def full(self) -> bool:
        return bool(self.counters[_ENTRIES_USED] >= _MOST_ENTRIES or self.counters[_ARENA_USED] >= _ARENA_INTS)


@inline
def prepare_keys(cache: Cache, work: Work, chunks: PieceList, first: int, last: int, flag: int, tokens: Index) -> None:
    """Fill `chunks.cache_keys` for a batch, and start fetching its entries. `flag` is 0 or PART.

    A long chunk is often missing, so its slot in `tokens` is fetched as well.
    """
    text = work.text.data
    masks = cache.masks
    entries = cache.entries
    keys = reserve(chunks, "cache_keys", BATCH)
    starts = chunks.starts
    ends = chunks.ends
    added_tokens = chunks.tokens
    for index in range(first, last):
        start = starts[index]
        # TEXT is -1, so this leaves the size of text as it is, and makes that of an added token huge.
        size = int(np.uint32((ends[index] - start) | ~added_tokens[index]))
        mask = masks[min(size, SHORT + 1)]
        low = load_word(text, start) & mask.low
        high = load_word(text, start + 8) & mask.high | mask.tag | flag
        if rarely(SHORT < size <= LONGEST):
            low = hash_bytes(text, start, start + size)
            high = _LONG | flag | size
            prefetch_hash(tokens, low)
        key = keys[index - first]
        key.low = low
        key.high = high
        key.home = _ENTRY_WORDS * shift_down(times(low, MIXER) + times(high, _OTHER_MIXER), 64 - _ENTRY_BITS)
        prefetch(entries, key.home)


@inline
def copy_hits(cache: Cache, work: Work, keys: Rows[CacheKey], index: int, count: int) -> int:
    """Append ids for as long as each key is at home with its ids packed. Returns the index of the first that is not."""
    entries = cache.entries
    id_count = work.id_count
    ids = reserve(work, "ids", id_count + _MOST_PACKED_IDS * BATCH + 8)
    while index < count:
        key = keys[index]
        entry = key.home
        if (load_acquire(entries, entry + _KEY_HIGH) ^ key.high) | (entries[entry + _KEY_LOW] ^ key.low):
            break
        size = shift_down(entries[entry + _VALUE_HIGH], 56)
        if size > _MOST_PACKED_IDS:
            break
        unpack_five(ids, id_count, entries, entry + _VALUE)
        id_count += size
        index += 1
    work.id_count = id_count
    return index


@inline
def _append_ids(cache: Cache, work: Work, entry: int, start: int, end: int) -> bool:
    """Append the ids of an entry whose key matches. Returns False if it is another long chunk with the same hash."""
    entries = cache.entries
    count = shift_down(entries[entry + _VALUE_HIGH], 56)
    if count != _IN_ARENA:
        unpack_five(reserve(work, "ids", work.id_count + 8), work.id_count, entries, entry + _VALUE)
    else:
        place = entries[entry + _VALUE]
        count = entries[entry + _VALUE_HIGH] & _MOST_IDS
        if end - start > SHORT and not same_bytes(cache.arena, place + count, work.text.data, start, end - start):
            return False
        ids = reserve(work, "ids", work.id_count + count + 8)
        for offset in range(0, count, 8):
            copy_bytes(ids, work.id_count + offset, cache.arena, place + offset, 4 * 8)
    work.id_count += count
    return True


@inline
def recall(cache: Cache, work: Work, key: CacheKey, start: int, end: int) -> int:
    """Append a chunk's ids and return FOUND. Or else return the empty entry where they belong, or UNCACHED."""
    if end - start > LONGEST:
        return UNCACHED
    entries = cache.entries
    for probe in range(_MOST_PROBES):
        # Unlike adding, XOR keeps the second probe on the cache line that has been fetched.
        entry = key.home ^ (_ENTRY_WORDS * probe)
        high = load_acquire(entries, entry + _KEY_HIGH)
        if not high:
            return entry
        if high == key.high and entries[entry + _KEY_LOW] == key.low and _append_ids(cache, work, entry, start, end):
            return FOUND
    return UNCACHED


@inline
def _pack_ids(entries: Longs, entry: int, ids: Ints, count: int) -> None:
    """The reverse of `unpack_five`. Whatever follows the last id is packed too, and is never used."""
    entries[entry + _VALUE] = (ids[0] & _THREE_BYTES) | (ids[1] & _THREE_BYTES) << 24 | ids[2] << 48
    last_three = (ids[2] >> 16 & 0xFF) | (ids[3] & _THREE_BYTES) << 8 | (ids[4] & _THREE_BYTES) << 32
    entries[entry + _VALUE_HIGH] = last_three | count << 56


@routine
def remember(
    cache: Cache, work: Work, entry: int, key: tuple[int, int], start: int, end: int, first_id: int, id_count: int
) -> None:
    """Store a range of `work.ids` for a chunk, in the entry that `recall` gave, if it is still empty."""
    entries = cache.entries
    if cache.counters[_ENTRIES_USED] >= _MOST_ENTRIES or id_count > _MOST_IDS:
        return
    # Room comes first, since nothing may fail between claiming an entry and publishing it.
    ids = after(reserve(work, "ids", first_id + _MOST_PACKED_IDS), first_id)
    key_bytes = end - start if end - start > SHORT else 0
    in_arena = key_bytes > 0 or id_count > _MOST_PACKED_IDS
    place = 0
    if in_arena:
        room = id_count + (key_bytes + 3) // 4
        place = fetch_and_add(cache.counters, _ARENA_USED, room)
        if place + room + 8 > _ARENA_INTS:
            return
    if not compare_and_swap(entries, entry + _KEY_HIGH, 0, _CLAIMED):
        return
    # Two threads may lose a count between them. That is harmless, and cheaper than an atomic addition.
    cache.counters[_ENTRIES_USED] += 1
    if in_arena:
        copy_bytes(cache.arena, place, ids, 0, 4 * id_count)
        copy_bytes(cache.arena, place + id_count, work.text.data, start, key_bytes)
        entries[entry + _VALUE] = place
        entries[entry + _VALUE_HIGH] = _IN_ARENA << 56 | id_count
    else:
        _pack_ids(entries, entry, ids, id_count)
    low, high = key
    entries[entry + _KEY_LOW] = low
    store_release(entries, entry + _KEY_HIGH, high)
