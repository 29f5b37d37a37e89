"""Chunks that the cache lacks. They wait, are merged together, and then their ids are put in place.

Merging many chunks at once lets their waits for memory overlap. Meanwhile the ids of the cached chunks are appended as
if the misses were not there. If `b` and `d` are the misses in `a b c d e`, `work.ids` goes from

    A C E        to        A C E B D        to        A B C D E
"""

from mergescope.kernels.models.joins import Joins
from mergescope.kernels.models.output import WHOLE_CHUNK, emit
from mergescope.kernels.runtime.intrinsics import copy_bytes, move_bytes
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.structs import Struct, call, reserve
from mergescope.kernels.runtime.work import TEXT, Work, add_piece
from mergescope.kernels.tables.cache import LONGEST, SHORT, Cache, remember
from mergescope.kernels.tables.index import Index, look_up, prefetch_string

# Which chunks the runtime looks up whole, before it merges.
NO_CHUNKS, ALL_CHUNKS, NEWLINE_CHUNKS = range(3)

_MOST_WAITING = 128  # A power of two.
_RECENT = 256  # Likewise.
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
    slot = (key.home >> 2) & (_RECENT - 1)
    guess = recent[slot] & (_MOST_WAITING - 1)
    other = work.misses[guess]
    if guess < work.miss_count and other.key_low == key.low and other.key_high == key.high and size <= SHORT:
        return other.original
    recent[slot] = work.miss_count
    return work.miss_count


@inline
def add_miss(merger: Merger, work: Work, start: int, end: int, key: CacheKey, entry: int, may_be_token: bool) -> None:
    """Let a chunk wait. `entry` is what `recall` gave for it."""
    miss = reserve(work, "misses", _MOST_WAITING)[work.miss_count]
    miss.start = start
    miss.end = end
    miss.key_low = key.low
    miss.key_high = key.high
    miss.entry = entry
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
def _cache_misses(merger: Merger, work: Work) -> None:
    for index in range(work.miss_count):
        miss = work.misses[index]
        if miss.original == index and miss.entry >= 0:
            key = (miss.key_low, miss.key_high)
            remember(merger.cache, work, miss.entry, key, miss.start, miss.end, miss.first_id, miss.id_count)


@inline
def _put_in_place(work: Work, cached_count: int) -> None:
    """The misses' ids follow the first `cached_count` ids. Open a gap for each, from the right, and copy it in."""
    miss_ids = reserve(work, "miss_ids", work.id_count - cached_count)
    copy_bytes(miss_ids, 0, work.ids, cached_count, 4 * (work.id_count - cached_count))
    shift = 0  # How many ids the misses that are not yet in place have.
    for index in range(work.miss_count):
        shift += work.misses[work.misses[index].original].id_count
    work.id_count = cached_count + shift
    ids = reserve(work, "ids", work.id_count)
    unmoved_end = cached_count
    for index in range(work.miss_count - 1, -1, -1):
        place = work.misses[index].place
        original = work.misses[work.misses[index].original]
        move_bytes(ids, place + shift, place, 4 * (unmoved_end - place))
        unmoved_end = place
        shift -= original.id_count
        for offset in range(original.id_count):
            ids[place + shift + offset] = miss_ids[original.first_id - cached_count + offset]


@routine
def solve_misses(merger: Merger, work: Work) -> None:
    """Work out the ids of the waiting misses, cache them, and put them in place."""
    cached_count = work.id_count
    _emit_whole_tokens(merger, work)
    _merge_the_others(merger, work)
    _cache_misses(merger, work)
    _put_in_place(work, cached_count)
    work.miss_count = 0
