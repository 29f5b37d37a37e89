"""A report as a few kinds of block, so that Markdown, a notebook, a page and a terminal all say the same.

In prose, what stands between backticks is shown as code. Everything else is escaped wherever it is drawn.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any, Literal, NamedTuple

from mergescope.display import safe, visible

Tone = Literal["error", "warning", "note", "good"]


class Chips(NamedTuple):
    """Tokens or chunks in a row. Those in `marked` are the ones to look at."""

    texts: Sequence[bytes]
    ids: Sequence[int] = ()
    marked: range = range(0)


class Heading(NamedTuple):
    text: str
    tone: Tone | None = None
    badge: str = ""


class Table(NamedTuple):
    """The first cell of each row is its label."""

    rows: Sequence[Sequence[str | Chips]]
    headers: Sequence[str] = ()
    numeric: bool = False  # The other cells hold figures, and are set to the right.


Block = str | Heading | Table


class Report:
    """A result that can be shown. Subclasses are dataclasses."""

    def blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def markdown(self) -> str:
        """The report, ready to paste into a bug report."""
        return "\n\n".join(map(_markdown, self.blocks())) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return _plain(self)

    def _repr_html_(self) -> str:
        return html(self.blocks())


def quoted(text: bytes | str, longest: int = 80) -> str:
    """A token or a short text for use in prose: b" the" -> `␣the`."""
    shown = visible(text[: 4 * longest]).replace("`", "‹60›")
    return f"`{shown[:longest]}{'…' * (len(shown) > longest)}`" if text else "the empty text"


def listed(items: Iterable[str], most: int = 5, total: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`. `total` counts items that were not passed."""
    names = list(items)
    more = (total or len(names)) - min(most, len(names))
    *first, last = [*names[:most], *[f"{more:,} more"] * (more > 0)] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def parting(a: Sequence[Any], b: Sequence[Any]) -> tuple[range, range]:
    """What is left of each list without their common start and end: [1, 2, 9], [1, 3, 4, 9] -> 1:2, 1:3."""
    shorter = min(len(a), len(b))
    start = next((i for i in range(shorter) if a[i] != b[i]), shorter)
    tail = next((i for i in range(shorter - start) if a[-1 - i] != b[-1 - i]), shorter - start)
    return range(start, len(a) - tail), range(start, len(b) - tail)


def runs(prose: str) -> Iterator[tuple[str, bool]]:
    """The parts of some prose, and whether each is code."""
    return ((part, bool(index % 2)) for index, part in enumerate(re.split("`([^`\n]+)`", safe(prose))))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return _markdown_cell(block)
    if isinstance(block, Heading):
        return f"### {f'{block.badge}: ' if block.badge else ''}{_markdown_cell(block.text)}"
    if not block.headers:
        return "\n".join(f"- **{_markdown_cell(label)}:** {_markdown_cell(value)}" for label, value in block.rows)
    lines = [[_markdown_cell(cell).replace("|", "\\|") for cell in row] for row in (block.headers, *block.rows)]
    lines.insert(1, ["---", *["---:" if block.numeric else "---"] * (len(block.headers) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _markdown_cell(cell: str | Chips) -> str:
    if isinstance(cell, str):
        return "".join(
            f"`{part}`" if code else re.sub(r"[\\`*_\[\]<>#&~$@]|:(?=//)", r"\\\g<0>", part.replace("\n", " "))
            for part, code in runs(cell)
        )
    chips = [quoted(text or " ") + (f" {cell.ids[i]}" if cell.ids else "") for i, text in enumerate(cell.texts)]
    return " · ".join(f"**{chip}**" if i in cell.marked and cell.ids else chip for i, chip in enumerate(chips)) or "–"


# Translucent colours and inherited text work on any background.
STYLE = """
.ms-report { line-height: 1.55; overflow-wrap: anywhere; }
.ms-report p { margin: .4em 0; }
.ms-report h4 { font-size: 1.05em; font-weight: 600; margin: 1.1em 0 .3em; padding: 0; }
.ms-report h4:first-child { margin-top: 0; }
.ms-report table { border-collapse: collapse; margin: .4em 0; width: 100%; }
.ms-report th, .ms-report td { text-align: left; vertical-align: baseline; padding: .3em 1em .3em 0;
  border: 0; border-top: 1px solid #8883; }
.ms-report th { font-weight: 400; opacity: .7; white-space: nowrap; }
.ms-report tbody th { width: 1%; min-width: 8.5em; }
.ms-report td:nth-child(2):nth-last-child(2) { width: 42%; }
.ms-report .ms-numeric :is(th, td):not(:first-child) { text-align: right; }
.ms-report code, .ms-chip { font: .9em ui-monospace, monospace; color: inherit; background: #8882;
  border-radius: 4px; padding: .1em .3em; unicode-bidi: isolate; }
.ms-chip { display: inline-block; margin: 2px 4px 2px 0; text-align: center; vertical-align: top; }
.ms-chip small { display: block; opacity: .7; }
.ms-chip.ms-marked { background: #f903; outline: 2px solid #e80; outline-offset: -1px; }
.ms-badge { font-size: .78em; border-radius: 1em; padding: .15em .7em; margin-right: .6em; background: #8883; }
.ms-badge.ms-error { background: #f335; } .ms-badge.ms-warning { background: #fb05; }
.ms-badge.ms-good { background: #2b55; }
"""


def html(blocks: Iterable[Block]) -> str:
    return f'<style>{STYLE}</style><div class="ms-report">{"".join(map(_html, blocks))}</div>'


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{_html_cell(block)}</p>"
    if isinstance(block, Heading):
        badge = f'<span class="ms-badge ms-{block.tone}">{escape(block.badge)}</span>' if block.badge else ""
        return f"<h4>{badge}{_html_cell(block.text)}</h4>"
    head = "".join(f"<th>{_html_cell(header)}</th>" for header in block.headers)
    body = "".join(
        f"<tr><th>{_html_cell(label)}</th>{''.join(f'<td>{_html_cell(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in block.rows
    )
    head = f"<thead><tr>{head}</tr></thead>" if head else ""
    return f'<table class="{"ms-numeric" * block.numeric}">{head}<tbody>{body}</tbody></table>'


def _html_cell(cell: str | Chips) -> str:
    if isinstance(cell, str):
        return "".join(f"<code>{escape(part)}</code>" if code else escape(part) for part, code in runs(cell))
    chips = [
        f'<span class="ms-chip{" ms-marked" * (i in cell.marked)}"><bdi>{escape(visible(text))}</bdi>'
        f"{f'<small>{cell.ids[i]}</small>' if cell.ids else ''}</span>"
        for i, text in enumerate(cell.texts)
    ]
    return "".join(chips) or "–"
