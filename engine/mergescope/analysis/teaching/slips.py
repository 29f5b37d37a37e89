"""Mistakes in the loop that counts pairs and picks one, and a slow replay of a student's merges to test them on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.pipeline.counting import CountedChunks
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.spec import Kind
from mergescope.training import TIE_RULES, MergeTraining, Recipe
from mergescope.training.alphabet import CONTINUING_PREFIX, NO_SYMBOL

Pair = tuple[int, int]
Longs = NDArray[np.int64]

_SHIFT = 32  # A pair as one number has its left symbol above this many bits, and its right symbol below.
_UNNUMBERED = -1


class PairCounts(NamedTuple):
    """The pairs of a text at one step, in order of their symbols."""

    keys: Longs
    counts: Longs
    first_places: Longs
    places: Longs  # Every place at which a pair starts,
    numbers: Longs  # and which of `keys` that is.

    def pair(self, number: int) -> Pair:
        left, right = divmod(int(self.keys[number]), 1 << _SHIFT)
        return left, right

    def number_of(self, pair: Pair) -> int | None:
        found = np.flatnonzero(self.keys == (pair[0] << _SHIFT | pair[1]))
        return int(found[0]) if len(found) else None


class Replay:
    """A text to which merges are applied one by one. Its pairs are counted afresh each time."""

    def __init__(self, so_far: MergeTraining, chunks: CountedChunks) -> None:
        """Starts from the chunks as a run left them. The symbols are that run's ids."""
        recipe = so_far.recipe
        self.recipe = recipe
        self.texts = list(so_far.token_texts().take(slice(so_far.first_merged + so_far.steps)))
        end = b" " if recipe.end_of_word and not recipe.end_of_word.attached else b""
        ids, ends = merge_stage_alone(so_far.replayer).encode_flat([chunk + end for chunk in chunks.texts])
        is_ordinary = so_far.tokenizer.spec.vocabulary.kinds[ids] == Kind.NORMAL
        # NO_SYMBOL after each chunk keeps the chunks apart.
        self.symbols = np.insert(np.where(is_ordinary, ids, NO_SYMBOL).astype(np.int64), ends, NO_SYMBOL)
        self.weights = np.insert(np.repeat(chunks.weights, np.diff(ends, prepend=0)), ends, 0)
        self.pairs = self._counted(np.empty(0, np.int64), np.full(len(self.symbols), _UNNUMBERED))
        self.first_counts = self.pairs.counts  # Each pair's count at the step when it first existed.

    def merge(self, left: int, right: int) -> None:
        places = self.separate_places(np.flatnonzero((self.symbols[:-1] == left) & (self.symbols[1:] == right)))
        earlier = self.pairs
        numbers = np.full(len(self.symbols), _UNNUMBERED)
        numbers[earlier.places] = earlier.numbers
        numbers[places] = _UNNUMBERED
        numbers[places - 1] = _UNNUMBERED
        self.symbols[places] = len(self.texts)
        self.symbols = np.delete(self.symbols, places + 1)
        self.weights = np.delete(self.weights, places + 1)
        prefix = CONTINUING_PREFIX if self.recipe.model == "wordpiece" else b""
        self.texts.append(self.texts[left] + self.texts[right].removeprefix(prefix))

        self.pairs = self._counted(earlier.keys, np.delete(numbers, places + 1))
        first_counts = self.pairs.counts.copy()
        _, now, before = np.intersect1d(self.pairs.keys, earlier.keys, assume_unique=True, return_indices=True)
        first_counts[now] = self.first_counts[before]
        self.first_counts = first_counts

    def scores(self, counts: Longs) -> NDArray[np.float64]:
        """What the recipe ranks pairs by, given these counts of them."""
        if self.recipe.model != "wordpiece":
            return counts.astype(np.float64)
        symbol_counts = np.bincount(self.symbols + 1, self.weights)[1:]
        lefts, rights = np.divmod(self.pairs.keys, 1 << _SHIFT)
        return counts / (symbol_counts[lefts] * symbol_counts[rights])

    @staticmethod
    def separate_places(places: Longs) -> Longs:
        """Those of a pair's places that a merge from the left uses: in `a a a a`, the first and the third."""
        starts_run = np.diff(places, prepend=-2) > 1
        run_starts = np.maximum.accumulate(np.where(starts_run, places, 0))
        return places[(places - run_starts) % 2 == 0]

    def _counted(self, known_keys: Longs, known_numbers: Longs) -> PairCounts:
        """`known_numbers` says which of `known_keys` starts at each place, so that only the new pairs need sorting."""
        places = np.flatnonzero((self.symbols[:-1] != NO_SYMBOL) & (self.symbols[1:] != NO_SYMBOL))
        numbers = known_numbers[places]
        is_new = numbers == _UNNUMBERED
        new_keys = self.symbols[places[is_new]] << _SHIFT | self.symbols[places[is_new] + 1]
        still_occurs = np.bincount(numbers + 1, minlength=len(known_keys) + 1)[1:] > 0
        keys = np.union1d(known_keys[still_occurs], new_keys)
        renumbered = np.append(keys.searchsorted(known_keys), _UNNUMBERED)
        numbers = renumbered[numbers]
        numbers[is_new] = keys.searchsorted(new_keys)
        first_places = np.full(len(keys), len(self.symbols))
        np.minimum.at(first_places, numbers, places)
        counts = np.bincount(numbers, self.weights[places]).astype(np.int64)
        return PairCounts(keys, counts, first_places, places, numbers)


def _true_scores(replay: Replay) -> NDArray[np.float64]:
    return replay.scores(replay.pairs.counts)


def _without_overlaps(replay: Replay) -> NDArray[np.float64]:
    pairs = replay.pairs
    is_double = replay.symbols[pairs.places] == replay.symbols[pairs.places + 1]
    is_counted = ~is_double
    is_counted[is_double] = np.isin(pairs.places[is_double], replay.separate_places(pairs.places[is_double]))
    return replay.scores(np.bincount(pairs.numbers, replay.weights[pairs.places] * is_counted).astype(np.int64))


def _never_lowered(replay: Replay) -> NDArray[np.float64]:
    return replay.scores(replay.first_counts)


def _count_alone(replay: Replay) -> NDArray[np.float64]:
    return replay.pairs.counts.astype(np.float64)


def _parts(replay: Replay, number: int) -> tuple[bytes, bytes]:
    left, right = replay.pairs.pair(number)
    return replay.texts[left], replay.texts[right]


class TieBreaker(NamedTuple):
    winner: str  # Completes "A tie goes to ...".
    pick: Callable[[Replay, list[int]], int]


TIE_BREAKERS = {
    "smallest-ids": TieBreaker(TIE_RULES["smallest-ids"], lambda _, tied: tied[0]),
    "first-seen": TieBreaker(
        TIE_RULES["first-seen"], lambda replay, tied: min(tied, key=replay.pairs.first_places.item)
    ),
    "greatest": TieBreaker(TIE_RULES["greatest"], lambda replay, tied: max(tied, key=lambda n: _parts(replay, n))),
    "largest-ids": TieBreaker("the pair with the largest ids", lambda _, tied: tied[-1]),
    "last-seen": TieBreaker(
        "the pair whose first place comes last in the text",
        lambda replay, tied: max(tied, key=replay.pairs.first_places.item),
    ),
    "least": TieBreaker("the pair that sorts first", lambda replay, tied: min(tied, key=lambda n: _parts(replay, n))),
    "greatest-joined": TieBreaker(
        "the pair that sorts last once its two parts are joined",
        lambda replay, tied: max(tied, key=lambda n: b"".join(_parts(replay, n))),
    ),
}


class Slip(NamedTuple):
    """One way of getting the loop wrong."""

    code: str
    explanation: str
    scores: Callable[[Replay], NDArray[np.float64]]
    tie_breaker: TieBreaker | None  # With None, any of the best pairs will do.

    def picks(self, replay: Replay, pair: Pair) -> bool:
        """Whether a program with this slip could merge this pair next."""
        if not len(replay.pairs.keys):
            return False
        scores = self.scores(replay)
        tied = np.flatnonzero(scores == scores.max()).tolist()
        if self.tie_breaker is not None:
            tied = [self.tie_breaker.pick(replay, tied)]
        return replay.pairs.number_of(pair) in tied


def slips_for(recipe: Recipe) -> list[Slip]:
    """The slips that a student of this recipe might make."""
    right_breaker = TIE_BREAKERS[recipe.tie_rule]
    slips = [
        Slip(
            "tie-rule",
            f"You give a tie to {breaker.winner}. This recipe gives it to {right_breaker.winner}.",
            _true_scores,
            breaker,
        )
        for breaker in TIE_BREAKERS.values()
        if breaker is not right_breaker
    ]
    overlaps = "You do not count overlapping pairs. aaa holds a + a twice, although only one of the two can merge."
    stale = (
        "Your counts are stale. A merge takes places from the pairs on each side of it, so their counts must fall: "
        "merging b + c in abcd leaves no a + b and no c + d."
    )
    slips.append(Slip("overlaps", overlaps, _without_overlaps, right_breaker))
    slips.append(Slip("stale-counts", stale, _never_lowered, right_breaker))
    if recipe.model == "wordpiece":
        plain = "You rank pairs by their count, as BPE does. WordPiece divides it by the counts of the two parts."
        slips.append(Slip("count-for-score", plain, _count_alone, right_breaker))
    return slips


def any_tie_rule(recipe: Recipe) -> Slip:
    """What is left to say when every merge is one of the best, and no known rule gives the choice among them."""
    explanation = (
        "Each of your merges is one of the best, so only your ties go another way, by no rule that is known here. The "
        f"order of a set, a heap or a dict that you update may be deciding. {recipe.tie_sentence}"
    )
    return Slip("tie-rule", explanation, _true_scores, None)
