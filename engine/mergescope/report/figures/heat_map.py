"""A table of figures, each shaded by its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mergescope.report.blocks import Table
from mergescope.report.figures.canvas import COLOURS, GRID, MARGIN, Canvas, Figure, shortened, text_width, tint

_WARM = "#e8642c"
_ROW_HEIGHT = 22
_LONGEST_NAME = 36
_NARROWEST_FIGURE = 420
_WIDEST_LEVEL_HEADERS = 700  # Headers that together take more room than this stand upright.


class Cell(NamedTuple):
    text: str
    heat: float | None = None  # From 0 to 1, or None for no shade.
    note: str = ""  # What a page says when one points at the cell.
    flagged: bool = False  # The figure is not to be trusted. The cell is striped, and marked with a †.

    @property
    def marked_text(self) -> str:
        return f"† {self.text}" if self.flagged else self.text


@dataclass(frozen=True)
class HeatMap(Figure):
    """Every cell shows its figure, and a darker shade is a larger one, so nothing rests on colour."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell]]
    warm: bool = False  # The figures are costs.
    caption: str = ""

    def table(self) -> Table:
        """The same figures without their shades, for a terminal, Markdown or LaTeX."""
        rows = [(name, *(cell.marked_text for cell in row)) for name, row in zip(self.rows, self.cells, strict=True)]
        return Table(rows, ("", *self.columns), numeric=True)

    def transposed(self) -> "HeatMap":
        cells = list(zip(*self.cells, strict=True))
        return HeatMap(self.title, self.columns, self.rows, cells, self.warm, self.caption)

    def svg(self) -> str:
        rows = [shortened(name, _LONGEST_NAME) for name in self.rows]
        columns = [shortened(name, _LONGEST_NAME) for name in self.columns]
        left = MARGIN + max(map(text_width, rows), default=0) + 8
        header_width = max(map(text_width, columns), default=0) + 10
        width = max((text_width(cell.marked_text) for row in self.cells for cell in row), default=0) + 14
        upright = header_width > width and header_width * len(columns) > _WIDEST_LEVEL_HEADERS
        if not upright:
            width = max(width, header_width)
        canvas = Canvas(self.title, max(left + width * len(columns) + MARGIN, _NARROWEST_FIGURE))

        canvas.bottom += header_width if upright else _ROW_HEIGHT
        for column, name in enumerate(columns):
            middle = left + (column + 0.5) * width
            if upright:
                canvas.text(4 - canvas.bottom, middle, name, transform="rotate(-90)")
            else:
                canvas.text(middle, canvas.bottom - _ROW_HEIGHT / 2, name, "middle")
        for name, cells in zip(rows, self.cells, strict=True):
            middle = canvas.bottom + _ROW_HEIGHT / 2
            canvas.text(MARGIN, middle, name)
            for column, cell in enumerate(cells):
                x = left + column * width
                box = {"x": x, "y": canvas.bottom, "width": width, "height": _ROW_HEIGHT}
                canvas.add("rect", fill=self._fill(canvas, cell), stroke=GRID, **box)
                canvas.text(x + width / 2, middle, cell.marked_text, "middle")
            canvas.bottom += _ROW_HEIGHT
        return canvas.finish(self.caption)

    def _fill(self, canvas: Canvas, cell: Cell) -> str:
        if cell.flagged:
            return canvas.hatching(1, "#ffffff", ink="#bbbbbb")
        return tint(_WARM if self.warm else COLOURS[0], 0.85 * (cell.heat or 0))
