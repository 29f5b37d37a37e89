"""What counting a corpus gives: whole numbers that add up across shards, and the figures derived from them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.analysis.compare.words import WordCounts
from mergescope.corpus import Malformed, Place
from mergescope.errors import MergescopeError
from mergescope.kernels.counting.tallies import FALLBACKS, LOSSY, SPLITS, TOKENS, UNKNOWNS
from mergescope.pipeline.tokenizer import Tokenizer

DEFAULT_CONTEXT = 8192
SIZES = ("documents", "bytes", "characters", "words")


class WordGap(NamedTuple):
    word: bytes
    occurrences: int
    tokens_a: int
    tokens_b: int


@dataclass(frozen=True, eq=False, repr=False)
class Usage:
    """One tokenizer's counts. None includes BOS or EOS."""

    name: str
    tokenizer: Tokenizer
    totals: NDArray[np.int64]  # For each group: tokens, fallback bytes, unknowns, split characters, lossy documents.
    counts: NDArray[np.int64]  # For each id.
    lengths: Counter[int]  # How many documents have each number of tokens.
    lossy: list[Place]  # The first documents that fail a round trip.

    def commonest(self) -> NDArray[np.int64]:
        """The ids that occur, the most frequent first."""
        return np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]

    def unused(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.counts == 0)

    def spread(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each length that a model would see, BOS and EOS included, and how many documents are no longer."""
        wrap = self.tokenizer.spec.wrap
        lengths, documents = np.array(sorted(self.lengths.items()), np.int64).T
        return lengths + len(wrap.before) + len(wrap.after), np.cumsum(documents)

    def fit(self, context: int) -> dict[str, int]:
        lengths, up_to = self.spread()
        percentiles = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}
        documents, over = np.diff(up_to, prepend=0), lengths > context
        return {
            **{name: int(lengths[np.searchsorted(up_to * 100, up_to[-1] * at)]) for name, at in percentiles.items()},
            "over_context": int(documents[over].sum()),
            "tokens_past_context": int(documents[over] @ (lengths[over] - context)),
        }


@dataclass(frozen=True, eq=False)
class Statistics:
    """Add the statistics of two shards with `+` to get exactly those of both together. They also pickle."""

    groups: tuple[str, ...]  # Just "" if the corpus is not grouped.
    sizes: NDArray[np.int64] = field(repr=False)  # The SIZES of each group.
    usages: tuple[Usage, ...] = field(repr=False)
    words: WordCounts = field(repr=False)
    malformed: Malformed = field(repr=False)
    formats: Counter[str]
    _costs: dict[int, NDArray[np.int64]] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> dict[str, int]:
        return dict(zip(SIZES, self.sizes.sum(0).tolist(), strict=True))

    def summary(self, context: int = DEFAULT_CONTEXT) -> list[dict[str, Any]]:
        """One record for each tokenizer."""
        return [
            {
                "name": usage.name,
                **_figures(self.size, usage.totals.sum(0).tolist()),
                "vocab_size": len(usage.counts),
                "vocab_used": (used := int(np.count_nonzero(usage.counts))),
                "vocab_used_share": used / len(usage.counts),
                "lengths": usage.fit(context),
            }
            for usage in self.usages
        ]

    def by_group(self) -> list[dict[str, Any]]:
        """One record for each group and tokenizer, or none if the corpus is not grouped."""
        sizes = [dict(zip(SIZES, row, strict=True)) for row in self.sizes.tolist()]
        return [
            {"group": group, "name": usage.name, **size, **_figures(size, usage.totals[index].tolist())}
            for index, (group, size) in enumerate(zip(self.groups, sizes, strict=True))
            for usage in self.usages
            if group
        ]

    def word_gaps(self, a: int = 0, b: int = 1, most: int = 20, *, in_total: bool = True) -> list[WordGap]:
        """The words on which two tokenizers differ most: over all their occurrences, or else for one occurrence."""
        costs_a, costs_b = self._word_costs(a), self._word_costs(b)
        words, counts = self.words.words, self.words.counts
        gaps = np.abs(costs_a - costs_b)
        weights = gaps * counts if in_total else gaps * (counts.max(initial=0) + 1) + counts * (gaps > 0)
        least = np.sort(weights)[-most:].min(initial=weights.max(initial=1))
        ranked = sorted(np.flatnonzero(weights >= max(least, 1)).tolist(), key=lambda i: (-weights[i], words[i]))
        return [WordGap(words[i], int(counts[i]), int(costs_a[i]), int(costs_b[i])) for i in ranked[:most]]

    def _word_costs(self, index: int) -> NDArray[np.int64]:
        """What each word adds after another word and a space, which a dummy space does not disturb."""
        if index not in self._costs:
            texts = [b"a", *(b"a " + word for word in self.words.words)]
            ends = self.usages[index].tokenizer.encode_flat(texts, False, False)[1]
            self._costs[index] = np.diff(ends) - ends[0]
        return self._costs[index]

    def __add__(self, other: "Statistics") -> "Statistics":
        if [(usage.name, len(usage.counts)) for usage in self.usages] != [
            (usage.name, len(usage.counts)) for usage in other.usages
        ]:
            raise MergescopeError("These statistics are of different tokenizers. Count every shard with the same ones.")
        groups = {name: index for index, name in enumerate(dict.fromkeys(self.groups + other.groups))}
        places = [groups[name] for name in other.groups]

        def summed(mine: NDArray[np.int64], theirs: NDArray[np.int64]) -> NDArray[np.int64]:
            table = np.pad(mine, [(0, len(groups) - len(mine)), (0, 0)])
            table[places] += theirs
            return table

        usages = tuple(
            replace(
                mine,
                totals=summed(mine.totals, theirs.totals),
                counts=mine.counts + theirs.counts,
                lengths=mine.lengths + theirs.lengths,
                lossy=(mine.lossy + theirs.lossy)[: limits.MAX_LISTED_ROWS],
            )
            for mine, theirs in zip(self.usages, other.usages, strict=True)
        )
        rest = self.words + other.words, self.malformed + other.malformed, self.formats + other.formats
        return Statistics(tuple(groups), summed(self.sizes, other.sizes), usages, *rest)


def ratio(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None


def _figures(size: dict[str, int], totals: list[int]) -> dict[str, Any]:
    tokens = totals[TOKENS]
    return {
        "tokens": tokens,
        "bytes_per_token": ratio(size["bytes"], tokens),
        "tokens_per_word": ratio(tokens, size["words"]),
        "byte_fallback": totals[FALLBACKS],
        "byte_fallback_rate": ratio(totals[FALLBACKS], tokens),
        "unknown": totals[UNKNOWNS],
        "unknown_rate": ratio(totals[UNKNOWNS], tokens),
        "split_characters": totals[SPLITS],
        "split_character_rate": ratio(totals[SPLITS], size["characters"]),
        "round_trip_failures": totals[LOSSY],
    }
