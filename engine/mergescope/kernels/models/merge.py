"""The merge stage: chunks to ids.

Most chunks are in the cache. A long one that is not is cut into parts, which mostly are. The rest go to the model.
"""

from mergescope.kernels.models.joins import cut_into_parts, cut_some, may_cut
from mergescope.kernels.models.misses import ALL_CHUNKS, NO_CHUNKS, Merger, add_miss, solve_misses, whole_token
from mergescope.kernels.models.output import ADDED_TOKEN, emit
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.structs import call
from mergescope.kernels.runtime.work import TEXT, PieceList, Work, spend
from mergescope.kernels.tables.cache import copy_hits, prepare_batch, recall, remember_last
from mergescope.kernels.tables.cache_keys import BATCH, PART, SHORT

_LONGEST_CACHED_BY_PARTS = 48  # A longer chunk of several parts is unlikely to come again.
_MOST_IDS_PAST_A_MISS = 1 << 14  # These all have to move when the miss is put in place.


@inline
def _look_up_parts(merger: Merger, work: Work, start: int, end: int, key: CacheKey) -> bool:
    """Append a long chunk's ids part by part. Returns False, and does nothing, if it has to be merged whole."""
    if end - start <= SHORT or not may_cut(merger.joins, work, start, end):
        return False
    parts = work.parts
    parts.count = 0
    at = cut_into_parts(merger.joins, work.text.data, start, end, parts)
    if (parts.count == 1 and at == end) or whole_token(merger, work, start, end) >= 0:
        return False
    first_id = work.id_count
    misses_before = work.total_misses
    call(merger.look_up_chunks, merger, work, parts)
    while at < end:
        parts.count = 0
        at = cut_into_parts(merger.joins, work.text.data, at, end, parts)
        call(merger.look_up_chunks, merger, work, parts)
    # The ids are all in place only if no part was a miss.
    if not work.tracing and work.total_misses == misses_before and end - start <= _LONGEST_CACHED_BY_PARTS:
        remember_last(merger.cache, work, key, start, end, first_id)
    return True


@inline
def _may_be_token(merger: Merger, work: Work, key: CacheKey, size: int) -> bool:
    """Whether a miss has to be looked up whole before it is merged."""
    if merger.looks_up == NO_CHUNKS or key.high & PART:
        return False
    return bool(work.tracing or size > SHORT or not merger.cache.has_short_tokens)


@inline
def _add_added_token(merger: Merger, work: Work, token: int, start: int, end: int, key: CacheKey) -> None:
    """It is cached as a chunk with no bytes, so that `copy_hits` need not stop at the next one."""
    if work.tracing:
        emit(work, token, start, end, ADDED_TOKEN)
    elif not recall(merger.cache, work, key, start, start):
        emit(work, token, start, end, ADDED_TOKEN)
        remember_last(merger.cache, work, key, start, start, work.id_count - 1)


@inline
def _look_up_one(merger: Merger, work: Work, chunks: PieceList, chunk: int, key: CacheKey) -> None:
    """Deal with a chunk that `copy_hits` stopped at."""
    start = chunks.starts[chunk]
    end = chunks.ends[chunk]
    if chunks.tokens[chunk] != TEXT:
        _add_added_token(merger, work, chunks.tokens[chunk], start, end, key)
        return
    if start == end:
        return
    # A trace needs each token's span, which the cache does not keep.
    if not work.tracing and recall(merger.cache, work, key, start, end):
        return
    if chunks.are_parts or not _look_up_parts(merger, work, start, end, key):
        add_miss(merger, work, start, end, key, _may_be_token(merger, work, key, end - start))


@struct_kernel
def look_up_chunks(merger: Merger, work: Work, chunks: PieceList) -> None:
    """Append the ids of the chunks that are cached, and let the others wait."""
    # A whole chunk may be taken as one token where a part with the same bytes is merged.
    flag = PART if chunks.are_parts and merger.looks_up == ALL_CHUNKS else 0
    for first in range(0, chunks.count, BATCH):
        count = min(BATCH, chunks.count - first)
        prepare_batch(merger.cache, work, chunks, first, count, flag, merger.tokens)
        index = 0
        while index < count:
            if not work.tracing:
                index = copy_hits(merger.cache, work, chunks, index, count)
            if index < count:
                _look_up_one(merger, work, chunks, first + index, chunks.cache_keys[index])
                index += 1
        spend(work, 4 * count)


@inline
def _look_up_all_parts(merger: Merger, work: Work, chunks: PieceList) -> None:
    chunk = 0
    at = -1
    while chunk < chunks.count:
        work.parts.count = 0
        while chunk < chunks.count and work.parts.count < 4 * BATCH:
            chunk, at = cut_some(merger.joins, work, chunks, chunk, at, work.parts)
        call(merger.look_up_chunks, merger, work, work.parts)


@struct_kernel
def merge_chunks(merger: Merger, work: Work, chunks: PieceList) -> None:
    """Append the ids of these chunks. While a split hands over its windows, misses may wait for the next one."""
    if merger.cuts_first:
        _look_up_all_parts(merger, work, chunks)
    else:
        call(merger.look_up_chunks, merger, work, chunks)
    if work.miss_count and (not work.merge_window or work.id_count - work.misses[0].place > _MOST_IDS_PAST_A_MISS):
        solve_misses(merger, work)


@struct_kernel
def log_merges(merger: Merger, work: Work) -> int:
    """Run the model on the whole text as one chunk, and fill `work.merge_events`.

    Returns the token that the runtime would take without merging, or -1.
    """
    work.logs_merges = True
    work.merge_event_count = 0
    call(merger.run_model, merger.model, work, work.pieces)
    return whole_token(merger, work, 0, work.text.size)
