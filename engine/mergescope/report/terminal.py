"""Draws a report in the terminal. `rich` is slow to import, so import this where it is used."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from mergescope.report import console
from mergescope.report.blocks import Block, Chips, Heading
from mergescope.report.prose import runs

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
            for row in block.rows:
                table.add_row(*map(_cell, row))
            yield Padding.indent(table, 2)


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
