"""Draws a report in the terminal. `rich` is slow to import, so import this where it is used."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from mergescope.report import console
from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.prose import runs

_LONG_TABLE_ROWS = 100
_COLUMN_GAP = 3
_STYLES = {"error": "bold red", "warning": "bold yellow", "good": "bold green", "note": "bold blue", None: ""}


def print_blocks(blocks: Iterable[Block]) -> None:
    console.show(*_drawn(blocks))


def _drawn(blocks: Iterable[Block]) -> Iterator[RenderableType]:
    for position, block in enumerate(blocks):
        if isinstance(block, str):
            yield _cell(block)
        elif isinstance(block, Heading):
            badge = (f"{block.badge}  " if block.badge else "", _STYLES[block.tone])
            if position:
                yield ""
            yield Text.assemble(badge, _cell(block.text), style="bold")
        else:
            table = console.table(*(block.headers or ("", "")), right=block.headers[1:] if block.numeric else ())
            table.show_header = bool(block.headers)
            table.columns[0].style = "dim"
            for row in _joined_if_long(block):
                table.add_row(*row)
            yield Padding.indent(table, 2)


def _joined_if_long(block: Table) -> list[list[Text]]:
    """A table's rows. rich is slow for each cell, so a long table in which nothing wraps becomes one tall row."""
    rows = [list(map(_cell, row)) for row in block.rows]
    if len(rows) < _LONG_TABLE_ROWS or any("\n" in cell.plain or "\t" in cell.plain for row in rows for cell in row):
        return rows
    columns = list(zip_longest(map(Text, block.headers), *rows, fillvalue=Text()))  # Each starts with its header.
    width = sum(max(cell.cell_len for cell in column) + _COLUMN_GAP for column in columns)
    if width > console.console().width:
        return rows
    return [[Text("\n").join(column[1:]) for column in columns]]


def _cell(cell: str | Chips) -> Text:
    if isinstance(cell, str):
        return Text.assemble(*((f"`{part}`", "cyan") if code else part for part, code in runs(cell)))
    chips = (
        Text.assemble(
            console.token(text, i), (f" {cell.ids[i]}" if cell.ids else "", "bold red" if i in cell.marked else "dim")
        )
        for i, text in enumerate(cell.texts)
    )
    return Text("  " if cell.ids else " ").join(chips) or Text("–")
