"""Draws a report as Markdown."""

import re
from collections.abc import Iterable, Iterator

from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.prose import quoted, runs


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return _markdown_cell(block)
    if isinstance(block, Heading):
        return f"### {f'{block.badge}: ' if block.badge else ''}{_markdown_cell(block.text)}"
    if not block.headers:
        return "\n".join(_list_items(block))
    lines = [[_markdown_cell(cell).replace("|", "\\|") for cell in row] for row in (block.headers, *block.rows)]
    lines.insert(1, ["---", *["---:" if block.numeric else "---"] * (len(block.headers) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _list_items(table: Table) -> Iterator[str]:
    """A row without a label belongs to the one above it."""
    last_label = ""
    for label, value in table.rows:
        last_label = _markdown_cell(label) or last_label
        yield f"- **{last_label}:** {_markdown_cell(value)}"


def _markdown_cell(cell: str | Chips) -> str:
    if isinstance(cell, str):
        return "".join(
            f"`{part}`" if code else re.sub(r"[\\`*_\[\]<>#&~$@]|:(?=//)", r"\\\g<0>", part.replace("\n", " "))
            for part, code in runs(cell)
        )
    chips = [quoted(text or " ") + (f" {cell.ids[i]}" if cell.ids else "") for i, text in enumerate(cell.texts)]
    return " · ".join(f"**{chip}**" if i in cell.marked and cell.ids else chip for i, chip in enumerate(chips)) or "–"
