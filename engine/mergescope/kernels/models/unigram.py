"""Unigram: the path through a chunk whose scores have the highest sum.

Every token that occurs in the chunk is an edge from its start to its end. Going from the left, each position keeps the
best edge into it. The path is then read back from the end. With a = -1, b = -1 and ab = -1.5, `ab` stays whole.
"""

import numpy as np

from mergescope.kernels.models.output import MODEL, UNKNOWN, FallbackRule, emit, end_chunk, fall_back, log_event
from mergescope.kernels.runtime.intrinsics import choose, rarely
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Floats
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PieceList, Work, spend
from mergescope.kernels.tables.trie import ROOT, Trie, child, longest_match
from mergescope.kernels.text import utf8

RESET_SUM = 100_000  # SentencePiece takes a larger sum back to zero, so that f32 keeps its precision.

# The kinds of MergeEvent. Both fill start, end and token.
EDGE = 0
BEST_EDGE_SO_FAR = 1  # Into its end.

_EFFORT_OF_A_POSITION = 8


class UnigramModel(Struct):
    """Here a token is an id, or else one of the pieces with no id that follow the vocabulary. Marian has those."""

    trie: Trie  # The tokens that may be edges.
    vocabulary: Trie  # The tokens that have ids, whether or not they may be edges.
    id_count: int
    scores: Floats  # By token. One more follows, for a character that has no token.
    single_precision: bool
    fallback: FallbackRule


@inline
def rounded(model: UnigramModel, value: float) -> float:
    """A sum, in the precision that the runtime keeps it in."""
    return float(np.float32(value)) if model.single_precision else value


@inline
def _try_edge(model: UnigramModel, work: Work, first: int, last: int, token: int) -> None:
    """Let an edge compete for the position where it ends. On a tie, the earlier edge stays."""
    end = work.lattice[last]
    total = rounded(model, work.best_sums[first] + model.scores[token])
    best_total = work.best_sums[last]
    wins = (end.best_start < 0) | (total > best_total)
    work.second_sums[last] = max(work.second_sums[last], min(total, best_total))
    work.best_sums[last] = total if wins else best_total
    end.best_start = choose(wins, first, end.best_start)
    end.best_token = choose(wins, token, end.best_token)
    if rarely(work.logs_merges):
        log_event(work, BEST_EDGE_SO_FAR if wins else EDGE, first, last, token)


@routine
def fill_lattice(model: UnigramModel, work: Work, start: int, size: int, first_sum: float) -> None:
    """Find the best edge into each position of a chunk. `first_sum` is the sum at its start."""
    text = work.text.data
    edges = model.trie.edges
    lattice = reserve(work, "lattice", size + 1)
    sums = reserve(work, "best_sums", size + 1)
    second_sums = reserve(work, "second_sums", size + 1)
    for at in range(size + 1):
        lattice[at].best_start = -1
        sums[at] = -np.inf
        second_sums[at] = -np.inf
    sums[0] = first_sum

    first = 0
    furthest = 0  # The last position that any edge has reached.
    while first < size:
        offset = sums[first]
        if model.single_precision and abs(offset) > RESET_SUM:
            for at in range(first, furthest + 1):
                sums[at] = rounded(model, sums[at] - offset)
        next_character = first + utf8.decode(text, start + first, start + size)[1]
        character_is_token = False
        node = ROOT
        for last in range(first + 1, size + 1):
            node, token = child(edges, node, text[start + last - 1])
            if not node:
                break
            if token >= 0:
                _try_edge(model, work, first, last, token)
                character_is_token |= last == next_character
                furthest = max(furthest, last)
        if not character_is_token:
            _try_edge(model, work, first, next_character, len(model.scores) - 1)
        furthest = max(furthest, next_character)
        first = next_character
        spend(work, _EFFORT_OF_A_POSITION)


@inline
def is_unknown(model: UnigramModel, token: int) -> bool:
    """Whether an edge is a character with no token, or the unknown token's own text."""
    return token == len(model.scores) - 1 or token == model.fallback.unknown


@inline
def _emit_unknown(model: UnigramModel, work: Work, start: int, end: int) -> None:
    """Unknown text that happens to spell a token becomes that token."""
    token, token_end, _ = longest_match(model.vocabulary.edges, ROOT, work.text.data, start, end)
    if token >= 0 and token_end == end:
        emit(work, token, start, end, UNKNOWN if token == model.fallback.unknown else MODEL)
    else:
        fall_back(model.fallback, work, start, end, False)


@routine
def emit_best_path(model: UnigramModel, work: Work, start: int, size: int) -> None:
    """Append the ids of the winning path through a filled lattice."""
    lattice = work.lattice
    last = size
    while last:
        first = lattice[last].best_start
        lattice[first].next_end = last
        last = first

    first = 0
    while first < size:
        last = lattice[first].next_end
        token = lattice[last].best_token
        if is_unknown(model, token):
            while model.fallback.fuses and last < size:
                next_end = lattice[last].next_end
                if not is_unknown(model, lattice[next_end].best_token):
                    break
                last = next_end
            _emit_unknown(model, work, start + first, start + last)
        elif token < model.id_count:
            emit(work, token, start + first, start + last, MODEL)
        else:
            fall_back(model.fallback, work, start + first, start + last, False)
        first = last


@struct_kernel
def best_paths(model: UnigramModel, work: Work, chunks: PieceList) -> None:
    """Append the ids of each chunk."""
    for chunk in range(chunks.count):
        start = chunks.starts[chunk]
        size = chunks.ends[chunk] - start
        fill_lattice(model, work, start, size, 0.0)
        emit_best_path(model, work, start, size)
        end_chunk(work, chunks, chunk)
