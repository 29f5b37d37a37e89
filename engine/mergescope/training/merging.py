"""Learns merges, for BPE and WordPiece. It runs the kernel in rounds, and gives it room between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.tables.index import Index, packed
from mergescope.kernels.training import ranking
from mergescope.kernels.training.merges import LEADER, MergeSettings, merge_pairs
from mergescope.kernels.training.pairs import CELL, PAIR, Records, count_pairs
from mergescope.limits import MAX_TOKEN_BYTES
from mergescope.progress import Progress
from mergescope.strings import NO_STRINGS, Strings
from mergescope.training.alphabet import CONTINUING_PREFIX, SpelledChunks
from mergescope.training.recipes import TieRule

_ROUND = 2048  # Merges between two reports of progress, unless the vocabulary is huge.
_LONGEST = MAX_TOKEN_BYTES // 2  # GPT-2's alphabet takes two bytes to spell some bytes.
_FEWEST_CONTENDERS = 32
_NO_LIMIT = 1 << 62
_TIE_RULES = {
    "smallest-ids": ranking.SMALLEST_IDS,
    "first-seen": ranking.FIRST_SEEN,
    "greatest": ranking.GREATEST_TEXTS,
}


class MergeRules(NamedTuple):
    tie_rule: TieRule = "smallest-ids"
    least_count: int = 1  # A rarer pair is never merged.
    wordpiece: bool = False  # A pair's count is divided by its symbols' counts, and the right symbol loses its `##`.
    frequent_only: bool = False  # For WordPiece: each round considers only as many of the commonest pairs as it makes.
    taken: Strings = NO_STRINGS  # Texts that no merge may spell, besides the alphabet's.


class LearnedMerges(NamedTuple):
    texts: Strings  # The alphabet, and then what each merge made.
    leaders: Records  # For each merge, a row of LEADER: the best pairs, the winner first. A count of 0 is padding.


def learn_merges(
    chunks: SpelledChunks, wanted: int, rules: MergeRules, shown: int = 1, progress: Progress | None = None
) -> LearnedMerges:
    """Make `wanted` merges, or as many as there are, and record the `shown` best pairs before each.

    Merge `r` makes the symbol `len(alphabet) + r`. For `a b a b` twice, the first winner is (a, b) with a count of 4.
    """
    alphabet_size = len(chunks.alphabet)
    possible = min(wanted, len(chunks.symbols))
    cells = np.empty(len(chunks.symbols), CELL)
    pairs = np.empty(min(alphabet_size * alphabet_size, len(cells)), PAIR)
    pair_count = count_pairs(chunks.symbols, chunks.ends, chunks.weights, alphabet_size, cells, pairs)
    symbols = _first_symbols(chunks, possible, with_counts=rules.wordpiece)
    taken = Index.of(chunks.alphabet + rules.taken)
    leaders = np.zeros((possible, shown), LEADER)
    prefix_size = len(CONTINUING_PREFIX) if rules.wordpiece else 0
    round_size = possible // 32 + 1 if rules.frequent_only else max(_ROUND, possible // 16)

    done = 0
    highest_floor = _NO_LIMIT
    while done < possible:
        next_symbol = alphabet_size + done
        pairs = _with_room(pairs, pair_count, 2 * len(symbols.bounds))
        symbols = symbols._replace(text=_with_room(symbols.text, symbols.bounds[next_symbol], 2 * _LONGEST))
        rows = leaders[done : done + round_size]
        floor = min(_floor(pairs["count"][:pair_count], rules, len(rows), shown), highest_floor)
        is_final = rules.wordpiece or floor == rules.least_count
        settings = MergeSettings(_TIE_RULES[rules.tie_rule], prefix_size, _LONGEST, floor, is_final)
        made, pair_count = merge_pairs(cells, pairs, pair_count, symbols, next_symbol, taken, settings, rows)
        if not made and floor == rules.least_count:
            break
        # Where the commonest pairs may not merge, as when they would be too long, the next round must look lower.
        highest_floor = _NO_LIMIT if made else max(floor // 2, rules.least_count)
        done += made
        if progress:
            progress(done, wanted)

    bounds = symbols.bounds[: alphabet_size + done + 1]
    return LearnedMerges(Strings(symbols.text[: bounds[-1]].copy(), bounds[:-1], bounds[1:]), leaders[:done])


def _first_symbols(chunks: SpelledChunks, merges: int, *, with_counts: bool) -> ranking.Symbols:
    """The alphabet, with room for the symbols that so many merges make."""
    alphabet = packed(chunks.alphabet)
    counts = np.pad(chunks.symbol_counts(), (0, merges)) if with_counts else np.empty(0, np.int64)
    return ranking.Symbols(alphabet.data, np.pad(alphabet.ends, (1, merges)), counts)


def _with_room(items: Records, used: int, more: int) -> Records:
    """The array, or a larger one that starts with the same `used` items."""
    if used + more <= len(items):
        return items
    grown = np.empty(2 * (used + more), items.dtype)
    grown[:used] = items[:used]
    return grown


def _floor(counts: NDArray[np.int64], rules: MergeRules, merges: int, shown: int) -> int:
    """The count that a pair needs to be ranked in a round of so many merges.

    For BPE this only saves time, since most pairs are far too rare to win soon. By WordPiece's score any pair may win.
    """
    if rules.wordpiece and not rules.frequent_only:
        return rules.least_count
    contenders = max(merges, _FEWEST_CONTENDERS) if rules.wordpiece else 2 * merges + shown
    counts = counts[counts > rules.least_count]
    if len(counts) < contenders:
        return rules.least_count
    return int(np.partition(counts, -contenders)[-contenders])
