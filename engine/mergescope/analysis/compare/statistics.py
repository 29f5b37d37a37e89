"""What counting a corpus gives: whole numbers that add up across shards, and the figures derived from them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.analysis.compare import metrics
from mergescope.analysis.compare.metrics import Interval, PairedSums, ratio
from mergescope.analysis.compare.word_costs import WordCosts, WordGap
from mergescope.analysis.compare.words import WordCounts
from mergescope.corpus import Malformed, Place
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer

DEFAULT_CONTEXT = 8192
SIZES = ("documents", "bytes", "characters", "words")
SIZE_COLUMNS = (
    *SIZES,
    "decomposed_characters",  # Characters as `loss` counts them.
    "unspaced_characters",  # Those of scripts that put no spaces between words.
    "segments",  # What translations have equally many of: rows or, in a whole file, lines. Not empty ones.
)
TOTAL_COLUMNS = ("tokens", "byte_fallback", "unknown", "split_characters", "round_trip_failures", "lost_characters")

_MOST_UNSPACED = 0.05  # With a larger share of such characters, what stands between spaces is no longer a word.
_PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}


class Difference(NamedTuple):
    """How many more tokens the tokenizer `name` takes than the one that it is held `against`."""

    name: str
    against: str
    tokens: int
    per_document: Interval
    relative: Interval | None  # None if `against` has no tokens.


@dataclass(frozen=True, eq=False, repr=False)
class Usage:
    """One tokenizer's counts. Only `lengths` includes the BOS and EOS that are put around a text."""

    name: str
    tokenizer: Tokenizer
    totals: NDArray[np.int64]  # The TOTAL_COLUMNS of each group.
    counts: NDArray[np.int64]  # For each id.
    lengths: Counter[int]  # How many documents have each number of tokens, as a model sees them.
    round_trip_failed_at: list[Place]  # The first such documents.

    @property
    def tokens(self) -> NDArray[np.int64]:
        """The number of tokens in each group."""
        return self.totals[:, TOTAL_COLUMNS.index("tokens")]

    def commonest(self) -> NDArray[np.int64]:
        """The ids that occur, the most frequent first."""
        return np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]

    def unused(self) -> NDArray[np.int64]:
        """The ids that never occur."""
        return np.flatnonzero(self.counts == 0)

    def cumulative_lengths(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each length that occurs, in order, and how many documents are no longer than it."""
        lengths, documents = np.array(sorted(self.lengths.items()), np.int64).T
        return lengths, np.cumsum(documents)

    def length_summary(self, context: int) -> dict[str, int]:
        """Percentiles of the documents' lengths, and how much lies past a context of this many tokens."""
        lengths, no_longer = self.cumulative_lengths()
        summary = {
            name: int(lengths[np.searchsorted(no_longer * 100, no_longer[-1] * percentile)])
            for name, percentile in _PERCENTILES.items()
        }
        documents = np.diff(no_longer, prepend=0)
        too_long = lengths > context
        summary["over_context"] = int(documents[too_long].sum())
        summary["tokens_past_context"] = int(documents[too_long] @ (lengths[too_long] - context))
        return summary


@dataclass(frozen=True, eq=False)
class Statistics:
    """Add the statistics of two shards with `+` to get exactly those of both together. They also pickle."""

    groups: tuple[str, ...]  # Just "" if the corpus is not grouped.
    sizes: NDArray[np.int64] = field(repr=False)  # The SIZE_COLUMNS of each group.
    usages: tuple[Usage, ...] = field(repr=False)
    # For each pair of tokenizers, the sum over documents of one's tokens times the other's. Intervals come from these.
    products: NDArray[np.object_] = field(repr=False)
    words: WordCounts = field(repr=False)
    malformed: Malformed = field(repr=False)
    formats: Counter[str]
    conversations: int = 0  # How many of the documents were rendered with each tokenizer's chat template.
    unused_columns: frozenset[str] = frozenset()  # The columns of those rows that no template was given.

    @property
    def names(self) -> list[str]:
        """Of the tokenizers."""
        return [usage.name for usage in self.usages]

    @property
    def size(self) -> dict[str, int]:
        """The number of documents, bytes, characters and words."""
        return {name: self._total_size[name] for name in SIZES}

    @property
    def has_words(self) -> bool:
        """False if much of the text is in a script without spaces, so that `size["words"]` means little."""
        return _has_words(self._total_size)

    def group_sizes(self) -> dict[str, dict[str, int]]:
        """The `SIZE_COLUMNS` of each group."""
        rows = zip(self.groups, self.sizes.tolist(), strict=True)
        return {group: dict(zip(SIZE_COLUMNS, row, strict=True)) for group, row in rows}

    def summary(self, context: int = DEFAULT_CONTEXT) -> list[dict[str, Any]]:
        """One record for each tokenizer, with the keys that docs/compare.md lists."""
        records = []
        for usage in self.usages:
            used = int(np.count_nonzero(usage.counts))
            records.append(
                {
                    "name": usage.name,
                    **_figures(self._total_size, usage.totals.sum(0).tolist()),
                    "vocab_size": len(usage.counts),
                    "vocab_used": used,
                    "vocab_used_share": used / len(usage.counts),
                    "entropy": metrics.entropy(usage.counts),
                    "renyi_efficiency": metrics.renyi_efficiency(usage.counts),
                    "lengths": usage.length_summary(context),
                }
            )
        return records

    def by_group(self, only: Collection[str] | None = None) -> list[dict[str, Any]]:
        """One record for each tokenizer and group, or for `only` some groups. An ungrouped corpus has none."""
        records = []
        for index, (group, size) in enumerate(self.group_sizes().items()):
            if not group or (only is not None and group not in only):
                continue
            shown_size = {name: size[name] for name in SIZES}
            for usage in self.usages:
                figures = _figures(size, usage.totals[index].tolist())
                records.append({"group": group, "name": usage.name, **shown_size, **figures})
        return records

    def difference(self, a: int = 0, b: int = 1) -> Difference:
        """How many more tokens the tokenizer at position `b` takes than the one at `a`, with confidence intervals."""
        sums = PairedSums(
            documents=self.size["documents"],
            a=int(self.usages[a].tokens.sum()),
            b=int(self.usages[b].tokens.sum()),
            aa=int(self.products[a, a]),
            ab=int(self.products[a, b]),
            bb=int(self.products[b, b]),
        )
        per_document = metrics.mean_difference(sums)
        relative = metrics.relative_difference(sums)
        return Difference(self.names[b], self.names[a], sums.b - sums.a, per_document, relative)

    def word_gaps(self, a: int = 0, b: int = 1, most: int = 20, *, in_total: bool = True) -> list[WordGap]:
        """The words on which the tokenizers at two positions differ most: over all occurrences, or else for one.

        Text in scripts without spaces is left out, and so is a word of which either tokenizer loses a part.
        """
        return self._word_costs.gaps(self.usages[a].tokenizer, self.usages[b].tokenizer, most, in_total)

    def __add__(self, other: "Statistics") -> "Statistics":
        sizes = [len(usage.counts) for usage in self.usages]
        if self.names != other.names or sizes != [len(usage.counts) for usage in other.usages]:
            raise MergescopeError("These statistics are of different tokenizers. Count every shard with the same ones.")
        groups = {name: index for index, name in enumerate(dict.fromkeys(self.groups + other.groups))}
        their_rows = [groups[name] for name in other.groups]

        def summed(mine: NDArray[np.int64], theirs: NDArray[np.int64]) -> NDArray[np.int64]:
            table = np.pad(mine, [(0, len(groups) - len(mine)), (0, 0)])
            table[their_rows] += theirs
            return table

        usages = tuple(
            replace(
                mine,
                totals=summed(mine.totals, theirs.totals),
                counts=mine.counts + theirs.counts,
                lengths=mine.lengths + theirs.lengths,
                round_trip_failed_at=(mine.round_trip_failed_at + theirs.round_trip_failed_at)[
                    : limits.MAX_LISTED_ROWS
                ],
            )
            for mine, theirs in zip(self.usages, other.usages, strict=True)
        )
        return Statistics(
            groups=tuple(groups),
            sizes=summed(self.sizes, other.sizes),
            usages=usages,
            products=self.products + other.products,
            words=self.words + other.words,
            malformed=self.malformed + other.malformed,
            formats=self.formats + other.formats,
            conversations=self.conversations + other.conversations,
            unused_columns=self.unused_columns | other.unused_columns,
        )

    @cached_property
    def _total_size(self) -> dict[str, int]:
        return dict(zip(SIZE_COLUMNS, self.sizes.sum(0).tolist(), strict=True))

    @cached_property
    def _word_costs(self) -> WordCosts:
        return WordCosts(self.words)


def _has_words(size: dict[str, int]) -> bool:
    return size["unspaced_characters"] <= _MOST_UNSPACED * size["characters"]


def _figures(size: dict[str, int], row: list[int]) -> dict[str, Any]:
    totals = dict(zip(TOTAL_COLUMNS, row, strict=True))
    tokens = totals["tokens"]
    lost = totals["lost_characters"]
    # A conversation's markup is no part of its size, and can be lost too.
    could_be_lost = max(size["decomposed_characters"], lost)
    return {
        "tokens": tokens,
        "bytes_per_token": ratio(size["bytes"], tokens),
        "characters_per_token": ratio(size["characters"], tokens),
        "tokens_per_word": ratio(tokens, size["words"]) if _has_words(size) else None,
        "lost_characters": lost,
        "lost_share": ratio(lost, could_be_lost),
        "byte_fallback": totals["byte_fallback"],
        "byte_fallback_rate": ratio(totals["byte_fallback"], tokens),
        "unknown": totals["unknown"],
        "unknown_rate": ratio(totals["unknown"], tokens),
        "split_characters": totals["split_characters"],
        "split_character_rate": ratio(totals["split_characters"], size["characters"]),
        "round_trip_failures": totals["round_trip_failures"],
    }
