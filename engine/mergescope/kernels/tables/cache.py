"""A bounded cache from a chunk's bytes to its ids, shared by all threads.

Entries lie end to end, in the order in which they came. The common chunks come first, and so share few lines of the
CPU's cache. An entry is a run of 32-bit items:

    the key (four items) | the number of ids | the ids | the chunk's bytes, if it is not its own key

A key's hash picks a bucket of slots, which is searched in one vector compare. A slot holds the place of an entry, and
above that a tag, which is a few more bits of the hash. Entries are only ever added, and a writer fills an entry before
it publishes its slot. So nobody takes a lock.
"""

import numpy as np

from mergescope.kernels.runtime.copying import IDS_AT_ONCE, copy_ids
from mergescope.kernels.runtime.intrinsics import (
    copy_bytes,
    fetch_and_add,
    load_acquire,
    load_word,
    lowest_bit,
    prefetch,
    same_bytes,
    shift_down,
    store_release,
    store_word,
)
from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.lanes import LANES, lane_bits, load_lanes
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.spans import Ints, Longs, aligned_zeros
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PieceList, Work
from mergescope.kernels.tables.cache_keys import BATCH, LONGEST, SHORT, hash_key, make_keys
from mergescope.kernels.tables.index import Index, prefetch_hash

NO_ENTRY = 0  # What an empty slot points to. It stays all zeros, which no key is.

# Where the fields are in an entry.
_KEY_LOW = 0
_KEY_HIGH = 2
_COUNT = 4
_IDS = 5

_PLACE_BITS = 22
_ITEMS = 1 << _PLACE_BITS  # Of all entries together. They run out while a third of the slots are still empty.
_BUCKET_BITS = 16
_SLOTS = LANES << _BUCKET_BITS
_MOST_BUCKETS_SEARCHED = 8
_LARGE_BLOCK = 1 << 25  # The allocator gives a block of this many bytes back to the system as soon as it is freed.


class Cache(Struct):
    slots: Ints
    entries: Ints
    items_used: Longs  # One number, to which threads add atomically.
    full: bool  # Some chunk has been turned away.
    has_short_tokens: bool  # So a short chunk that it lacks is not a token.

    @classmethod
    def empty(cls) -> "Cache":
        memory = aligned_zeros(_LARGE_BLOCK // 8).view(np.int32)
        entries = memory[_SLOTS : _SLOTS + _ITEMS]
        return cls(slots=memory[:_SLOTS], entries=entries, items_used=[_IDS])


@inline
def _first_bucket(key: CacheKey) -> int:
    return LANES * shift_down(hash_key(key), 64 - _BUCKET_BITS)


@inline
def _tag(key: CacheKey) -> int:
    """The bits of the hash that follow those of the bucket. It has a sign, as a slot has."""
    return hash_key(key) << _BUCKET_BITS >> (32 + _PLACE_BITS)


@inline
def _slots_with_tag(slots: Ints, bucket: int, tag: int) -> int:
    """One bit for each slot of a bucket."""
    return lane_bits(load_lanes(slots, bucket) >> _PLACE_BITS == tag)


@inline
def _entry_of(slots: Ints, slot: int) -> int:
    return load_acquire(slots, slot) & (_ITEMS - 1)


@inline
def _has_key(entries: Ints, entry: int, key: CacheKey) -> bool:
    return load_word(entries, entry + _KEY_LOW) == key.low and load_word(entries, entry + _KEY_HIGH) == key.high


@inline
def prepare_batch(
    cache: Cache, work: Work, chunks: PieceList, first: int, count: int, flag: int, tokens: Index
) -> None:
    """Fill `chunks.cache_keys` and `chunks.likely_entries`, and start fetching those entries. `flag` is 0 or PART.

    Short loops that each do one thing let the CPU work on many chunks at once.
    """
    long_count = make_keys(work, chunks, first, count, flag)
    keys = chunks.cache_keys
    slots = cache.slots
    entries = cache.entries
    buckets = reserve(work, "cache_buckets", BATCH)
    tags = reserve(work, "cache_tags", BATCH)
    likely_entries = reserve(chunks, "likely_entries", BATCH)
    for index in range(count):
        buckets[index] = _first_bucket(keys[index])
        tags[index] = _tag(keys[index])
    for index in range(count):
        prefetch(slots, buckets[index])
    for index in range(count):
        # If no slot has the tag, the last one stands in. Its key will not match.
        candidates = _slots_with_tag(slots, buckets[index], tags[index]) | 1 << (LANES - 1)
        entry = _entry_of(slots, buckets[index] + lowest_bit(candidates))
        likely_entries[index] = entry
        prefetch(entries, entry)
        prefetch(entries, entry + _IDS + IDS_AT_ONCE - 1)
    for turn in range(long_count):
        # A long chunk needs its bytes compared, which only `recall` does. It is often missing, and may be a token.
        likely_entries[work.long_chunks[turn]] = NO_ENTRY
        prefetch_hash(tokens, keys[work.long_chunks[turn]].low)


@inline
def copy_hits(cache: Cache, work: Work, chunks: PieceList, index: int, count: int) -> int:
    """Append ids while each chunk's likely entry is right, and has few ids. Returns the index that stops it."""
    entries = cache.entries
    keys = chunks.cache_keys
    likely_entries = chunks.likely_entries
    id_count = work.id_count
    ids = reserve(work, "ids", id_count + IDS_AT_ONCE * BATCH)
    while index < count:
        entry = likely_entries[index]
        size = entries[entry + _COUNT]
        if not _has_key(entries, entry, keys[index]) or size > IDS_AT_ONCE:
            break
        copy_bytes(ids, id_count, entries, entry + _IDS, 4 * IDS_AT_ONCE)
        id_count += size
        index += 1
    work.id_count = id_count
    return index


@inline
def _has_bytes(entries: Ints, entry: int, work: Work, start: int, end: int) -> bool:
    """Whether an entry whose key matches is this chunk's, and not another long one's with the same hash."""
    kept_bytes = entry + _IDS + entries[entry + _COUNT]
    return end - start <= SHORT or same_bytes(entries, kept_bytes, work.text.data, start, end - start)


@inline
def _find(cache: Cache, work: Work, key: CacheKey, start: int, end: int) -> tuple[int, int]:
    """A chunk's entry. If it has none: NO_ENTRY, and the empty slot where it belongs, or -1 if none is near."""
    slots = cache.slots
    bucket = _first_bucket(key)
    for _ in range(_MOST_BUCKETS_SEARCHED):
        candidates = _slots_with_tag(slots, bucket, _tag(key))
        while candidates:
            entry = _entry_of(slots, bucket + lowest_bit(candidates))
            if _has_key(cache.entries, entry, key) and _has_bytes(cache.entries, entry, work, start, end):
                return entry, -1
            candidates &= candidates - 1
        empty_slots = lane_bits(load_lanes(slots, bucket) == NO_ENTRY)
        if empty_slots:
            return NO_ENTRY, bucket + lowest_bit(empty_slots)
        bucket = (bucket + LANES) & (_SLOTS - 1)
    return NO_ENTRY, -1


@inline
def recall(cache: Cache, work: Work, key: CacheKey, start: int, end: int) -> bool:
    """Append a chunk's ids, if they are cached. Returns whether they were."""
    entry = _find(cache, work, key, start, end)[0]
    if entry == NO_ENTRY:
        return False
    count = cache.entries[entry + _COUNT]
    ids = reserve(work, "ids", work.id_count + count + IDS_AT_ONCE)
    copy_ids(ids, work.id_count, cache.entries, entry + _IDS, count)
    work.id_count += count
    return True


@inline
def entry_size(chunk_size: int, id_count: int) -> int:
    """How many items a chunk's entry takes. It is 0 for a chunk that is never cached."""
    if chunk_size > LONGEST:
        return 0
    kept_bytes = chunk_size if chunk_size > SHORT else 0
    return _IDS + id_count + (kept_bytes + 3) // 4


@inline
def claim_room(cache: Cache, size: int) -> int:
    """The place of some items that no other thread will write to, or NO_ENTRY if the cache is full."""
    place = fetch_and_add(cache.items_used, 0, size + IDS_AT_ONCE)
    if place + size + IDS_AT_ONCE > _ITEMS:
        cache.full = True
        return NO_ENTRY
    return place


@inline
def remember(
    cache: Cache, work: Work, entry: int, key: CacheKey, start: int, end: int, first_id: int, id_count: int
) -> None:
    """Store a range of `work.ids` for a chunk. `entry` is in claimed room, which must be filled from the left."""
    if entry == NO_ENTRY or end - start > LONGEST:
        return
    known_entry, slot = _find(cache, work, key, start, end)
    if slot < 0:
        if known_entry == NO_ENTRY:
            cache.full = True
        return
    entries = cache.entries
    store_word(entries, entry + _KEY_LOW, key.low)
    store_word(entries, entry + _KEY_HIGH, key.high)
    entries[entry + _COUNT] = id_count
    copy_ids(entries, entry + _IDS, reserve(work, "ids", first_id + id_count + IDS_AT_ONCE), first_id, id_count)
    if end - start > SHORT:
        copy_bytes(entries, entry + _IDS + id_count, work.text.data, start, end - start)
    # Two threads may take the same slot at once. One of their entries is then lost, which is harmless.
    store_release(cache.slots, slot, _tag(key) << _PLACE_BITS | entry)


@inline
def remember_last(cache: Cache, work: Work, key: CacheKey, start: int, end: int, first_id: int) -> None:
    """`remember` for the one chunk whose ids are the last in `work.ids`."""
    id_count = work.id_count - first_id
    if end - start <= LONGEST:
        entry = claim_room(cache, entry_size(end - start, id_count))
        remember(cache, work, entry, key, start, end, first_id, id_count)
