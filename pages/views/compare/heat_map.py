"""A table of figures, each shaded by its size."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from pandas import DataFrame

from mergescope import display
from mergescope.report.figures import HeatMap
from pages.components import charts, component, downloads, safe


def draw(
    figure: HeatMap,
    stem: str,
    data: Callable[[], DataFrame],
    *,
    sideways: bool = False,
    picked: int | None = None,
    on_pick: Callable[[int], None] | None = None,
) -> None:
    """Draws a heat map over its caption and its downloads, of which CSV and JSON hold `data`.

    `sideways` swaps rows and columns on the screen only. With `on_pick`, a click on a cell gives its column on the
    screen, and the column `picked` is framed.
    """
    shown = figure.transposed() if sideways else figure
    message = {
        "rows": list(map(display.safe, shown.rows)),
        "columns": list(map(display.safe, shown.columns)),
        "cells": [[cell._replace(note=display.safe(cell.note))._asdict() for cell in row] for row in shown.cells],
        "warm": shown.warm,
        "picked": picked,
        "pickable": on_pick is not None,
    }

    def pick(column: Any) -> None:
        if on_pick and 0 <= int(column) < len(shown.columns):
            on_pick(int(column))

    component.mount("heat_map", message, key=f"{stem}-map", on_pick=pick)
    if figure.caption:
        safe.caption(figure.caption)
    with st.container(horizontal=True, gap="xsmall"):
        charts.offer_svg(figure, stem)
        downloads.table(data, stem, key=stem, printed=figure.table())
