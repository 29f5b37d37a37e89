"""How often each word of a corpus occurs, in bounded memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.kernels.counting import words as kernels
from mergescope.kernels.counting.words import COUNT, LOOKAHEAD, PLACE, QUEUE, SLOT
from mergescope.kernels.tables.index import Texts, packed
from mergescope.strings import Strings

_SMALL_SLOTS = 1 << 17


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
        both = self.words + other.words, np.concatenate([self.counts, other.counts]), min(self.longest, other.longest)
        return WordCounter(WordCounts(*both)).result()

    def bounded(self) -> Self:
        lengths = self.words.lengths
        up_to = np.cumsum(np.bincount(lengths, minlength=self.longest + 1))[: self.longest + 1]
        longest = int(np.searchsorted(up_to, limits.MAX_COUNTED_WORDS, "right")) - 1
        return type(self)(packed(self.words.take(lengths <= longest)), self.counts[lengths <= longest], longest)


class WordCounter:
    def __init__(self, known: WordCounts) -> None:
        self._table = kernels.WordTable(queue=np.empty(QUEUE * SLOT, np.int64))
        self._fill(known)

    @classmethod
    def empty(cls, longest: int) -> Self:
        return cls(WordCounts(Strings.of([]), np.empty(0, np.int64), longest))

    def count(self, texts: Texts) -> NDArray[np.int64]:
        """Add the words of some texts, and give the characters and words in each."""
        table = self._table
        table.sizes, table.text, table.done = np.zeros(2 * len(texts.starts), np.int64), 0, 0
        while table.size > table.capacity or not kernels.count_words(table, texts):
            self._fill(self.result())
        return table.sizes.reshape(-1, 2)

    def result(self) -> WordCounts:
        slots = self._table.slots.reshape(-1, SLOT)
        used = np.flatnonzero(slots[:, COUNT])
        places = slots[used, PLACE]
        words = Strings(self._table.spelled, places >> 8, (places >> 8) + (places & 255))
        return WordCounts(words, slots[used, COUNT], self._table.longest).bounded()

    def _fill(self, known: WordCounts) -> None:
        """Start again from these words, in a table with room for more."""
        table, words = self._table, known.words
        # A table that stays in the processor's cache serves most corpora. The next size is the last that one needs.
        slots = (
            _SMALL_SLOTS
            if 2 * len(words) < _SMALL_SLOTS
            else 1 << (2 * max(len(words), limits.MAX_COUNTED_WORDS)).bit_length()
        )
        table.slots, table.capacity = np.zeros(slots * SLOT, np.int64), slots * 5 // 8
        table.spelled = np.empty((table.capacity + QUEUE) * kernels.LONGEST_WORD, np.uint8)
        table.size, table.spelled_size, table.longest, table.weights = 0, 0, known.longest, known.counts
        data = np.concatenate([words.data, np.zeros(LOOKAHEAD, np.uint8)])
        kernels.add_words(table, Texts(data=data, starts=words.starts, ends=words.ends))
