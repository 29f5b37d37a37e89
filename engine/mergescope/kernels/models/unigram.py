"""Unigram: the path through a chunk whose scores have the highest sum."""

import numpy as np

from mergescope.kernels.models.output import MODEL, UNKNOWN, FallbackRule, emit, fall_back
from mergescope.kernels.runtime.intrinsics import choose, load_word, rarely, store_word
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Floats
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import Pieces, Work, note
from mergescope.kernels.tables.trie import Trie, child, longest_match
from mergescope.kernels.text import utf8

# SentencePiece takes a sum this large back to zero, so that f32 keeps its precision.
_RESET = 100_000.0


class UnigramModel(Struct):
    trie: Trie
    scores: Floats  # The last is that of an unknown character.
    single_precision: bool
    fallback: FallbackRule


@inline
def _rounded(model: UnigramModel, value: float) -> float:
    return float(np.float32(value)) if model.single_precision else value


@inline
def _try_edge(model: UnigramModel, work: Work, first: int, last: int, token: int) -> None:
    """`work.nodes` holds, for each end, the start and the token of the best edge into it."""
    total = _rounded(model, work.sums[first] + model.scores[token])
    leads = (work.nodes[2 * last] < 0) | (total > work.sums[last])
    work.sums[last] = total if leads else work.sums[last]
    store_word(work.nodes, 2 * last, choose(leads, token << 32 | first, load_word(work.nodes, 2 * last)))
    if rarely(work.explaining):
        note(work.workings, first, last, token, int(leads))


@routine
def _fill_lattice(model: UnigramModel, work: Work, start: int, size: int) -> None:
    text, edges = work.text.data, model.trie.edges
    nodes, sums = reserve(work, "nodes", 2 * size + 2), reserve(work, "sums", size + 1)
    for at in range(size + 1):
        nodes[2 * at], sums[at] = -1, 0.0
    first = frontier = 0
    while first < size:
        offset = sums[first]
        if model.single_precision and abs(offset) > _RESET:
            for at in range(first, frontier + 1):
                sums[at] = _rounded(model, sums[at] - offset)
        following = first + utf8.decode(text, start + first, start + size)[1]
        node, covered = 0, False
        for last in range(first + 1, size + 1):
            node, token = child(edges, node, text[start + last - 1])
            if not node:
                break
            if token >= 0:
                _try_edge(model, work, first, last, token)
                covered, frontier = covered or last == following, max(frontier, last)
        if not covered:
            _try_edge(model, work, first, following, len(model.scores) - 1)
        first, frontier = following, max(frontier, following)


@routine
def _best_path(model: UnigramModel, work: Work, start: int, end: int) -> None:
    size, rule, unknown = end - start, model.fallback, len(model.scores) - 1
    _fill_lattice(model, work, start, size)
    nodes, following, last = work.nodes, reserve(work, "tree", size + 1), size
    while last:
        following[nodes[2 * last]], last = last, nodes[2 * last]

    first = 0
    while first < size:
        last = following[first]
        token = nodes[2 * last + 1]
        if token in (unknown, rule.unknown):
            while rule.fuses and last < size and nodes[2 * following[last] + 1] in (unknown, rule.unknown):
                last = following[last]
            token, token_end, _ = longest_match(model.trie.edges, 0, work.text.data, start + first, start + last)
            token = token if token_end == start + last else -1
        if token < 0:
            fall_back(rule, work, start + first, start + last, False)
        else:
            emit(work, token, start + first, start + last, UNKNOWN if token == rule.unknown else MODEL)
        first = last


@struct_kernel
def best_paths(model: UnigramModel, work: Work, chunks: Pieces) -> None:
    for chunk in range(chunks.count):
        _best_path(model, work, chunks.starts[chunk], chunks.ends[chunk])
        chunks.tokens[chunk] = work.id_count
