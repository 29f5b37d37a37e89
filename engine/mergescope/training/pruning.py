"""Unigram training: estimate the pieces' probabilities, remove those that cost least to lose, and repeat."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.training.unigram import Lattice, add_expected_counts, add_removal_costs, keep_edges
from mergescope.progress import Progress
from mergescope.training.recipes import Pruning
from mergescope.training.seed import Seed

Floats = NDArray[np.float64]

_ESTIMATES_PER_ROUND = 2
_LEAST_EXPECTED = 0.01  # So that every piece keeps a finite score.
_COST_DIGITS = 9  # Costs that differ only by rounding are a tie.


class PruningRound(NamedTuple):
    """One vocabulary on the way from the seed to the result, and what was then removed from it."""

    pieces: NDArray[np.int64]  # Places in the seed vocabulary.
    scores: Floats  # The log probability of each.
    costs: Floats  # By how much the loss would rise without each. Infinite for a single character, which always stays.
    loss: (
        float  # The negative log probability of the text, with each chunk cut in its best way, plus the tokens' price.
    )
    removed: NDArray[np.int64]  # Places in `pieces`, the cheapest first. Empty in the last round.


def prune(
    seed: Seed, alphabet_size: int, wanted: int, pruning: Pruning, progress: Progress | None = None
) -> list[PruningRound]:
    """Remove pieces until no more than `wanted` are left. The last round holds the result.

    Of two pieces that cost the same, the less probable goes first where probabilities are estimated. Otherwise it is
    the earlier in the seed.
    """
    pieces = np.arange(len(seed.pieces))
    counts = seed.counts
    rounds: list[PruningRound] = []
    while True:
        if pruning.estimates:
            counts = _estimated(seed.lattice, counts, pruning.token_price)
        scores = _log_shares(counts)
        is_removable = pieces >= alphabet_size
        costs = np.zeros(len(pieces))
        loss = add_removal_costs(seed.lattice, scores - pruning.token_price, is_removable, costs)
        costs = np.where(is_removable, costs.round(_COST_DIGITS), np.inf)
        order = np.lexsort((scores, costs)) if pruning.estimates else np.argsort(costs, kind="stable")
        removed = order[: _number_to_remove(costs, counts, wanted, pruning)]
        rounds.append(PruningRound(pieces, scores, costs, loss, removed))
        if not len(removed):
            return rounds

        stays = np.ones(len(pieces), bool)
        stays[removed] = False
        keep_edges(seed.lattice, np.where(stays, np.cumsum(stays) - 1, -1).astype(np.int32))
        pieces = pieces[stays]
        counts = counts[stays]
        if progress:
            to_remove = len(seed.pieces) - wanted
            progress(min(len(seed.pieces) - len(pieces), to_remove), to_remove)


def _log_shares(counts: Floats) -> Floats:
    counts = np.maximum(counts, _LEAST_EXPECTED)
    return np.log(counts / counts.sum())


def _estimated(lattice: Lattice, counts: Floats, token_price: float) -> Floats:
    """Expectation-maximization: the counts give probabilities, and those give the counts to expect."""
    for _ in range(_ESTIMATES_PER_ROUND):
        scores = _log_shares(counts) - token_price
        counts = np.zeros(len(scores))
        add_expected_counts(lattice, scores, counts)
    return counts


def _number_to_remove(costs: Floats, counts: Floats, wanted: int, pruning: Pruning) -> int:
    surplus = len(costs) - wanted
    if surplus <= 0:
        return 0
    number = max(int(len(costs) * pruning.share_removed), 1)
    if pruning.estimates:
        # Estimation leaves most of the seed all but unused, and there is no need to take many rounds over those.
        unused = int(np.count_nonzero((costs == 0) & (counts < 0.5)))
        number = min(max(number, unused), surplus)
    return min(number, int(np.isfinite(costs).sum()))
