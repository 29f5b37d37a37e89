"""A vocabulary at a glance."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis import vocabulary
from pages.components import charts

_LONGEST = 24
_MOST_SCRIPTS = 9
_POINTS = 400
_HEIGHT = 250


def draw(tokenizer: Tokenizer) -> None:
    words = tokenizer.spec.vocabulary
    scripts = list(vocabulary.script_counts(words).items())
    rest = sum(count for _, count in scripts[_MOST_SCRIPTS:])
    figures = [
        _lengths(tokenizer),
        _ranked("Script", dict(scripts[:_MOST_SCRIPTS]) | ({"All others": rest} if rest else {})),
        _ranked("Type", dict(sorted(vocabulary.kind_counts(words).items(), key=lambda item: -item[1]))),
        _order(tokenizer),
    ]
    columns = st.container(key="four-charts").columns(4, gap="medium")
    for index, (column, figure) in enumerate(zip(columns, figures, strict=True)):
        figure.update_traces(marker_color=charts.COLOURS[index]).update_layout(dragmode=False, showlegend=False)
        with column:
            charts.show(figure, key=f"vocabulary-chart-{index}", height=_HEIGHT, alt=figure.layout.title.text)


def _lengths(tokenizer: Tokenizer) -> go.Figure:
    words = tokenizer.spec.vocabulary
    counts = np.bincount(words.contents.lengths[~vocabulary.is_marker(words)].clip(max=_LONGEST), minlength=2)[1:]
    names = [f"{length}{'+' * (length == _LONGEST)}" for length in range(1, len(counts) + 1)]
    bars = go.Bar(x=np.arange(1, len(counts) + 1), y=counts, customdata=names)
    bars.hovertemplate = "%{y:,} tokens of %{customdata} bytes<extra></extra>"
    return go.Figure(bars, {"title": "Length in bytes"})


def _ranked(title: str, counts: dict[str, int]) -> go.Figure:
    bars = go.Bar(
        y=list(counts), x=list(counts.values()), orientation="h", texttemplate="%{x:,}", textposition="outside"
    )
    bars.update(hovertemplate="%{y}: %{x:,} tokens<extra></extra>", cliponaxis=False)
    # Room for ten bars whatever their number, so that they are equally thick in both charts.
    y_axis = {"range": [_MOST_SCRIPTS + 0.5, -0.5], "dtick": 1}
    x_axis = {"visible": False, "range": [0, 1.7 * max(counts.values(), default=1)]}
    return go.Figure(bars, {"title": title, "xaxis": x_axis, "yaxis": y_axis})


def _order(tokenizer: Tokenizer) -> go.Figure:
    """Scores by id; or, for ranks, which mostly just follow the ids, how tokens grow as merging goes on."""
    words, ranks, scores = tokenizer.spec.vocabulary, vocabulary.ranks(tokenizer), vocabulary.scores(tokenizer)
    ids = np.flatnonzero(~vocabulary.is_marker(words))
    if ranks is not None and (ranks >= 0).any():
        built = np.flatnonzero(ranks >= 0)
        ids = built[np.argsort(ranks[built])]
        title, x_name, places = "Mean length by rank", "rank", ranks[ids].astype(np.int64)
    elif scores is not None and len(ids):
        ids = ids[np.unique(np.linspace(0, len(ids) - 1, _POINTS).astype(int))]
        points = go.Scatter(x=ids, y=scores[ids], mode="markers", marker_size=4)
        points.hovertemplate = "id %{x:d}: %{y:,.4~f}<extra></extra>"
        return go.Figure(points, {"title": "Score by id"})
    else:
        title, x_name, places = "Mean length by id", "id", ids.astype(np.int64)
    firsts = np.unique(np.linspace(0, len(ids), 60, endpoint=False).astype(int))[: len(ids)]
    means = np.add.reduceat(words.contents.lengths[ids], firsts) / np.diff(firsts, append=len(ids))
    line = go.Scatter(x=places[firsts], y=means, mode="lines")
    line.hovertemplate = f"from {x_name} %{{x:,}}: %{{y:.1f}} bytes<extra></extra>"
    return go.Figure(line, {"title": title, "yaxis": {"rangemode": "tozero"}})
