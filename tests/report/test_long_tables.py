"""A long table takes a quicker way to the terminal, and must look the same."""

import pytest

from mergescope.report import terminal
from mergescope.report.blocks import Chips, Table

ROWS = [(f"`{number}`", Chips([" 寿司".encode()] * (number % 3)), "9" * (number % 5)) for number in range(120)]


@pytest.mark.parametrize(
    "table",
    [
        Table(ROWS),
        Table(ROWS, ("Row", "Tokens", "Count"), numeric=True),
        Table([*ROWS, ("Short", "")], ("Row", "Tokens", "Count")),
        Table([*ROWS, ("Wraps", "word " * 60, "")]),
    ],
)
def test_a_long_table_looks_as_it_does_row_by_row(table, capsys, monkeypatch):
    terminal.print_blocks([table])
    joined = capsys.readouterr().out
    monkeypatch.setattr(terminal, "_LONG_TABLE_ROWS", 1000)
    terminal.print_blocks([table])
    assert joined == capsys.readouterr().out
