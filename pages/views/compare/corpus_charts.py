"""The charts of a corpus. A tokenizer has the same colour in all of them."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from mergescope.analysis import vocabulary
from mergescope.analysis.compare.statistics import Statistics, Usage, WordGap
from mergescope.analysis.compare.tables import is_flattered
from mergescope.display import visible
from pages.components import charts, safe
from pages.components.tokens import label

_POINTS = 300
_BARS = 12
_DASHES = ("solid", "dash", "dot", "dashdot")


def colour(index: int) -> str:
    return charts.COLOURS[index % len(charts.COLOURS)]


def totals(summary: list[dict[str, Any]]) -> go.Figure:
    figure = _bars("Tokens: fewer is cheaper", [(record["name"], record["tokens"]) for record in summary])
    stripes = ["/" * is_flattered(record) for record in summary]
    return figure.update_traces(marker_color=list(map(colour, range(len(summary)))), marker_pattern_shape=stripes)


def commonest(usage: Usage) -> go.Figure:
    shown = vocabulary.shown(usage.tokenizer.spec.vocabulary)
    return _bars(
        "Commonest tokens", [(label(shown[token]), usage.counts[token]) for token in usage.commonest()[:_BARS]]
    )


def unused(usage: Usage) -> go.Figure:
    scripts = vocabulary.scripts(usage.tokenizer.spec.vocabulary)[usage.unused()]
    counts = np.bincount(scripts, minlength=len(vocabulary.SCRIPTS))
    order = np.argsort(-counts, kind="stable")[: min(_BARS, np.count_nonzero(counts))]
    return _bars("Unused tokens, by script", [(vocabulary.SCRIPTS[script], counts[script]) for script in order])


def lengths(statistics: Statistics, context: int) -> go.Figure:
    figure = go.Figure(layout={"title": "Documents that fit in a number of tokens"})
    least, most = context, context
    for index, usage in enumerate(statistics.usages):
        sizes, up_to = usage.spread()
        # Evenly among the distinct lengths, and exactly at the context size.
        kept = np.union1d(np.linspace(0, len(sizes) - 1, _POINTS), [max(int((sizes <= context).sum()) - 1, 0)])
        sizes, shares = sizes[kept.astype(int)].clip(1), up_to[kept.astype(int)] / up_to[-1]
        line = _line(index, usage.name, np.r_[sizes[0], sizes], np.r_[0, shares], "%{y:.1%} fit in %{x:,} tokens")
        figure.add_trace(line.update(line_shape="hv"))
        least, most = min(least, sizes[0]), max(most, sizes[-1])
    marker = go.Scatter(x=[context, context], y=[0, 1.04], mode="lines+text", text=["", f"context: {context:,}"])
    marker.textposition = "top left" if context * context > least * most else "top right"
    figure.add_trace(marker.update(line={"color": "#888", "width": 1}, hoverinfo="skip"))
    figure.update_xaxes(type="log", dtick=1, tickformat="~s", range=[np.log10(least) - 0.3, np.log10(most) + 0.3])
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.17]).update_layout(showlegend=False)


def frequencies(statistics: Statistics) -> go.Figure:
    figure = go.Figure()
    for index, usage in enumerate(statistics.usages):
        if len(ids := usage.commonest()):
            ranks = np.unique(np.geomspace(1, len(ids), _POINTS).round().astype(int))
            shown = vocabulary.shown(usage.tokenizer.spec.vocabulary)
            line = _line(index, usage.name, ranks, usage.counts[ids[ranks - 1]], "rank %{x:,}: %{text}, %{y:,} times")
            figure.add_trace(line.update(text=[safe.chart_text(label(shown[token])) for token in ids[ranks - 1]]))
    axis = {"type": "log", "dtick": 1, "tickformat": "~s"}
    return figure.update_layout(xaxis=axis | {"title": "Rank"}, yaxis=axis | {"title": "Frequency"}, showlegend=True)


def word_gaps(gaps: list[WordGap], a: int, b: int, names: list[str], in_total: bool) -> go.Figure:
    figure = go.Figure(layout={"barmode": "group", "bargap": 0.25})
    for index, costs in ((a, [gap.tokens_a for gap in gaps]), (b, [gap.tokens_b for gap in gaps])):
        bars = go.Bar(y=list(range(len(gaps))), orientation="h", name=safe.chart_text(names[index]))
        bars.x = [cost * (gap.occurrences if in_total else 1) for cost, gap in zip(costs, gaps, strict=True)]
        bars.text = costs
        bars.update(textposition="outside", cliponaxis=False, constraintext="none", hovertemplate="%{x:,} tokens")
        figure.add_trace(bars.update(marker_color=colour(index)))
    words = [f"{visible(gap.word)[:20]} × {gap.occurrences:,}" for gap in gaps]
    title = "Tokens in the corpus. Beside each bar, the tokens for one word" if in_total else "Tokens for one word"
    return figure.update_layout(yaxis=_named_axis(words), xaxis_title=title)


def _line(index: int, name: str, x: Any, y: Any, hover: str) -> go.Scatter:
    line = {"color": colour(index), "dash": _DASHES[index % len(_DASHES)]}
    return go.Scatter(x=x, y=y, mode="lines", name=safe.chart_text(name), line=line, hovertemplate=hover)


def _bars(title: str, rows: list[tuple[str, int]]) -> go.Figure:
    values = [int(value) for _, value in rows]
    bars = go.Bar(x=values, y=list(range(len(rows))), orientation="h", texttemplate="%{x:,}", hoverinfo="skip")
    bars.update(textposition="outside", cliponaxis=False)
    x_axis = {"visible": False, "range": [0, 1.3 * max([1, *values])]}
    return go.Figure(bars, {"title": title, "xaxis": x_axis, "yaxis": _named_axis([name for name, _ in rows])})


def _named_axis(names: list[str]) -> dict[str, Any]:
    """By position, since two bars may have one name, and Plotly would read a name such as `12` as a number."""
    ticks = [safe.chart_text(name[:32]) for name in names]
    return {"tickvals": list(range(len(names))), "ticktext": ticks, "autorange": "reversed", "showgrid": False}
