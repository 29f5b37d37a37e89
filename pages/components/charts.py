"""Draws a figure of the library as a chart that one can point at, in both themes, over its SVG download."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from mergescope.report.figures import Axis, Bars, Figure, Plot
from mergescope.report.figures.bars import LONGEST_LABEL
from mergescope.report.figures.canvas import shortened
from pages.components import downloads, safe

_CONFIG = {"displaylogo": False, "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d"]}
_THICKEST_BAR = 40  # In pixels, with its gap.
_DASHES = ("solid", "dash", "dot", "dashdot")
_SYMBOLS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "x", "cross", "triangle-right")
_HATCHINGS = ("", "/", "-", "\\", "|", "x", ".", "+")


def draw(figure: Bars | Plot, stem: str, *, height: int = 280, **options: Any) -> Any:
    """Draw a chart, its caption, and a button that saves it as `stem`.svg. The stem is also its key.

    The options and the result are those of `st.plotly_chart`.
    """
    chart = _bars(figure, height) if isinstance(figure, Bars) else _plot(figure)
    has_legend = len(figure.series if isinstance(figure, Bars) else figure.curves) > 1
    chart.update_layout(
        showlegend=has_legend,
        height=height,
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        title_text="",
        barcornerradius=3,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "title": None},
    )
    # The title is not Plotly's, since that cannot wrap in a narrow column.
    st.html(f'<p style="font-weight: 600; margin: 0">{safe.markup(figure.title)}</p>')
    drawn = st.plotly_chart(chart, key=stem, config=_CONFIG, alt=figure.title, **options)
    if figure.caption:
        safe.caption(figure.caption)
    offer_svg(figure, stem)
    return drawn


def offer_svg(figure: Figure | Callable[[], Figure], stem: str) -> None:
    """The download button alone, for a figure that the page draws in its own way. A function is called on a click."""

    def svg() -> str:
        return (figure() if callable(figure) else figure).svg()

    downloads.button("SVG", svg, f"{stem}.svg", key=f"{stem}-svg", size="medium")


def _bars(figure: Bars, height: int) -> go.Figure:
    # By position, since two bars may have one label, and Plotly would read a label such as `12` as a number.
    positions = list(range(len(figure.labels)))
    chart = go.Figure()
    for number, series in enumerate(figure.series):
        marker = {
            "color": [figure.colour(number, position) for position in positions],
            "opacity": [0.35 if position in series.flagged else 1 for position in positions],
            "pattern": {"shape": _HATCHINGS[number % len(_HATCHINGS)], "fillmode": "overlay"},
        }
        chart.add_bar(
            name=safe.chart_text(series.name),
            x=list(series.values),
            y=positions,
            text=[safe.chart_text(series.text(position)) for position in positions],
            marker=marker,
            orientation="h",
            textposition="outside",
            constraintext="none",
            cliponaxis=False,
            hoverinfo="skip",
        )
    longest = max((value for series in figure.series for value in series.values), default=0) or 1
    labels = [safe.chart_text(shortened(label, LONGEST_LABEL)) for label in figure.labels]
    # A few bars stay at the top, and do not swell to fill the chart.
    rows = max(len(positions), height / (_THICKEST_BAR * len(figure.series)))
    chart.update_xaxes(visible=False, range=[0, 1.5 * longest])
    chart.update_yaxes(tickvals=positions, ticktext=labels, range=[rows - 0.5, -0.5], showgrid=False)
    return chart.update_layout(barmode="group", bargap=0.25, dragmode=False)


def _plot(figure: Plot) -> go.Figure:
    chart = go.Figure(layout={"xaxis": _axis(figure.x), "yaxis": _axis(figure.y)})
    for number, curve in enumerate(figure.curves):
        colour = figure.colour(number)
        shared: dict[str, Any] = {"name": safe.chart_text(curve.name), "x": curve.x, "y": curve.y}
        if curve.notes:
            shared["hovertext"] = [safe.chart_text(note) for note in curve.notes]
            shared["hoverinfo"] = "text+name" if len(figure.curves) > 1 else "text"
        if curve.style == "columns":
            chart.add_bar(marker_color=colour, **shared)
        elif curve.style == "points" or np.size(curve.x) == 1:
            marker = {"color": colour, "size": 7 if number else 5, "symbol": _SYMBOLS[number % len(_SYMBOLS)]}
            chart.add_scatter(mode="markers", marker=marker, **shared)
        else:
            shape = "hv" if curve.style == "steps" else "linear"
            line = {"color": colour, "dash": _DASHES[number % len(_DASHES)], "shape": shape}
            chart.add_scatter(mode="lines", line=line, **shared)
    if figure.landmark:
        _add_landmark(chart, figure, *figure.landmark)
    return chart


def _add_landmark(chart: go.Figure, figure: Plot, x: float, label: str) -> None:
    """As a curve, since Plotly widens the axes for those alone."""
    all_x = np.concatenate([np.ravel(curve.x) for curve in figure.curves] + [[x]])
    all_y = np.concatenate([np.ravel(curve.y) for curve in figure.curves] + [[0]])
    chart.add_scatter(
        x=[x, x],
        y=[all_y.min(), all_y.max()],
        text=[safe.chart_text(label), ""],
        textposition="top left" if x > np.median(all_x) else "top right",
        mode="lines+text",
        line={"color": "#888", "width": 1},
        hoverinfo="skip",
        showlegend=False,
    )


def _axis(axis: Axis) -> dict[str, Any]:
    settings: dict[str, Any] = {"title": safe.chart_text(axis.title) or None}
    if axis.log:
        settings |= {"type": "log", "dtick": 1, "tickformat": "~s"}
    if axis.percent:
        settings |= {"tickformat": "~%", "hoverformat": ".1%"}
    if axis.from_zero:
        settings["rangemode"] = "tozero"
    return settings
