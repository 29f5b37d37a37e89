"""What Unigram training asks of each chunk: how often each piece is expected, and what it costs to lose one.

A lattice lists every piece that matches at every place of the distinct chunks. With the pieces h, u, g, hu and ug,
the chunk `hug` has the edges h and hu at place 0, u and ug at place 1, and g at place 2. Each way of cutting the chunk
is a path from its start to its end, whose score is the sum of its pieces' log probabilities. Every single symbol is a
piece, so there is always a path.

The kernels fill arrays that they are given. To return one, Numba calls Python, and would turn Ctrl-C into an error.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import kernel, routine
from mergescope.kernels.runtime.spans import Floats, Longs

LONGEST_CHUNK = 256  # In symbols. The caller divides longer chunks, since removal costs take quadratic time in each.
_NO_PIECE = -1


class Lattice(NamedTuple):
    chunk_bounds: NDArray[np.int64]  # Chunk `i` has the places from `chunk_bounds[i]` up to `chunk_bounds[i + 1]`.
    weights: NDArray[np.int64]  # How often each chunk occurs.
    edge_bounds: NDArray[np.int64]  # Likewise, the edges that start at each place.
    edge_pieces: NDArray[np.int32]
    edge_lengths: NDArray[np.int32]  # In symbols.


@routine
def _best_paths(lattice: Lattice, scores: Floats, chunk: int, without: int, best: Floats, last_edges: Longs) -> float:
    """The score of the chunk's best path that does not use the piece `without`. This is the Viterbi algorithm.

    `best[i]` becomes the best score of a path over the first `i` symbols, and `last_edges[i]` that path's last edge.
    """
    start = lattice.chunk_bounds[chunk]
    size = lattice.chunk_bounds[chunk + 1] - start
    best[0] = 0.0
    for place in range(size):
        best[place + 1] = -np.inf
    for place in range(size):
        for edge in range(lattice.edge_bounds[start + place], lattice.edge_bounds[start + place + 1]):
            piece = lattice.edge_pieces[edge]
            end = place + lattice.edge_lengths[edge]
            score = best[place] + scores[piece]
            if score > best[end] and piece != without:
                best[end] = score
                last_edges[end] = edge
    return float(best[size])


@kernel
def add_expected_counts(lattice: Lattice, scores: Floats, counts: Floats) -> None:
    """Add how often each piece occurs, when each path through a chunk counts in proportion to its probability.

    This is the forward-backward algorithm. A long chunk's probability is too small for a float, so the probability of
    the paths up to a place is kept as a multiple of that of the best one.
    """
    best = np.empty(LONGEST_CHUNK + 1)
    last_edges = np.empty(LONGEST_CHUNK + 1, np.int64)
    before = np.empty(LONGEST_CHUNK + 1)  # All the paths from the chunk's start to each place.
    after = np.empty(LONGEST_CHUNK + 1)  # All the paths from each place to the chunk's end.
    factors = np.empty(LONGEST_CHUNK * LONGEST_CHUNK)  # What each of the chunk's edges multiplies a path by.
    for chunk in range(len(lattice.weights)):
        start = lattice.chunk_bounds[chunk]
        size = lattice.chunk_bounds[chunk + 1] - start
        first_edge = lattice.edge_bounds[start]
        _best_paths(lattice, scores, chunk, _NO_PIECE, best, last_edges)

        before[0] = 1.0
        for place in range(size):
            before[place + 1] = 0.0
        for place in range(size):
            for edge in range(lattice.edge_bounds[start + place], lattice.edge_bounds[start + place + 1]):
                end = place + lattice.edge_lengths[edge]
                factor = np.exp(best[place] + scores[lattice.edge_pieces[edge]] - best[end])
                factors[edge - first_edge] = factor
                before[end] += before[place] * factor

        share = lattice.weights[chunk] / before[size]
        after[size] = 1.0
        for place in range(size - 1, -1, -1):
            after[place] = 0.0
            for edge in range(lattice.edge_bounds[start + place], lattice.edge_bounds[start + place + 1]):
                onward = factors[edge - first_edge] * after[place + lattice.edge_lengths[edge]]
                after[place] += onward
                counts[lattice.edge_pieces[edge]] += share * before[place] * onward


@kernel
def add_removal_costs(lattice: Lattice, scores: Floats, is_removable: NDArray[np.bool_], costs: Floats) -> float:
    """Add by how much the loss would rise without each piece, the other scores staying as they are. Returns the loss.

    The loss is the negative score of every chunk's best path, summed over the text. Only a piece on that path can
    change it, so each chunk is solved once more for each of those.
    """
    loss = 0.0
    best = np.empty(LONGEST_CHUNK + 1)
    last_edges = np.empty(LONGEST_CHUNK + 1, np.int64)
    other_edges = np.empty(LONGEST_CHUNK + 1, np.int64)
    last_chunk_of = np.full(len(scores), -1, np.int64)  # A piece that a chunk uses twice is removed only once.
    for chunk in range(len(lattice.weights)):
        weight = lattice.weights[chunk]
        score = _best_paths(lattice, scores, chunk, _NO_PIECE, best, last_edges)
        loss -= weight * score
        place = lattice.chunk_bounds[chunk + 1] - lattice.chunk_bounds[chunk]
        while place > 0:
            edge = last_edges[place]
            piece = lattice.edge_pieces[edge]
            if is_removable[piece] and last_chunk_of[piece] != chunk:
                last_chunk_of[piece] = chunk
                costs[piece] += weight * (score - _best_paths(lattice, scores, chunk, piece, best, other_edges))
            place -= lattice.edge_lengths[edge]
    return loss


@kernel
def keep_edges(lattice: Lattice, new_numbers: NDArray[np.int32]) -> None:
    """Renumber the pieces in place, and drop the edges of those whose new number is -1."""
    kept = 0
    edge = 0
    for place in range(len(lattice.edge_bounds) - 1):
        while edge < lattice.edge_bounds[place + 1]:
            number = new_numbers[lattice.edge_pieces[edge]]
            if number != _NO_PIECE:
                lattice.edge_pieces[kept] = number
                lattice.edge_lengths[kept] = lattice.edge_lengths[edge]
                kept += 1
            edge += 1
        lattice.edge_bounds[place + 1] = kept
