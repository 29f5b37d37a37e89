"""The pairs of neighbouring symbols in a text, with counts that are kept up to date as pairs merge.

The distinct chunks lie end to end, one cell for each symbol. A cell is in two linked lists: its chunk's, and that of
the places where its pair occurs, from left to right. So a merge visits only its own places. Every pair that it creates
holds the new symbol, so a table indexed by the other symbol finds it, and nothing is hashed.

For example, merging (a, b) in `c a b d` takes one place from each of (c, a), (a, b) and (b, d), and gives one to each
of the new pairs (c, ab) and (ab, d).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, kernel

Records = NDArray[Any]

NONE = -1
CELL = np.dtype(
    [
        ("weight", "i8"),  # How often its chunk occurs.
        ("previous", "i4"),  # The neighbouring cells in the chunk.
        ("next", "i4"),
        ("pair", "i4"),  # The number of the pair that starts here.
        ("earlier", "i4"),  # The neighbouring places of that pair.
        ("later", "i4"),
    ],
    align=True,
)
PAIR = np.dtype(
    [
        ("count", "i8"),
        ("left", "i4"),  # Its two symbols.
        ("right", "i4"),
        ("first", "i4"),  # Its first and last place.
        ("last", "i4"),
    ],
    align=True,
)


@inline
def _start_pair(pair: Any, left: int, right: int) -> None:
    pair["count"] = 0
    pair["left"] = left
    pair["right"] = right
    pair["first"] = NONE
    pair["last"] = NONE


@inline
def _add_place(cells: Records, pairs: Records, place: int, number: int) -> None:
    """Make `place` the last place of the pair with this number."""
    cell = cells[place]
    pair = pairs[number]
    cell["pair"] = number
    cell["earlier"] = pair["last"]
    cell["later"] = NONE
    if pair["last"] == NONE:
        pair["first"] = place
    else:
        cells[pair["last"]]["later"] = place
    pair["last"] = place
    pair["count"] += cell["weight"]


@inline
def _remove_place(cells: Records, pairs: Records, place: int) -> Any:
    """Take `place` from the pair that starts there, and return that pair."""
    cell = cells[place]
    pair = pairs[cell["pair"]]
    if cell["earlier"] == NONE:
        pair["first"] = cell["later"]
    else:
        cells[cell["earlier"]]["later"] = cell["later"]
    if cell["later"] == NONE:
        pair["last"] = cell["earlier"]
    else:
        cells[cell["later"]]["earlier"] = cell["earlier"]
    pair["count"] -= cell["weight"]
    return pair


@kernel
def count_pairs(
    symbols: NDArray[np.int32],
    ends: NDArray[np.int64],
    weights: NDArray[np.int64],
    alphabet_size: int,
    cells: Records,
    pairs: Records,
) -> int:
    """Fill `cells` and `pairs`, and return the number of pairs. A symbol of -1 pairs with nothing."""
    # First chain the places by their left symbol. The chains borrow the field `later` until `_add_place` sets it.
    chains = np.full(alphabet_size, NONE, np.int32)
    for chunk in range(len(ends) - 1, -1, -1):
        start = ends[chunk - 1] if chunk else 0
        end = ends[chunk]
        for place in range(end - 1, start - 1, -1):
            cell = cells[place]
            cell["weight"] = weights[chunk]
            cell["previous"] = NONE
            cell["next"] = NONE
            if place + 1 < end and symbols[place] >= 0 and symbols[place + 1] >= 0:
                cell["next"] = place + 1
                cells[place + 1]["previous"] = place
                cell["later"] = chains[symbols[place]]
                chains[symbols[place]] = place

    # Along one chain, the right symbol alone tells the pairs apart.
    by_right = np.full(alphabet_size, NONE, np.int32)
    pair_count = 0
    for left in range(alphabet_size):
        first_new = pair_count
        place = chains[left]
        while place != NONE:
            right = symbols[place + 1]
            following = cells[place]["later"]
            if by_right[right] < first_new:
                by_right[right] = pair_count
                _start_pair(pairs[pair_count], left, right)
                pair_count += 1
            _add_place(cells, pairs, place, by_right[right])
            place = following
    return pair_count


@inline
def merge_everywhere(
    cells: Records,
    pairs: Records,
    pair_count: int,
    winner: Any,
    symbol: int,
    by_left: NDArray[np.int32],
    by_right: NDArray[np.int32],
) -> tuple[int, int]:
    """Replace the pair `winner` with `symbol`, from the left. Returns the new number of pairs, and the symbol's uses.

    `by_left[x]` is the number of the pair (x, symbol), and `by_right[x]` that of (symbol, x). An entry that an earlier
    merge left has a lower number than any new pair, so the tables need no clearing.
    """
    first_new = pair_count
    uses = 0
    while winner["first"] != NONE:
        place = winner["first"]
        before = cells[place]["previous"]
        second = cells[place]["next"]
        after = cells[second]["next"]
        uses += cells[place]["weight"]
        _remove_place(cells, pairs, place)
        cells[place]["next"] = after
        if before != NONE:
            left = _remove_place(cells, pairs, before)["left"]
            if by_left[left] < first_new:
                by_left[left] = pair_count
                _start_pair(pairs[pair_count], left, symbol)
                pair_count += 1
            _add_place(cells, pairs, before, by_left[left])
        if after != NONE:
            right = _remove_place(cells, pairs, second)["right"]
            if by_right[right] < first_new:
                by_right[right] = pair_count
                _start_pair(pairs[pair_count], symbol, right)
                pair_count += 1
            _add_place(cells, pairs, place, by_right[right])
            cells[after]["previous"] = place
    return pair_count, uses
