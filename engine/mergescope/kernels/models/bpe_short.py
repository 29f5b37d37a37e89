"""BPE for the commonest miss: a short chunk of plain bytes, merged by rank.

It makes the same merges as `bpe.py` in the same rounds, with about half of the instructions. A chunk needs no linked
list, since one word has a bit for each position at which a symbol still starts. Positions count from 1, and NO_SYMBOL
stands at both ends. Merging l·o in `low` goes:

    symbols   -  l  o  w  -             -  lo o  w  -
    starts    1  1  1  1  1             1  1  0  1  1
"""

from mergescope.kernels.models.bpe_symbols import BpeModel
from mergescope.kernels.runtime.intrinsics import choose, highest_bit, load_word, lowest_bit, prefetch
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Ints, after
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import PieceList, Work
from mergescope.kernels.tables.pairs import NO_SYMBOL, find_pair, prefetch_pair
from mergescope.kernels.tables.queue import BLOCK, NEVER, best, clear_block, put

_LONGEST = BLOCK - 3  # With both ends, its bits must fit in a positive int32.


@inline
def _symbols_of(work: Work, index: int) -> Ints:
    return after(work.short_symbols, BLOCK * index)


@inline
def _queue_of(work: Work, index: int) -> Ints:
    """A queue of one block, in which a pair's priority is its rule."""
    return after(work.short_queues, BLOCK * index)


@inline
def _previous(starts: int, position: int) -> int:
    return highest_bit(starts & ((1 << position) - 1))


@inline
def _next(starts: int, position: int) -> int:
    return lowest_bit(starts & (-2 << position))


@inline
def _start_chunk(model: BpeModel, work: Work, index: int, start: int, size: int) -> bool:
    """Give a chunk its first symbols and pairs. Returns False if one of its bytes has no token."""
    text = work.text.data
    symbols = _symbols_of(work, index)
    queue = _queue_of(work, index)
    clear_block(queue, 0)
    lowest_symbol = 0
    for position in range(1, size + 1):
        two_bytes = load_word(text, start + position - 1) & 0xFFFF
        symbols[position] = model.byte_symbols[two_bytes & 0xFF]
        lowest_symbol = min(lowest_symbol, symbols[position])
        put(queue, 0, position, model.byte_rules[two_bytes])
    put(queue, 0, size, NEVER)  # The byte after the last is not in the chunk.
    symbols[0] = NO_SYMBOL
    symbols[size + 1] = NO_SYMBOL
    return lowest_symbol >= 0


@inline
def _choose_pairs(model: BpeModel, work: Work, count: int) -> int:
    """Find the best pair of each unfinished chunk. Those that have none leave the list. Returns its new length."""
    unfinished = work.unfinished_chunks
    kept = 0
    for turn in range(count):
        index = unfinished[turn]
        position, rule = best(_queue_of(work, index), 0)
        work.short_chunks[index].best_position = position
        work.short_chunks[index].best_rule = rule
        prefetch(model.results, choose(rule != NEVER, rule, 0))
        unfinished[kept] = index
        kept += rule != NEVER
    return kept


@inline
def _merge_best_pair(model: BpeModel, work: Work, index: int) -> None:
    chunk = work.short_chunks[index]
    symbols = _symbols_of(work, index)
    left = chunk.best_position
    right = _next(chunk.starts, left)
    symbol = model.results[chunk.best_rule]
    prefetch_pair(model.pairs.entries, symbols[_previous(chunk.starts, left)], symbol)
    prefetch_pair(model.pairs.entries, symbol, symbols[_next(chunk.starts, right)])
    symbols[left] = symbol
    chunk.starts ^= 1 << right
    put(_queue_of(work, index), 0, right, NEVER)


@inline
def _pair_with_neighbours(model: BpeModel, work: Work, index: int) -> None:
    chunk = work.short_chunks[index]
    symbols = _symbols_of(work, index)
    queue = _queue_of(work, index)
    merged = chunk.best_position
    previous = _previous(chunk.starts, merged)
    rule_before = find_pair(model.pairs.entries, symbols[previous], symbols[merged])
    rule_after = find_pair(model.pairs.entries, symbols[merged], symbols[_next(chunk.starts, merged)])
    put(queue, 0, previous, rule_before)
    put(queue, 0, merged, rule_after)


@routine
def merge_short_chunks(model: BpeModel, work: Work, chunks: PieceList) -> None:
    """Merge the chunks that qualify. `is_merged` then tells which those were."""
    states = reserve(work, "short_chunks", chunks.count)
    unfinished = reserve(work, "unfinished_chunks", chunks.count)
    reserve(work, "short_symbols", BLOCK * chunks.count)
    reserve(work, "short_queues", BLOCK * chunks.count)
    is_allowed = model.has_short_path and not (work.tracing or work.logs_merges)
    count = 0
    for index in range(chunks.count):
        start = chunks.starts[index]
        size = chunks.ends[index] - start
        states[index].starts = 0
        if is_allowed and size <= _LONGEST and _start_chunk(model, work, index, start, size):
            states[index].starts = (1 << (size + 2)) - 1
            unfinished[count] = index
            count += 1
    while count:
        count = _choose_pairs(model, work, count)
        for turn in range(count):
            _merge_best_pair(model, work, unfinished[turn])
        for turn in range(count):
            _pair_with_neighbours(model, work, unfinished[turn])


@inline
def is_merged(work: Work, index: int) -> bool:
    """Whether `merge_short_chunks` has merged this chunk."""
    return work.short_chunks[index].starts != 0


@inline
def emit_short_chunk(work: Work, index: int) -> None:
    symbols = _symbols_of(work, index)
    ids = reserve(work, "ids", work.id_count + BLOCK)
    count = work.id_count
    starts = work.short_chunks[index].starts
    starts ^= 1 | 1 << highest_bit(starts)  # Without the two ends.
    while starts:
        ids[count] = symbols[lowest_bit(starts)]
        count += 1
        starts &= starts - 1
    work.id_count = count
