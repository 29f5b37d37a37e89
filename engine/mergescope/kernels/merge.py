"""The merge stage: chunks to ids, through the cache, the whole-chunk lookup, and the model's kernel."""

from mergescope.kernels.cache import BATCH, LONGEST, PART, SHORT, Cache, copy_hits, full_key, prepare, recall, remember
from mergescope.kernels.index import Index, look_up
from mergescope.kernels.jit import inline, routine, struct_kernel
from mergescope.kernels.joins import Joins, cut_into_parts, may_cut
from mergescope.kernels.output import ADDED_TOKEN, WHOLE_CHUNK, emit
from mergescope.kernels.structs import Struct, call
from mergescope.kernels.work import TEXT, Pieces, Work

NO_CHUNKS, ALL_CHUNKS, NEWLINE_CHUNKS = range(3)


class Merger(Struct):
    run: int  # A kernel (model, work, start, end) that appends a chunk's ids.
    model: Struct
    looks_up: int
    tokens: Index
    token_count: int
    joins: Joins
    cache: Cache
    merge_chunks: int  # That kernel's address: it calls itself on the parts of a long chunk.


@routine
def whole_token(merger: Merger, work: Work, start: int, end: int) -> int:
    """The token that the runtime takes without merging, or -1."""
    text = work.text.data
    for at in range(start, end if merger.looks_up == NEWLINE_CHUNKS else start):
        if text[at] != 0x0A:
            return -1
    token = look_up(merger.tokens, text, start, end) if merger.looks_up else -1
    return token if token < merger.token_count else -1


@inline
def _work_out(merger: Merger, work: Work, start: int, end: int, is_part: bool) -> None:
    token = -1 if is_part else whole_token(merger, work, start, end)
    if token >= 0:
        emit(work, token, start, end, WHOLE_CHUNK)
    elif not is_part and end - start > SHORT and may_cut(merger.joins, work.text.data, start, end):
        while start < end:
            work.parts.count = 0
            start = cut_into_parts(merger.joins, work.text.data, start, end, work.parts, BATCH)
            call(merger.merge_chunks, merger, work, work.parts)
    else:
        call(merger.run, merger.model, work, start, end)


@struct_kernel
def merge_chunks(merger: Merger, work: Work, chunks: Pieces) -> None:
    """A trace needs each token's span, which the cache doesn't keep, so it works out every chunk."""
    cache, is_part = merger.cache, bool(chunks.are_parts)
    for first in range(0, chunks.count, BATCH):
        size, index = min(BATCH, chunks.count - first), 0
        prepare(cache, work, chunks, first, first + size, PART if is_part and merger.looks_up else 0)
        while True:
            index = index if work.tracing else copy_hits(cache, work, chunks.keys, index, size)
            if index == size:
                break
            start, end, token = chunks.starts[first + index], chunks.ends[first + index], chunks.tokens[first + index]
            if token != TEXT:
                emit(work, token, start, end, ADDED_TOKEN)
            elif start < end:
                entry, low, high, first_id = -2, 0, 0, work.id_count
                if end - start <= LONGEST and not work.tracing:
                    low, high = full_key(work, chunks.keys, index, start, end)
                    entry = recall(cache, work, low, high, start, end)
                if entry != -1:
                    _work_out(merger, work, start, end, is_part)
                if entry >= 0:
                    remember(cache, work, entry, low, high, start, end, first_id)
            index += 1


@struct_kernel
def explain_text(merger: Merger, work: Work) -> int:
    """Run the model on the whole text as one chunk, logging its workings. Returns `whole_token`."""
    work.explaining = work.tracing = True
    work.workings.count = work.token_spans.count = 0
    call(merger.run, merger.model, work, 0, work.text.size)
    return whole_token(merger, work, 0, work.text.size)
