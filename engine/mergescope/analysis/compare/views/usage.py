"""Which words and tokens a corpus uses."""

from collections.abc import Iterator

import numpy as np

from mergescope.analysis import vocabulary
from mergescope.analysis.compare.statistics import Statistics
from mergescope.analysis.compare.views.totals import marked_names
from mergescope.analysis.compare.views.wording import number
from mergescope.analysis.compare.word_costs import WordGap
from mergescope.display import visible
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.figures import Axis, Bars, BarSeries, Curve, Plot
from mergescope.report.figures.canvas import shortened
from mergescope.report.prose import quoted

_MOST_POINTS = 300
_MOST_BARS = 12
_LISTED_WORDS = 10
_DRAWN_WORDS = 15


def word_blocks(statistics: Statistics) -> Iterator[Block]:
    """For the first two tokenizers."""
    if gaps := statistics.word_gaps(most=_LISTED_WORDS):
        first, second = statistics.names[:2]
        yield Heading(f"The words on which {first} and {second} differ most")
        rows = [(quoted(gap.word), number(gap.occurrences), number(gap.tokens_a), number(gap.tokens_b)) for gap in gaps]
        yield Table(rows, ("", "Occurrences", first, second), numeric=True)


def words_figure(statistics: Statistics, a: int = 0, b: int = 1, in_total: bool = True) -> Bars:
    """The `word_gaps` of the tokenizers at two positions."""
    gaps = statistics.word_gaps(a, b, _DRAWN_WORDS, in_total=in_total)
    series = [
        _word_series(statistics, a, gaps, [gap.tokens_a for gap in gaps], in_total),
        _word_series(statistics, b, gaps, [gap.tokens_b for gap in gaps], in_total),
    ]
    labels = [f"{shortened(visible(gap.word), 24)} × {gap.occurrences:,}" for gap in gaps]
    caption = (
        f"A word is the letters that follow whitespace, up to {statistics.words.longest} bytes, encoded after a space. "
        "Scripts without spaces are left out, and so are words of which either tokenizer loses a part."
    )
    return Bars(
        "Tokens for all of a word's occurrences" if in_total else "Tokens for one word", labels, series, caption
    )


def _word_series(
    statistics: Statistics, position: int, gaps: list[WordGap], costs: list[int], in_total: bool
) -> BarSeries:
    name = statistics.names[position]
    if not in_total:
        return BarSeries(name, costs, colour=position)
    totals = [each * gap.occurrences for each, gap in zip(costs, gaps, strict=True)]
    texts = [f"{total:,} ({each} each)" for total, each in zip(totals, costs, strict=True)]
    return BarSeries(name, totals, texts, colour=position)


def frequencies_figure(statistics: Statistics) -> Plot:
    curves = []
    for name, usage in zip(marked_names(statistics), statistics.usages, strict=True):
        ids = usage.commonest()
        ranks = np.unique(np.geomspace(1, max(len(ids), 1), _MOST_POINTS).round().astype(int))[: len(ids)]
        drawn = ids[ranks - 1]
        spellings = vocabulary.shown(usage.tokenizer.spec.vocabulary)
        notes = [
            f"rank {rank:,}: {shortened(visible(spellings[token]), 40)}, {usage.counts[token]:,} times"
            for rank, token in zip(ranks, drawn, strict=True)
        ]
        curves.append(Curve(name, ranks, usage.counts[drawn], notes=notes))
    return Plot("Frequency against rank", curves, Axis("Rank", log=True), Axis("Occurrences", log=True))


def commonest_figure(statistics: Statistics, position: int) -> Bars:
    usage = statistics.usages[position]
    ids = usage.commonest()[:_MOST_BARS]
    spellings = vocabulary.shown(usage.tokenizer.spec.vocabulary)
    series = BarSeries(usage.name, usage.counts[ids].tolist(), colour=position)
    return Bars(f"Commonest tokens of {usage.name}", [visible(spellings[token]) for token in ids], [series])


def unused_figure(statistics: Statistics, position: int) -> Bars:
    usage = statistics.usages[position]
    scripts = vocabulary.scripts(usage.tokenizer.spec.vocabulary)[usage.unused()]
    counts = np.bincount(scripts, minlength=len(vocabulary.SCRIPTS))
    order = np.argsort(-counts, kind="stable")[: min(_MOST_BARS, int(np.count_nonzero(counts)))]
    series = BarSeries(usage.name, counts[order].tolist(), colour=position)
    return Bars(f"Unused tokens of {usage.name}, by script", [vocabulary.SCRIPTS[at] for at in order], [series])
