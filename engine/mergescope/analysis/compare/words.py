"""How often each word of a corpus occurs, in bounded memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.kernels.counting.table import CountTable
from mergescope.kernels.counting.words import TextSize, WordTally, count_words
from mergescope.kernels.tables.index import Texts, packed
from mergescope.strings import Strings

_ROOM_PAST_THE_LIMIT = 1.2  # So that the longest words are dropped now and then, and not after every batch.


@dataclass(frozen=True, eq=False)
class WordCounts:
    """Every word of up to `longest` bytes, with its exact count.

    With too many distinct words, the longest go. Unlike dropping the rarest, that leaves the same words whatever the
    order of counting, so shards add up exactly.
    """

    words: Strings
    counts: NDArray[np.int64]
    longest: int

    def __add__(self, other: "WordCounts") -> "WordCounts":
        table = CountTable.empty()
        table.add(self.words, self.counts)
        table.add(other.words, other.counts)
        return WordCounts(*table.result(), min(self.longest, other.longest)).bounded()

    def bounded(self) -> Self:
        """Without the words that are longer than `longest`, and with that lowered until few enough are left."""
        lengths = self.words.lengths
        words_up_to_length = np.cumsum(np.bincount(lengths, minlength=self.longest + 1))[: self.longest + 1]
        longest = int(np.searchsorted(words_up_to_length, limits.MAX_COUNTED_WORDS, "right")) - 1
        kept = lengths <= longest
        return type(self)(packed(self.words.take(kept)), self.counts[kept], longest)


class WordCounter:
    """Counts the words of up to `longest` bytes."""

    def __init__(self, longest: int) -> None:
        self._tally = WordTally(table=CountTable.empty(), longest=longest)

    def count(self, texts: Texts) -> NDArray[np.void]:
        """Adds the words of some texts, and returns the `TextSize` of each."""
        sizes = np.zeros(len(texts.starts), TextSize.dtype)
        self._tally.sizes = sizes
        count_words(self._tally, texts)
        if self._tally.table.size > _ROOM_PAST_THE_LIMIT * limits.MAX_COUNTED_WORDS:
            kept = self.result()
            self._tally = WordTally(table=CountTable.empty(), longest=kept.longest)
            self._tally.table.add(kept.words, kept.counts)
        return sizes

    def result(self) -> WordCounts:
        return WordCounts(*self._tally.table.result(), self._tally.longest).bounded()
