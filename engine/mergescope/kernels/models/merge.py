"""The merge stage: chunks to ids, through the cache, the whole-chunk lookup, and the model's kernel."""

from mergescope.kernels.models.joins import Joins, cut_into_parts, cut_some, may_cut
from mergescope.kernels.models.output import ADDED_TOKEN, WHOLE_CHUNK, emit
from mergescope.kernels.runtime.intrinsics import copy_bytes, move_bytes
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.structs import Struct, call, reserve
from mergescope.kernels.runtime.work import TEXT, Pieces, Work, add_piece
from mergescope.kernels.tables.cache import (
    BATCH,
    FOUND,
    LONGEST,
    PART,
    SHORT,
    UNCACHED,
    Cache,
    copy_hits,
    full_key,
    prepare,
    recall,
    remember,
)
from mergescope.kernels.tables.index import Index, expect, look_up

NO_CHUNKS, ALL_CHUNKS, NEWLINE_CHUNKS = range(3)
_MISSES = 64
_LONGEST_OF_PARTS = 48  # A longer chunk of several parts is unlikely to come again.
# A row of `work.misses.keys`: where its ids belong, its cache key and slot, where its ids are for now, and the
# first row that holds the same chunk.
_PLACE, _LOW, _HIGH, _ENTRY, _FIRST_ID, _SIZE, _TWIN, _ROW = range(8)
_MAY_BE_WHOLE = 0  # In `work.misses.tokens`, beside TEXT.


class Merger(Struct):
    # A kernel (model, work, chunks) that appends each chunk's ids, and puts where they end in `chunks.tokens`.
    run: int
    model: Struct
    looks_up: int
    tokens: Index
    token_count: int
    joins: Joins
    cuts_first: bool  # Chunks are lines or whole texts, so only their parts are worth caching.
    cache: Cache
    look_up_chunks: int  # That kernel's address: it calls itself on the parts of a long chunk.


@routine
def _whole_token(merger: Merger, work: Work, start: int, end: int) -> int:
    """The token that the runtime takes without merging, or -1."""
    text = work.text.data
    for at in range(start, end if merger.looks_up == NEWLINE_CHUNKS else start):
        if text[at] != 0x0A:
            return -1
    token = look_up(merger.tokens, text, start, end) if merger.looks_up else -1
    return token if token < merger.token_count else -1


@routine
def _solve_misses(merger: Merger, work: Work) -> None:
    """Work out the chunks that were put aside, cache them, and splice their ids in."""
    misses, unsolved, rows, settled = work.misses, work.unsolved, work.misses.keys, work.id_count
    unsolved.count = 0
    for miss in range(misses.count):
        start, end, row = misses.starts[miss], misses.ends[miss], _ROW * miss
        if rows[row + _TWIN] != row:
            continue
        token = _whole_token(merger, work, start, end) if misses.tokens[miss] == _MAY_BE_WHOLE else -1
        rows[row + _FIRST_ID], rows[row + _SIZE] = work.id_count, 1 if token >= 0 else -1
        if token >= 0:
            emit(work, token, start, end, WHOLE_CHUNK)
        else:
            add_piece(unsolved, start, end, TEXT)
    first_id, solved = work.id_count, 0
    call(merger.run, merger.model, work, unsolved)
    for miss in range(misses.count):
        row = _ROW * miss
        if rows[row + _TWIN] != row:
            continue
        if rows[row + _SIZE] < 0:
            rows[row + _FIRST_ID], rows[row + _SIZE] = first_id, unsolved.tokens[solved] - first_id
            first_id, solved = unsolved.tokens[solved], solved + 1
        if rows[row + _ENTRY] >= 0:
            key, ids = (rows[row + _LOW], rows[row + _HIGH]), (rows[row + _FIRST_ID], rows[row + _SIZE])
            remember(merger.cache, work, rows[row + _ENTRY], key, misses.starts[miss], misses.ends[miss], ids)

    fresh, shift, end = reserve(work, "tree", work.id_count - settled), 0, settled
    copy_bytes(fresh, 0, work.ids, settled, 4 * (work.id_count - settled))
    for row in range(0, _ROW * misses.count, _ROW):
        shift += rows[rows[row + _TWIN] + _SIZE]
    ids, work.id_count = reserve(work, "ids", settled + shift), settled + shift
    for row in range(_ROW * (misses.count - 1), -1, -_ROW):
        place, twin = rows[row + _PLACE], rows[row + _TWIN]
        size = rows[twin + _SIZE]
        move_bytes(ids, place + shift, place, 4 * (end - place))
        shift, end = shift - size, place
        copy_bytes(ids, place + shift, fresh, rows[twin + _FIRST_ID] - settled, 4 * size)
    misses.count = 0


@inline
def _put_aside(merger: Merger, work: Work, start: int, end: int, entry: int, key: tuple[int, int], whole: bool) -> None:
    misses, row = work.misses, _ROW * work.misses.count
    rows = reserve(misses, "keys", _ROW * _MISSES)
    rows[row + _PLACE], rows[row + _ENTRY], rows[row + _LOW], rows[row + _HIGH] = work.id_count, entry, key[0], key[1]
    # A new word tends to come several times in a row. `work.recent` holds guesses, so any value in it is harmless.
    recent, slot = reserve(work, "recent", 256), entry >> 2 & 255
    twin = _ROW * (recent[slot] & _MISSES - 1)
    same = twin < row and rows[twin + _LOW] == key[0] and rows[twin + _HIGH] == key[1] and end - start <= SHORT
    rows[row + _TWIN], recent[slot] = (rows[twin + _TWIN], recent[slot]) if same else (row, misses.count)
    add_piece(misses, start, end, _MAY_BE_WHOLE if whole else TEXT)
    work.miss_count += 1
    if whole:
        expect(merger.tokens, work.text.data, start, end)
    # A trace records its spans in order, and a long chunk needs much memory.
    if misses.count == _MISSES or work.tracing or end - start > LONGEST:
        _solve_misses(merger, work)


@inline
def _by_parts(merger: Merger, work: Work, start: int, end: int, entry: int, key: tuple[int, int]) -> bool:
    """False if the chunk is better merged as it is."""
    parts, first_id, miss_count = work.parts, work.id_count, work.miss_count
    if end - start <= SHORT or not may_cut(merger.joins, work, start, end):
        return False
    parts.count = 0
    at = cut_into_parts(merger.joins, work.text.data, start, end, parts)
    if (parts.count == 1 and at == end) or _whole_token(merger, work, start, end) >= 0:
        return False
    while parts.count:
        call(merger.look_up_chunks, merger, work, parts)
        parts.count = 0
        at = cut_into_parts(merger.joins, work.text.data, at, end, parts) if at < end else at
    if entry >= 0 and work.miss_count == miss_count and end - start <= _LONGEST_OF_PARTS:
        remember(merger.cache, work, entry, key, start, end, (first_id, work.id_count - first_id))
    return True


@struct_kernel
def look_up_chunks(merger: Merger, work: Work, chunks: Pieces) -> None:
    """A trace needs each token's span, which the cache doesn't keep, so for it every chunk is a miss."""
    cache, hides_tokens = merger.cache, bool(chunks.are_parts) and merger.looks_up == ALL_CHUNKS
    for first in range(0, chunks.count, BATCH):
        size, index = min(BATCH, chunks.count - first), 0
        prepare(cache, work, chunks, first, first + size, PART if hides_tokens else 0)
        while True:
            index = index if work.tracing else copy_hits(cache, work, chunks.keys, index, size)
            if index == size:
                break
            start, end, token = chunks.starts[first + index], chunks.ends[first + index], chunks.tokens[first + index]
            if token != TEXT:
                emit(work, token, start, end, ADDED_TOKEN)
            elif start < end:
                entry, key = UNCACHED, (0, 0)
                if end - start <= LONGEST and not work.tracing:
                    key = full_key(work, chunks.keys, index, start, end)
                    entry = recall(cache, work, key, start, end)
                if entry != FOUND and (chunks.are_parts or not _by_parts(merger, work, start, end, entry, key)):
                    _put_aside(merger, work, start, end, entry, key, merger.looks_up != NO_CHUNKS and not hides_tokens)
            index += 1


@struct_kernel
def merge_chunks(merger: Merger, work: Work, chunks: Pieces) -> None:
    index, start = 0 if merger.cuts_first else chunks.count, -1
    while index < chunks.count:
        work.parts.count = 0
        while index < chunks.count and work.parts.count < 4 * BATCH:
            index, start = cut_some(merger.joins, work, chunks, index, start, work.parts)
        call(merger.look_up_chunks, merger, work, work.parts)
    if not merger.cuts_first:
        call(merger.look_up_chunks, merger, work, chunks)
    if work.misses.count:
        _solve_misses(merger, work)


@struct_kernel
def explain_text(merger: Merger, work: Work) -> int:
    """Run the model on the whole text as one chunk, logging its workings. Returns the whole token, or -1."""
    work.explaining = work.tracing = True
    work.workings.count = work.token_spans.count = 0
    call(merger.run, merger.model, work, work.pieces)
    return _whole_token(merger, work, 0, work.text.size)
