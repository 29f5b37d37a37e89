"""Unigram's merge stage, for when the sum of scores has to be carried through a chunk in order.

SentencePiece adds scores in f32 over the whole text. Rounding then depends on the sum so far, so the same word can be
cut in one way here and in another there. But that happens only if two of its paths are nearly tied. A part of the chunk
whose best path wins by more than rounding could ever change is cached like any other. Any other part is worked out
each time, from the true sum.

A stream uses this in f64 too, so that it can be cut inside a chunk of any length.
"""

from mergescope.kernels.models.joins import Joins, cut_into_parts
from mergescope.kernels.models.output import ADDED_TOKEN, emit
from mergescope.kernels.models.unigram import UnigramModel, emit_best_path, fill_lattice, is_unknown, rounded
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.runtime.work import CONTINUES_CHUNK, TEXT, PieceList, Work, spend
from mergescope.kernels.tables.cache import Cache, copy_hits, prepare_batch, recall, remember_last
from mergescope.kernels.tables.cache_keys import BATCH
from mergescope.kernels.tables.index import Index

ROUNDING_ERROR = 2.0**-8  # The most that one addition is off by, while sums stay below `RunningMerger.largest_sum`.


class RunningMerger(Struct):
    model: UnigramModel
    joins: Joins
    cache: Cache
    tokens: Index  # Empty, since Unigram looks up no whole chunks.
    largest_score: int  # In magnitude, rounded up.
    largest_sum: int  # Up to this magnitude ROUNDING_ERROR holds, and no sum is reset.


@inline
def _wins_whatever_the_rounding(model: UnigramModel, work: Work, size: int) -> bool:
    """Whether the best path in the lattice is the best from any starting sum, and has no unknown text."""
    end = size
    while end:
        # A path to here has at most `end` additions. Two paths are compared, both in this run and in a later one.
        needed_lead = 4 * end * ROUNDING_ERROR
        lead = work.best_sums[end] - work.second_sums[end]
        token = work.lattice[end].best_token
        if not lead > needed_lead or token >= model.id_count or is_unknown(model, token):
            return False
        end = work.lattice[end].best_start
    return True


@inline
def _recall_part(cache: Cache, work: Work, index: int, start: int, end: int) -> bool:
    """`recall`, which first tries the entry that was fetched for this part of the batch."""
    if copy_hits(cache, work, work.parts, index, index + 1) > index:
        return True
    return recall(cache, work, work.parts.cache_keys[index], start, end)


@inline
def _merge_part(merger: RunningMerger, work: Work, first: int, index: int, total: float) -> float:
    """Append the ids of one part, in the batch of `work.parts` that starts at `first`. Returns the sum after it."""
    model = merger.model
    cache = merger.cache
    start = work.parts.starts[first + index]
    end = work.parts.ends[first + index]
    size = end - start
    first_id = work.id_count
    uses_cache = abs(total) + float(size) * merger.largest_score < merger.largest_sum
    if uses_cache and _recall_part(cache, work, index, start, end):
        for place in range(first_id, work.id_count):
            total = rounded(model, total + model.scores[work.ids[place]])
        return total
    fill_lattice(model, work, start, size, total)
    emit_best_path(model, work, start, size)
    if uses_cache and _wins_whatever_the_rounding(model, work, size):
        remember_last(cache, work, work.parts.cache_keys[index], start, end, first_id)
    return work.best_sums[size]


@routine
def _merge_chunk(merger: RunningMerger, work: Work, start: int, end: int, total: float) -> float:
    """Append the ids of one chunk, and return the sum after it."""
    parts = work.parts
    while start < end:
        parts.count = 0
        start = cut_into_parts(merger.joins, work.text.data, start, end, parts)
        for first in range(0, parts.count, BATCH):
            count = min(BATCH, parts.count - first)
            prepare_batch(merger.cache, work, parts, first, count, 0, merger.tokens)
            for index in range(count):
                total = _merge_part(merger, work, first, index, total)
        spend(work, 4 * parts.count)
    return total


@struct_kernel
def merge_with_running_sum(merger: RunningMerger, work: Work, chunks: PieceList) -> None:
    """Append the ids of these chunks, and leave the last one's sum in `work.carried_sum`."""
    for chunk in range(chunks.count):
        start = chunks.starts[chunk]
        end = chunks.ends[chunk]
        if chunks.tokens[chunk] != TEXT:
            emit(work, chunks.tokens[chunk], start, end, ADDED_TOKEN)
            continue
        goes_on = start == 0 and work.continuation == CONTINUES_CHUNK
        work.carried_sum[0] = _merge_chunk(merger, work, start, end, work.carried_sum[0] if goes_on else 0.0)
