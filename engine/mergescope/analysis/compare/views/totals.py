"""A corpus's totals: a row for each measure, and a column for each tokenizer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mergescope.analysis.compare.loss import is_lossy
from mergescope.analysis.compare.metrics import FEWEST_FOR_AN_INTERVAL, RENYI_ALPHA
from mergescope.analysis.compare.prices import cost
from mergescope.analysis.compare.statistics import Statistics
from mergescope.analysis.compare.views.wording import (
    Figures,
    cheapest,
    loss_note,
    marked,
    money,
    number,
    percent,
    sentences,
)
from mergescope.corpus import FORMATS
from mergescope.display import counted
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Axis, Bars, BarSeries, Cell, Curve, HeatMap, Plot
from mergescope.report.prose import listed, quoted

_MOST_POINTS = 300


class Measure(NamedTuple):
    label: str
    meaning: str
    cells: list[str]  # One for each tokenizer.


def corpus_sentence(statistics: Statistics) -> str:
    """Such as "2 documents, 9 words and 40 bytes, from 1 CSV file"."""
    size = statistics.size
    rows = "conversation" if statistics.conversations == size["documents"] else "document"
    units = "word" if statistics.has_words else "character"
    sizes = [counted(size["documents"], rows), counted(size[f"{units}s"], units), counted(size["bytes"], "byte")]
    files = [counted(count, f"{FORMATS[kind]} file") for kind, count in statistics.formats.items()]
    return f"{listed(sizes)}, from {listed(files)}" if files else listed(sizes)


def counting_notes(statistics: Statistics) -> list[str]:
    """What the totals include, and why a figure is missing."""
    notes = []
    documents = statistics.size["documents"]
    if statistics.conversations < documents:
        notes.append("Totals leave out BOS and EOS. The lengths of documents include them.")
    if statistics.conversations:
        notes.append(
            "Conversations are counted as each tokenizer's own chat template writes them, with all their markup. "
            "Their bytes and words are those of the messages."
        )
    if statistics.unused_columns:
        unused = listed(map(quoted, sorted(statistics.unused_columns)), 10)
        notes.append(f"These columns are no part of a conversation, and were not counted: {unused}.")
    if not statistics.has_words:
        notes.append("There is no figure per word, since this text is partly in a script without spaces.")
    if len(statistics.usages) > 1 and documents < FEWEST_FOR_AN_INTERVAL:
        notes.append(f"A confidence interval needs {FEWEST_FOR_AN_INTERVAL} documents. Text can be read by lines.")
    return notes


def measures(statistics: Statistics, context: int, prices: Mapping[str, float]) -> Iterator[Measure]:
    """The rows of the table of totals."""
    summary = statistics.summary(context)

    def flattered(key: str, style: str) -> list[str]:
        """Figures that look better when text is lost."""
        return [marked(number(record[key], style), record["lost_share"]) for record in summary]

    def shares(key: str) -> list[str]:
        return [percent(record[key]) for record in summary]

    def lengths(key: str) -> list[str]:
        return [marked(number(record["lengths"][key]), record["lost_share"]) for record in summary]

    yield Measure("Tokens", "How many tokens the whole corpus takes.", flattered("tokens", ","))
    yield from _differences(statistics, summary)
    if prices:
        costs = [_cost_cell(record, prices) for record in summary]
        yield Measure("Cost", "The tokens at the price that you gave, in its currency.", costs)
    yield Measure(
        "Text lost",
        "The share of characters that become unknown tokens, or that the tokenizer deletes.",
        shares("lost_share"),
    )
    yield Measure(
        "Bytes per token",
        "How much UTF-8 a token holds, which flatters scripts whose letters take several bytes.",
        flattered("bytes_per_token", ".2f"),
    )
    yield Measure(
        "Characters per token",
        "How many characters a token holds, whatever their size in bytes.",
        flattered("characters_per_token", ".2f"),
    )
    if statistics.has_words:
        yield Measure(
            "Tokens per word",
            "How many tokens a word takes, where a word is what stands between spaces.",
            flattered("tokens_per_word", ".2f"),
        )
    yield Measure(
        "Entropy, in bits",
        "How much information a token carries on average, going by the tokens' frequencies alone.",
        flattered("entropy", ".2f"),
    )
    yield Measure(
        "Rényi efficiency",
        f"How evenly the vocabulary is used, from 0 to 1, with very common tokens weighing most (α = {RENYI_ALPHA}).",
        flattered("renyi_efficiency", ".3f"),
    )
    yield Measure(
        "Byte fallback, of tokens",
        "The share of tokens that are single bytes standing in for a character that has no token.",
        shares("byte_fallback_rate"),
    )
    yield Measure("Unknown, of tokens", "The share of tokens that are the unknown token.", shares("unknown_rate"))
    yield Measure(
        "Split, of characters",
        "The share of characters whose bytes lie in several tokens.",
        shares("split_character_rate"),
    )
    yield Measure("Vocabulary used", "The share of the vocabulary that occurs at all.", shares("vocab_used_share"))
    yield Measure(
        "Round-trip failures",
        "Documents whose tokens decode to other bytes, for which a change of case is enough.",
        [number(record["round_trip_failures"]) for record in summary],
    )
    yield Measure("Median document", "Half of the documents have no more tokens than this.", lengths("median"))
    yield Measure("99th percentile", "99 in 100 documents have no more tokens than this.", lengths("p99"))
    yield Measure("Longest document", "The tokens of the longest document.", lengths("max"))
    yield Measure(
        f"Documents over {context:,} tokens", "Documents that do not fit in the context.", lengths("over_context")
    )


def _differences(statistics: Statistics, summary: Sequence[Figures]) -> Iterator[Measure]:
    fewest = cheapest(summary)
    estimates = []
    intervals = []
    for position, record in enumerate(summary):
        relative = None
        if fewest is not None and record is not fewest and not is_lossy(record["lost_share"]):
            relative = statistics.difference(summary.index(fewest), position).relative
        estimates.append(f"{relative.estimate:+.1%}" if relative else "–")
        has_ends = relative is not None and relative.low is not None
        intervals.append(f"{relative.low:+.1%} to {relative.high:+.1%}" if relative and has_ends else "–")
    yield Measure(
        "Against the fewest",
        "How many more tokens it takes than the tokenizer that takes the fewest and keeps the text.",
        estimates,
    )
    if set(intervals) != {"–"}:
        meaning = "Where that difference would lie on more documents of this kind; if 0 is inside, it may be chance."
        yield Measure("Its 95% interval", meaning, intervals)


def _cost_cell(record: Figures, prices: Mapping[str, float]) -> str:
    if record["name"] not in prices:
        return "–"
    return marked(money(cost(record["tokens"], prices[record["name"]])), record["lost_share"])


def totals_figure(statistics: Statistics, context: int, prices: Mapping[str, float]) -> HeatMap:
    """The table of totals, without shades. Each cell's note is its measure's meaning."""
    rows = list(measures(statistics, context, prices))
    cells = [[Cell(text, note=measure.meaning) for text in measure.cells] for measure in rows]
    lost_shares = [record["lost_share"] for record in statistics.summary()]
    caption = sentences(*counting_notes(statistics), loss_note(lost_shares))
    labels = [measure.label for measure in rows]
    return HeatMap(f"On {corpus_sentence(statistics)}", labels, statistics.names, cells, caption=caption)


def meaning_blocks(statistics: Statistics, context: int, prices: Mapping[str, float]) -> Iterator[Block]:
    yield Heading("What the figures mean")
    yield Table([(measure.label, measure.meaning) for measure in measures(statistics, context, prices)])


def marked_names(statistics: Statistics) -> list[str]:
    """The tokenizers' names for a legend, with a † before those that lose text."""
    return [marked(record["name"], record["lost_share"]) for record in statistics.summary()]


def tokens_figure(statistics: Statistics) -> Bars:
    summary = statistics.summary()
    lost_shares = [record["lost_share"] for record in summary]
    flagged = [position for position, share in enumerate(lost_shares) if is_lossy(share)]
    series = BarSeries("Tokens", [record["tokens"] for record in summary], flagged=flagged)
    return Bars("Tokens: fewer is cheaper", statistics.names, [series], loss_note(lost_shares), colour_by_label=True)


def lengths_figure(statistics: Statistics, context: int) -> Plot:
    curves = []
    for name, usage in zip(marked_names(statistics), statistics.usages, strict=True):
        lengths, no_longer = usage.cumulative_lengths()
        # The points are spread evenly among the distinct lengths, and one is exactly at the context size.
        last_that_fits = max(np.count_nonzero(lengths <= context) - 1, 0)
        kept = np.union1d(np.linspace(0, len(lengths) - 1, _MOST_POINTS).astype(int), [last_that_fits])
        xs = [int(lengths[0]), *lengths[kept].tolist()]
        ys = [0.0, *(no_longer[kept] / no_longer[-1]).tolist()]
        notes = [f"{share:.1%} fit in {length:,} tokens" for length, share in zip(xs, ys, strict=True)]
        curves.append(Curve(name, np.clip(xs, 1, None), ys, "steps", notes))
    return Plot(
        "Documents that fit in a number of tokens",
        curves,
        Axis("Tokens", log=True),
        Axis(percent=True, from_zero=True),
        landmark=(context, f"context: {context:,}"),
    )
