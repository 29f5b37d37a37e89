"""The training loop: the most frequent pair wins, and on a tie the smaller pair of ids."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.training.bpe import CELL, PAIR, count_pairs, merge_pairs
from mergescope.limits import MAX_TOKEN_BYTES
from mergescope.progress import Progress

_ROUND = 2048  # Merges between two reports of progress, unless the vocabulary is huge.
_LONGEST = MAX_TOKEN_BYTES // 2  # GPT-2's alphabet takes two bytes to spell some bytes.


def learn_merges(
    symbols: NDArray[np.int32],
    ends: NDArray[np.int64],
    weights: NDArray[np.int64],
    lengths: NDArray[np.int64],
    wanted: int,
    shown: int = 1,
    progress: Progress | None = None,
) -> NDArray[np.int64]:
    """For each merge, the (left, right, count) of the `shown` leading pairs, the winner first, padded with zeros.

    Chunk `i` is the symbols up to `ends[i]` and occurs `weights[i]` times. `lengths` has the bytes of each starting
    symbol, and merge `r` makes symbol `len(lengths) + r`. For `a b a b` twice, the first winner is (a, b, 4).
    """
    alphabet = len(lengths)
    possible = min(wanted, len(symbols))
    cells = np.empty(len(symbols), CELL)
    pairs = np.empty(min(alphabet * alphabet, len(symbols)), PAIR)
    used = count_pairs(symbols, ends, weights, alphabet, cells, pairs)
    lengths = np.concatenate([lengths, np.zeros(possible, np.int64)])
    leaders = np.zeros((possible, shown, 3), np.int64)

    done = 0
    while done < possible:
        if len(pairs) < (needed := used + 2 * len(lengths)):
            grown = np.empty(2 * needed, PAIR)
            grown[:used] = pairs[:used]
            pairs = grown
        rows = leaders[done : done + max(_ROUND, possible // 16)]
        floor = _floor(pairs["count"][:used], 2 * len(rows) + shown)
        made, used = merge_pairs(cells, pairs, used, lengths, _LONGEST, alphabet + done, floor, rows)
        if not made:
            break
        done += made
        if progress:
            progress(done, wanted)
    return leaders[:done]


def _floor(counts: NDArray[np.int64], contenders: int) -> int:
    """The count that so many pairs reach. Most pairs are far too rare to win soon, and stay out of the heap."""
    counts = counts[counts > 1]
    return int(np.partition(counts, -contenders)[-contenders]) if len(counts) >= contenders else 1
