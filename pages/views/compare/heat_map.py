"""A table of figures, each shaded by its size."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mergescope import display
from pages.components import component


class Cell(NamedTuple):
    text: str
    heat: float | None  # From 0 to 1, or None for no shade.
    note: str = ""
    flagged: bool = False


def draw(
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[Cell]],
    *,
    key: str,
    warm: bool = False,
    picked: int | None = None,
    on_pick: Callable[[int], None] | None = None,
) -> None:
    """A `warm` shade is for a cost. With `on_pick`, a click on a cell gives its column, and `picked` is framed."""
    data = {
        "rows": list(map(display.safe, rows)),
        "columns": list(map(display.safe, columns)),
        "cells": [[cell._replace(note=display.safe(cell.note))._asdict() for cell in row] for row in cells],
        "warm": warm,
        "picked": picked,
        "pickable": on_pick is not None,
    }

    def pick(column: Any) -> None:
        if on_pick and 0 <= int(column) < len(columns):
            on_pick(int(column))

    component.mount("heat_map", data, key=key, on_pick=pick)
