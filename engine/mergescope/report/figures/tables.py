"""Rows of data as a report's table, from which `markdown` and `latex` make one to publish."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real

from mergescope.report.blocks import Table


def data_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Table:
    """Numbers get separators and four significant digits, and None is a dash. It takes what `output.csv_bytes` does."""
    listed = list(rows)
    numeric = all(cell is None or isinstance(cell, Real) for row in listed for cell in row[1:])
    return Table([[_shown(cell) for cell in row] for row in listed], [_shown(name) for name in header], numeric)


def _shown(cell: object) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Integral):
        return f"{int(cell):,}"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    text = str(cell)
    # A report shows what stands between two backticks as code, without the backticks.
    return text.replace("`", "‹60›") if text.count("`") > 1 else text
