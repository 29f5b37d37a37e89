"""BPE training with incremental pair counts.

The distinct chunks lie end to end, one cell for each symbol. A cell is in two linked lists: its chunk's, and that of
the places where its pair occurs, from left to right. So a merge visits only its own places. Every pair that it creates
holds the new symbol, so a table indexed by the other symbol finds it, and nothing is hashed.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, kernel

Records = NDArray[Any]

CELL = np.dtype(
    [("weight", "i8"), ("previous", "i4"), ("next", "i4"), ("pair", "i4"), ("earlier", "i4"), ("later", "i4")],
    align=True,
)
PAIR = np.dtype([("count", "i8"), ("left", "i4"), ("right", "i4"), ("first", "i4"), ("last", "i4")], align=True)
NONE = -1
BARRED = -(1 << 62)  # A starting count from which no pair can come to lead.


@inline
def _open(pair: Any, left: int, right: int, count: int) -> None:
    pair["count"] = count
    pair["left"] = left
    pair["right"] = right
    pair["first"] = pair["last"] = NONE


@inline
def _enter(cells: Records, pairs: Records, place: int, number: int) -> None:
    cell, pair = cells[place], pairs[number]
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
def _leave(cells: Records, pairs: Records, place: int) -> Any:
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
    alphabet: int,
    cells: Records,
    pairs: Records,
) -> int:
    """Fill `cells` and `pairs`, and give the number of pairs. A symbol of -1 pairs with nothing."""
    # Places are first chained by their left symbol, in the field that `_enter` then takes over.
    chains = np.full(alphabet, NONE, np.int32)
    for chunk in range(len(ends) - 1, -1, -1):
        start, end = ends[chunk - 1] if chunk else 0, ends[chunk]
        for place in range(end - 1, start - 1, -1):
            cell = cells[place]
            cell["weight"] = weights[chunk]
            cell["previous"] = cell["next"] = NONE
            if place + 1 < end and symbols[place] >= 0 and symbols[place + 1] >= 0:
                cell["next"] = place + 1
                cells[place + 1]["previous"] = place
                cell["later"] = chains[symbols[place]]
                chains[symbols[place]] = place

    by_right = np.full(alphabet, NONE, np.int32)
    used = 0
    for left in range(alphabet):
        fresh, place = used, chains[left]
        while place != NONE:
            right, following = symbols[place + 1], cells[place]["later"]
            if by_right[right] < fresh:
                by_right[right] = used
                _open(pairs[used], left, right, 0)
                used += 1
            _enter(cells, pairs, place, by_right[right])
            place = following
    return used


@kernel
def merge_pairs(
    cells: Records,
    pairs: Records,
    used: int,
    lengths: NDArray[np.int64],
    longest: int,
    symbol: int,
    floor: int,
    leaders: NDArray[np.int64],
) -> tuple[int, int]:
    """Make the symbols from `symbol` on, and give the number of merges made and of pairs in use.

    Each merge fills a row of `leaders` with the (left, right, count) of the best pairs, the winner first. Only pairs
    that occur `floor` times or more are ranked. It returns early when too few of those are left, or `pairs` is full.
    """
    heap = [
        (-pairs[n]["count"], np.int64(pairs[n]["left"]) << 32 | pairs[n]["right"], n)
        for n in range(used)
        if pairs[n]["count"] >= floor
    ]
    heapq.heapify(heap)
    by_left, by_right = np.full(len(lengths), NONE, np.int32), np.full(len(lengths), NONE, np.int32)
    shown = leaders.shape[1]
    best = heap[:0]

    for step in range(len(leaders)):
        # Counts only fall once a pair is in the heap, so an entry is corrected when it comes to the top.
        best.clear()
        while heap and len(best) < shown:
            stored, order, number = heapq.heappop(heap)
            count = pairs[number]["count"]
            if count == -stored:
                best.append((stored, order, number))
            elif count >= floor:
                heapq.heappush(heap, (-count, order, number))
        new = symbol + step
        if not best or (floor > 1 and len(best) < shown) or used + 2 * (new + 1) > len(pairs):
            return step, used
        for rank in range(len(best)):
            pair = pairs[best[rank][2]]
            leaders[step, rank, 0] = pair["left"]
            leaders[step, rank, 1] = pair["right"]
            leaders[step, rank, 2] = pair["count"]
            if rank:
                heapq.heappush(heap, best[rank])

        winner = pairs[best[0][2]]
        lengths[new] = lengths[winner["left"]] + lengths[winner["right"]]
        room, fresh = longest - lengths[new], used
        while winner["first"] != NONE:
            place = winner["first"]
            before, second = cells[place]["previous"], cells[place]["next"]
            after = cells[second]["next"]
            _leave(cells, pairs, place)
            cells[place]["next"] = after
            if before != NONE:
                left = _leave(cells, pairs, before)["left"]
                if by_left[left] < fresh:
                    by_left[left] = used
                    _open(pairs[used], left, new, 0 if lengths[left] <= room else BARRED)
                    used += 1
                _enter(cells, pairs, before, by_left[left])
            if after != NONE:
                right = _leave(cells, pairs, second)["right"]
                if by_right[right] < fresh:
                    by_right[right] = used
                    _open(pairs[used], new, right, 0 if lengths[right] <= room else BARRED)
                    used += 1
                _enter(cells, pairs, place, by_right[right])
                cells[after]["previous"] = place
        for number in range(fresh, used):
            pair = pairs[number]
            if pair["count"] >= floor:
                heapq.heappush(heap, (-pair["count"], np.int64(pair["left"]) << 32 | pair["right"], number))
    return len(leaders), used
