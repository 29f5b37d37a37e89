"""One look for every chart, in both themes."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

# The hues of the tokens in web/base.css, at a strength that reads on both backgrounds.
COLOURS = ("#6c7ff2", "#e8913a", "#2fae8f", "#e2649b", "#3aa7d9", "#c2a81e", "#a673e0", "#74b03f")


def show(figure: go.Figure, *, key: str, height: int = 280, **options: Any) -> Any:
    """Draw a figure whose texts have been through `safe.chart_text`. The options are those of `st.plotly_chart`."""
    figure.update_layout(
        colorway=COLOURS,
        height=height,
        margin={"l": 0, "r": 8, "t": 36 if figure.layout.title.text else 8, "b": 0},
        title_font_size=15,
        barcornerradius=3,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "title": None},
    )
    if not figure.layout.title.text:
        figure.update_layout(title_text="")
    config = {"displaylogo": False, "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d"]}
    return st.plotly_chart(figure, key=key, config=config, **options)
