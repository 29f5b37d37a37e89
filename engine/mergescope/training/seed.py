"""Unigram's seed vocabulary: the frequent substrings of the chunks, and every place at which each one matches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.tables.index import Index, packed
from mergescope.kernels.training.unigram import LONGEST_CHUNK, Lattice
from mergescope.strings import Strings
from mergescope.training.alphabet import NO_SYMBOL, SpelledChunks
from mergescope.training.recipes import Pruning

Longs = NDArray[np.int64]

_LONGEST_PIECE = 16  # In characters, as in SentencePiece. It holds only where probabilities are estimated.
_LONGEST_COUNTED_PIECE = 64


class Seed(NamedTuple):
    pieces: Strings  # The alphabet, and then the longer pieces, the most frequent first.
    counts: NDArray[np.float64]  # How often each occurs in the text.
    lattice: Lattice


class _Substrings(NamedTuple):
    """The distinct substrings of one length."""

    length: int
    first_places: Longs
    counts: NDArray[np.float64]
    is_candidate: NDArray[np.bool_]
    places: NDArray[np.int32]  # Every place at which one of them starts,
    numbers: NDArray[np.int32]  # and which one it is.


def seed_of(chunks: SpelledChunks, pruning: Pruning, at_least: int, taken: Strings) -> Seed:
    """The alphabet and the most frequent substrings, less those in `taken`.

    Where probabilities are estimated, a substring must occur twice, unless that leaves fewer than `at_least` pieces.
    """
    runs = _known_runs(chunks)
    levels = _substrings(runs, pruning, least_count=2 if pruning.estimates else 1)
    if pruning.estimates and sum(int(level.is_candidate.sum()) for level in levels) < at_least:
        levels = _substrings(runs, pruning, least_count=1)

    alphabet_size = len(runs.alphabet)
    lengths = np.concatenate([np.full(len(level.counts), level.length) for level in levels])
    first_places = np.concatenate([level.first_places for level in levels])
    counts = np.concatenate([level.counts for level in levels])
    text = packed(runs.alphabet.take(runs.symbols))
    longer = slice(alphabet_size, None)
    starts = first_places[longer]
    pieces = runs.alphabet + Strings(text.data, text.starts[starts], text.ends[starts + lengths[longer] - 1])

    is_candidate = np.concatenate([level.is_candidate for level in levels])
    candidates = np.flatnonzero(is_candidate & (lengths > 1))
    candidates = candidates[Index.of(taken).find(pieces.take(candidates)) < 0]
    # Of equally frequent substrings, the one that is met first is taken first.
    ranked = candidates[np.lexsort((lengths[candidates], first_places[candidates], -counts[candidates]))]
    room = max(pruning.seed_size, at_least) - alphabet_size
    chosen = np.concatenate([np.arange(alphabet_size), ranked[: max(room, 0)]])
    piece_numbers = np.full(len(counts), -1, np.int32)
    piece_numbers[chosen] = np.arange(len(chosen))
    return Seed(packed(pieces.take(chosen)), counts[chosen], _lattice(runs, levels, piece_numbers))


def _known_runs(chunks: SpelledChunks) -> SpelledChunks:
    """The chunks, divided at each character that the alphabet lacks and wherever they are too long for the kernel."""
    is_known = chunks.symbols != NO_SYMBOL
    sizes = np.diff(chunks.ends, prepend=0)
    offsets = np.arange(len(is_known)) - np.repeat(chunks.ends - sizes, sizes)
    starts_run = offsets % LONGEST_CHUNK == 0
    starts_run[1:] |= ~is_known[:-1]
    starts = np.flatnonzero(starts_run[is_known])
    symbols = chunks.symbols[is_known]
    ends = np.append(starts, len(symbols))[1:]
    return SpelledChunks(chunks.alphabet, symbols, ends, chunks.symbol_weights()[is_known][starts])


def _substrings(runs: SpelledChunks, pruning: Pruning, least_count: int) -> list[_Substrings]:
    """Those of each length that occur often enough. Each length is found by extending the one before by a symbol."""
    alphabet_size = len(runs.alphabet)
    sizes = np.diff(runs.ends, prepend=0)
    run_sizes = np.repeat(sizes, sizes)
    places = np.arange(len(runs.symbols), dtype=np.int32)
    remaining = np.repeat(runs.ends, sizes) - places
    weights = runs.symbol_weights()
    numbers = runs.symbols
    counts = runs.symbol_counts().astype(np.float64)
    levels = [_Substrings(1, np.zeros(alphabet_size, np.int64), counts, np.ones(alphabet_size, bool), places, numbers)]

    for length in range(2, 1 + (_LONGEST_PIECE if pruning.estimates else _LONGEST_COUNTED_PIECE)):
        goes_on = (remaining[places] >= length) & (counts[numbers] >= least_count)
        places = places[goes_on]
        if not len(places):
            break
        keys = numbers[goes_on].astype(np.int64) * alphabet_size + runs.symbols[places + length - 1]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        numbers = inverse.astype(np.int32)
        counts = np.bincount(numbers, weights[places]).astype(np.float64)
        is_candidate = counts >= least_count
        if not pruning.whole_words:
            is_candidate &= np.bincount(numbers, run_sizes[places] > length) > 0
        levels.append(_Substrings(length, places[first].astype(np.int64), counts, is_candidate, places, numbers))
    return levels


def _lattice(runs: SpelledChunks, levels: list[_Substrings], piece_numbers: NDArray[np.int32]) -> Lattice:
    """`piece_numbers` has a number, or -1, for each substring of each level in turn."""
    matches = []
    edge_counts = np.zeros(len(runs.symbols), np.int64)
    level_start = 0
    for level in levels:
        pieces = piece_numbers[level_start + level.numbers]
        places = level.places[pieces >= 0]
        matches.append((level.length, places, pieces[pieces >= 0]))
        edge_counts[places] += 1
        level_start += len(level.counts)

    edge_bounds = np.append(0, np.cumsum(edge_counts))
    edge_pieces = np.empty(edge_bounds[-1], np.int32)
    edge_lengths = np.empty(edge_bounds[-1], np.int32)
    next_edges = edge_bounds[:-1].copy()
    for length, places, pieces in matches:
        edges = next_edges[places]
        edge_pieces[edges] = pieces
        edge_lengths[edges] = length
        next_edges[places] = edges + 1
    return Lattice(np.append(0, runs.ends), runs.weights, edge_bounds, edge_pieces, edge_lengths)
