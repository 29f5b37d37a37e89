"""A binary heap of pairs, the best on top: by score, and then by the tie rule.

An entry may rank its pair too high, since most changes only lower a pair. The trainer corrects it when it comes to
the top. `heapq` will not do here: a tie may need two texts compared, and WordPiece raises entries in place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.training.pairs import NONE, Records

# The tie rules.
SMALLEST_IDS = 0
FIRST_SEEN = 1
GREATEST_TEXTS = 2

ENTRY = np.dtype(
    [
        ("score", "f8"),
        ("order", "i8"),  # Of equal scores, the lower order wins.
        ("pair", "i4"),
    ],
    align=True,
)


class Symbols(NamedTuple):
    """The symbols so far, with room for more."""

    text: NDArray[np.uint8]
    bounds: NDArray[np.int64]  # Symbol `i` is `text[bounds[i]:bounds[i + 1]]`.
    counts: NDArray[
        np.int64
    ]  # How often each stands in the text. Empty unless the score needs it, as WordPiece's does.


class Ranking(NamedTuple):
    entries: Records
    size: NDArray[np.int64]  # One number: the entries in use.
    slots: NDArray[np.int32]  # Where each pair's entry is, or NONE.
    pairs: Records
    symbols: Symbols
    tie_rule: int


@inline
def score_of(ranking: Ranking, pair: Any) -> float:
    """BPE's score is the pair's count. WordPiece divides that by the counts of its two symbols."""
    counts = ranking.symbols.counts
    if len(counts) == 0:
        return float(pair["count"])
    return pair["count"] / (float(counts[pair["left"]]) * float(counts[pair["right"]]))


@inline
def order_of(ranking: Ranking, pair: Any) -> int:
    """The tie rule as a number. Texts do not fit in one, so under that rule all pairs have the same."""
    if ranking.tie_rule == SMALLEST_IDS:
        return np.int64(pair["left"]) << 32 | pair["right"]
    if ranking.tie_rule == FIRST_SEEN:
        return pair["first"]
    return 0


@routine
def _compare_texts(symbols: Symbols, one: int, other: int) -> int:
    """Above zero if the first symbol's bytes sort after the second's, below zero if before."""
    one_start = symbols.bounds[one]
    other_start = symbols.bounds[other]
    one_size = symbols.bounds[one + 1] - one_start
    other_size = symbols.bounds[other + 1] - other_start
    for offset in range(min(one_size, other_size)):
        difference = np.int64(symbols.text[one_start + offset]) - np.int64(symbols.text[other_start + offset])
        if difference:
            return int(difference)
    return one_size - other_size


@inline
def _beats(ranking: Ranking, one: Any, other: Any) -> bool:
    if one["score"] != other["score"]:
        return one["score"] > other["score"]
    if one["order"] != other["order"]:
        return one["order"] < other["order"]
    one_pair = ranking.pairs[one["pair"]]
    other_pair = ranking.pairs[other["pair"]]
    if one_pair["left"] != other_pair["left"]:
        return _compare_texts(ranking.symbols, one_pair["left"], other_pair["left"]) > 0
    return _compare_texts(ranking.symbols, one_pair["right"], other_pair["right"]) > 0


@inline
def _copy_entry(ranking: Ranking, source: int, target: int) -> None:
    ranking.entries[target] = ranking.entries[source]
    ranking.slots[ranking.entries[target]["pair"]] = target


@routine
def enter(ranking: Ranking, number: int) -> None:
    """Add the pair with this number. If it is there already, raise it to where it now belongs."""
    entries = ranking.entries
    spare = len(entries) - 1
    entry = entries[spare]
    entry["score"] = score_of(ranking, ranking.pairs[number])
    entry["order"] = order_of(ranking, ranking.pairs[number])
    entry["pair"] = number
    slot = ranking.slots[number]
    if slot == NONE:
        slot = ranking.size[0]
        ranking.size[0] += 1
    elif not _beats(ranking, entry, entries[slot]):
        return
    while slot > 0 and _beats(ranking, entry, entries[(slot - 1) // 2]):
        _copy_entry(ranking, (slot - 1) // 2, slot)
        slot = (slot - 1) // 2
    _copy_entry(ranking, spare, slot)


@routine
def remove_top(ranking: Ranking) -> None:
    entries = ranking.entries
    ranking.slots[entries[0]["pair"]] = NONE
    ranking.size[0] -= 1
    last = ranking.size[0]
    if last == 0:
        return
    # The last entry sinks from the top to its place.
    slot = 0
    while 2 * slot + 1 < last:
        child = 2 * slot + 1
        if child + 1 < last and _beats(ranking, entries[child + 1], entries[child]):
            child += 1
        if not _beats(ranking, entries[child], entries[last]):
            break
        _copy_entry(ranking, child, slot)
        slot = child
    _copy_entry(ranking, last, slot)
