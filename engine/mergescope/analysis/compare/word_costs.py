"""What each word of a corpus costs a tokenizer, and the words on which two tokenizers differ most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.compare.loss import count_characters, laid_out, missing_characters
from mergescope.analysis.compare.words import WordCounts
from mergescope.pipeline.tokenizer import Tokenizer

_LOST = -1  # The cost of a word of which the tokenizer loses a part.


class WordGap(NamedTuple):
    word: bytes
    occurrences: int
    tokens_a: int
    tokens_b: int


class WordCosts:
    """Encodes the words when a tokenizer is first asked about."""

    def __init__(self, counted: WordCounts) -> None:
        # In a script without spaces, what was counted as a word is a whole phrase.
        is_word = count_characters(laid_out(list(counted.words)))["unspaced"] == 0
        self._words = counted.words.take(is_word)
        self._occurrences = counted.counts[is_word]
        self._costs: dict[Tokenizer, NDArray[np.int64]] = {}

    def gaps(self, a: Tokenizer, b: Tokenizer, most: int, in_total: bool) -> list[WordGap]:
        """The largest gaps over all of a word's occurrences or, without `in_total`, for one occurrence."""
        costs_a = self._costs_with(a)
        costs_b = self._costs_with(b)
        differing = np.flatnonzero((costs_a != costs_b) & (costs_a != _LOST) & (costs_b != _LOST))
        gaps = np.abs(costs_a - costs_b)[differing]
        occurrences = self._occurrences[differing]
        # For one occurrence, the commoner of two words with the same gap comes first.
        weights = gaps * occurrences if in_total else gaps * (occurrences.max(initial=0) + 1) + occurrences
        # Ties go by spelling, so that the result does not depend on the order of counting.
        candidates = np.flatnonzero(weights >= np.sort(weights)[-most:].min(initial=weights.max(initial=0)))
        ranked = sorted((-weights[at], self._words[differing[at]], differing[at]) for at in candidates.tolist())
        return [
            WordGap(word, int(self._occurrences[index]), int(costs_a[index]), int(costs_b[index]))
            for _, word, index in ranked[:most]
        ]

    def _costs_with(self, tokenizer: Tokenizer) -> NDArray[np.int64]:
        """What each word adds after another word and a space, where a dummy space cannot change it."""
        if tokenizer not in self._costs:
            texts = [b"a", *(b"a " + word for word in self._words)]
            ids, ends = tokenizer.encode_flat(texts, False, False)
            missing_visible = missing_characters(tokenizer, laid_out(texts), ids, ends)[:, 0]
            is_lost = missing_visible[1:] > missing_visible[0]
            self._costs[tokenizer] = np.where(is_lost, _LOST, np.diff(ends) - ends[0])
        return self._costs[tokenizer]
