"""The training loop of BPE and WordPiece: find the best pair, merge it, and rank the pairs that this changed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, kernel, routine
from mergescope.kernels.runtime.spans import span_of
from mergescope.kernels.runtime.structs import handle_signals
from mergescope.kernels.tables.index import Index, look_up
from mergescope.kernels.training.pairs import NONE, Records, merge_everywhere
from mergescope.kernels.training.ranking import ENTRY, Ranking, Symbols, enter, order_of, remove_top, score_of

# A pair that was among the best before some merge. The counts of its two symbols are 0 unless they decide its score.
LEADER = np.dtype([("left", "i8"), ("right", "i8"), ("count", "i8"), ("left_count", "i8"), ("right_count", "i8")])
_MANY_CELLS = 1 << 22  # With more, a round takes so long that Ctrl-C must be looked for after each merge.


class MergeSettings(NamedTuple):
    tie_rule: int
    prefix_size: int  # The bytes that a right symbol loses in a merge: 2 for WordPiece's `##`.
    longest: int  # No symbol gets more bytes than this.
    floor: int  # Pairs with a lower count are not ranked.
    floor_is_final: bool  # No pair below the floor will ever be wanted, not even as a runner-up.


class _PairsBySymbol(NamedTuple):
    """For each symbol, a list of the ranked pairs that hold it. Link `2n` is pair n's left, `2n + 1` its right."""

    first_link: NDArray[np.int32]
    next_link: NDArray[np.int32]


@inline
def _write_text(symbols: Symbols, pair: Any, symbol: int, settings: MergeSettings) -> bool:
    """Give `symbol` the text of the merged pair. Returns False if that is too long."""
    left = symbols.text[symbols.bounds[pair["left"]] : symbols.bounds[pair["left"] + 1]]
    right = symbols.text[symbols.bounds[pair["right"]] + settings.prefix_size : symbols.bounds[pair["right"] + 1]]
    if len(left) + len(right) > settings.longest:
        return False
    start = symbols.bounds[symbol]
    for offset in range(len(left)):
        symbols.text[start + offset] = left[offset]
    for offset in range(len(right)):
        symbols.text[start + len(left) + offset] = right[offset]
    symbols.bounds[symbol + 1] = start + len(left) + len(right)
    return True


@routine
def _take_best(ranking: Ranking, symbol: int, taken: Index, settings: MergeSettings) -> int:
    """Take the best pair that may become `symbol` out of the ranking. Returns its number, or NONE."""
    symbols = ranking.symbols
    while ranking.size[0]:
        top = ranking.entries[0]
        number = top["pair"]
        pair = ranking.pairs[number]
        is_current = top["score"] == score_of(ranking, pair) and top["order"] == order_of(ranking, pair)
        remove_top(ranking)
        if pair["count"] < settings.floor:
            continue
        if not is_current:
            enter(ranking, number)
        elif not _write_text(symbols, pair, symbol, settings):
            continue
        elif look_up(taken, span_of(symbols.text), symbols.bounds[symbol], symbols.bounds[symbol + 1]) == NONE:
            return number
    return NONE


@routine
def _rank_pairs(ranking: Ranking, by_symbol: _PairsBySymbol, first: int, end: int, floor: int) -> None:
    """Rank those of the pairs from `first` to `end` that reach the floor."""
    for number in range(first, end):
        pair = ranking.pairs[number]
        if pair["count"] < floor:
            continue
        enter(ranking, number)
        if len(by_symbol.first_link):
            for link, symbol in ((2 * number, pair["left"]), (2 * number + 1, pair["right"])):
                by_symbol.next_link[link] = by_symbol.first_link[symbol]
                by_symbol.first_link[symbol] = link


@routine
def _raise_pairs_of(ranking: Ranking, by_symbol: _PairsBySymbol, symbol: int, floor: int) -> None:
    """A symbol has become rarer, so WordPiece's score has risen for every pair that holds it."""
    link = by_symbol.first_link[symbol]
    by_symbol.first_link[symbol] = NONE
    while link != NONE:
        following = by_symbol.next_link[link]
        # The list is built anew, without the pairs that have dropped out.
        if ranking.pairs[link // 2]["count"] >= floor:
            enter(ranking, link // 2)
            by_symbol.next_link[link] = by_symbol.first_link[symbol]
            by_symbol.first_link[symbol] = link
        link = following


@inline
def _record(leader: Any, pair: Any, symbols: Symbols) -> None:
    leader["left"] = pair["left"]
    leader["right"] = pair["right"]
    leader["count"] = pair["count"]
    if len(symbols.counts):
        leader["left_count"] = symbols.counts[pair["left"]]
        leader["right_count"] = symbols.counts[pair["right"]]


@kernel
def merge_pairs(
    cells: Records,
    pairs: Records,
    pair_count: int,
    symbols: Symbols,
    first_symbol: int,
    taken: Index,
    settings: MergeSettings,
    leaders: Records,
) -> tuple[int, int]:
    """Make the symbols from `first_symbol` on. Returns the number of merges made, and the new number of pairs.

    Each merge fills a row of `leaders`, the winner first. A pair that would spell one of `taken` is passed over. The
    call returns early when too few pairs reach the floor, or when `pairs` or the symbols' text may be full.
    """
    symbol_room = len(symbols.bounds)
    is_wordpiece = len(symbols.counts) > 0
    entries = np.empty(len(pairs) + 1, ENTRY)
    slots = np.full(len(pairs), NONE, np.int32)
    ranking = Ranking(entries, np.zeros(1, np.int64), slots, pairs, symbols, settings.tie_rule)
    by_symbol = _PairsBySymbol(
        np.full(symbol_room if is_wordpiece else 0, NONE, np.int32),
        np.empty(2 * len(pairs) if is_wordpiece else 0, np.int32),
    )
    by_left = np.full(symbol_room, NONE, np.int32)
    by_right = np.full(symbol_room, NONE, np.int32)
    best = np.empty(leaders.shape[1], np.int64)
    _rank_pairs(ranking, by_symbol, 0, pair_count, settings.floor)

    for step in range(len(leaders)):
        symbol = first_symbol + step
        if len(cells) > _MANY_CELLS:
            handle_signals(taken)
        if pair_count + 2 * (symbol + 1) > len(pairs) or symbols.bounds[symbol] + settings.longest > len(symbols.text):
            return step, pair_count

        # Find the leaders, and put all but the winner back.
        found = 0
        while found < len(best):
            best[found] = _take_best(ranking, symbol, taken, settings)
            if best[found] == NONE:
                break
            found += 1
        if found == 0 or (found < len(best) and not settings.floor_is_final):
            return step, pair_count
        for rank in range(found):
            _record(leaders[step, rank], pairs[best[rank]], symbols)
            if rank > 0:
                enter(ranking, best[rank])

        # Merge the winner.
        winner = pairs[best[0]]
        first_new = pair_count
        _write_text(symbols, winner, symbol, settings)
        pair_count, uses = merge_everywhere(cells, pairs, pair_count, winner, symbol, by_left, by_right)
        if is_wordpiece:
            symbols.counts[symbol] = uses
            symbols.counts[winner["left"]] -= uses
            symbols.counts[winner["right"]] -= uses
            _raise_pairs_of(ranking, by_symbol, winner["left"], settings.floor)
            _raise_pairs_of(ranking, by_symbol, winner["right"], settings.floor)
        _rank_pairs(ranking, by_symbol, first_new, pair_count, settings.floor)
    return len(leaders), pair_count
