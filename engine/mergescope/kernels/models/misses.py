"""Chunks that the cache lacks. They wait, are merged together, and then their ids are put in place.

Merging many chunks at once lets their waits for memory overlap. Meanwhile the ids of the cached chunks are appended as
if the misses were not there. If `b` and `d` are the misses in `a b c d e`, `work.ids` goes from

    A C E        to        A C E B D        to        A B C D E
"""

from mergescope.kernels.models.joins import Joins
from mergescope.kernels.models.output import WHOLE_CHUNK, emit
from mergescope.kernels.runtime.copying import RUN_BLOCK, copy_ids, copy_run
from mergescope.kernels.runtime.intrinsics import copy_bytes
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.structs import Struct, call, reserve
from mergescope.kernels.runtime.work import TEXT, Work, add_piece
from mergescope.kernels.tables.cache import NO_ENTRY, Cache, claim_room, entry_size, remember
from mergescope.kernels.tables.cache_keys import LONGEST, SHORT, hash_key
from mergescope.kernels.tables.index import Index, look_up, prefetch_string

# Which chunks the runtime looks up whole, before it merges.
NO_CHUNKS, ALL_CHUNKS, NEWLINE_CHUNKS = range(3)

_MOST_WAITING = 256  # A power of two.
_RECENT = 1024  # Likewise.
_NOT_MERGED_YET = -1


class Merger(Struct):
    """All that the merge stage needs."""

    run_model: int  # The address of a kernel (model, work, chunks), which emits each chunk's ids and calls `end_chunk`.
    model: Struct
    looks_up: int  # NO_CHUNKS, ALL_CHUNKS or NEWLINE_CHUNKS.
    tokens: Index  # For that lookup. It may hold other symbols after the tokens.
    token_count: int
    joins: Joins
    cuts_first: bool  # Chunks are lines or whole texts, so only their parts are worth caching.
    cache: Cache
    look_up_chunks: int  # That kernel's address, since it calls itself on the parts of a long chunk.


@routine
def whole_token(merger: Merger, work: Work, start: int, end: int) -> int:
    """The token that the runtime takes for this chunk without merging, or -1."""
    text = work.text.data
    if merger.looks_up == NO_CHUNKS:
        return -1
    if merger.looks_up == NEWLINE_CHUNKS:
        for at in range(start, end):
            if text[at] != 0x0A:
                return -1
    token = look_up(merger.tokens, text, start, end)
    return token if token < merger.token_count else -1


@inline
def _original_of(work: Work, key: CacheKey, size: int) -> int:
    """The index of a waiting miss with this key, or else the index that the new miss will have.

    A new word tends to come several times in a row. `work.recent_misses` only holds guesses, so any value is harmless.
    """
    recent = reserve(work, "recent_misses", _RECENT)
    slot = (hash_key(key) >> 48) & (_RECENT - 1)
    guess = recent[slot] & (_MOST_WAITING - 1)
    other = work.miss_keys[guess]
    if other.low == key.low and other.high == key.high and guess < work.miss_count and size <= SHORT:
        return work.misses[guess].original
    recent[slot] = work.miss_count
    return work.miss_count


@inline
def add_miss(merger: Merger, work: Work, start: int, end: int, key: CacheKey, may_be_token: bool) -> None:
    """Let a chunk wait."""
    miss = reserve(work, "misses", _MOST_WAITING)[work.miss_count]
    miss.start = start
    miss.end = end
    kept_key = reserve(work, "miss_keys", _MOST_WAITING)[work.miss_count]
    kept_key.low = key.low
    kept_key.high = key.high
    miss.may_be_token = may_be_token
    miss.original = _original_of(work, key, end - start)
    miss.place = work.id_count
    work.miss_count += 1
    work.total_misses += 1
    if may_be_token:
        prefetch_string(merger.tokens, work.text.data, start, end)
    # A trace records its spans in order, and a long chunk needs much memory.
    if work.miss_count == _MOST_WAITING or work.tracing or end - start > LONGEST:
        solve_misses(merger, work)


@inline
def _emit_whole_tokens(merger: Merger, work: Work) -> None:
    """Emit the misses that are tokens, and list the others in `work.unmerged`."""
    work.unmerged.count = 0
    for index in range(work.miss_count):
        miss = work.misses[index]
        if miss.original != index:
            continue
        token = whole_token(merger, work, miss.start, miss.end) if miss.may_be_token else -1
        if token >= 0:
            miss.first_id = work.id_count
            miss.id_count = 1
            emit(work, token, miss.start, miss.end, WHOLE_CHUNK)
        else:
            miss.id_count = _NOT_MERGED_YET
            add_piece(work.unmerged, miss.start, miss.end, TEXT)


@inline
def _merge_the_others(merger: Merger, work: Work) -> None:
    """Run the model on `work.unmerged`, and tell each of those misses where its ids are."""
    first_id = work.id_count
    call(merger.run_model, merger.model, work, work.unmerged)
    chunk = 0
    for index in range(work.miss_count):
        miss = work.misses[index]
        if miss.original == index and miss.id_count == _NOT_MERGED_YET:
            miss.first_id = first_id
            miss.id_count = work.unmerged.id_ends[chunk] - first_id
            first_id += miss.id_count
            chunk += 1


@inline
def _cache_misses(cache: Cache, work: Work) -> None:
    room = 0
    for index in range(work.miss_count):
        miss = work.misses[index]
        if miss.original == index:
            room += entry_size(miss.end - miss.start, miss.id_count)
    entry = claim_room(cache, room)
    if entry == NO_ENTRY:
        return
    for index in range(work.miss_count):
        miss = work.misses[index]
        if miss.original == index:
            remember(cache, work, entry, work.miss_keys[index], miss.start, miss.end, miss.first_id, miss.id_count)
            entry += entry_size(miss.end - miss.start, miss.id_count)


@inline
def _put_in_place(work: Work, cached_count: int) -> None:
    """The misses' ids follow the first `cached_count` ids. Set aside all from the first miss on, and copy them back."""
    first = work.misses[0].place
    moved = reserve(work, "moved_ids", work.id_count - first + RUN_BLOCK)
    copy_bytes(moved, 0, work.ids, first, 4 * (work.id_count - first))
    count = first
    for index in range(work.miss_count):
        original = work.misses[work.misses[index].original]
        # The run of cached ids that follows this miss.
        run_start = work.misses[index].place
        run_end = work.misses[index + 1].place if index + 1 < work.miss_count else cached_count
        ids = reserve(work, "ids", count + original.id_count + run_end - run_start + RUN_BLOCK)
        copy_ids(ids, count, moved, original.first_id - first, original.id_count)
        count += original.id_count
        copy_run(ids, count, moved, run_start - first, run_end - run_start)
        count += run_end - run_start
    work.id_count = count


@routine
def solve_misses(merger: Merger, work: Work) -> None:
    """Work out the ids of the waiting misses, cache them, and put them in place."""
    cached_count = work.id_count
    _emit_whole_tokens(merger, work)
    _merge_the_others(merger, work)
    if not work.tracing:
        _cache_misses(merger.cache, work)
    _put_in_place(work, cached_count)
    work.miss_count = 0
