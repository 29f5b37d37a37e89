"""Output for people. `rich` is slow to import, so import this module inside the function that prints."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.segment import Segment, Segments
from rich.table import Column, Table
from rich.text import Text

from mergescope.display import safe, visible

_TOKEN_STYLES = [
    f"#1c1c1c on {colour}" for colour in ("#afd7ff", "#ffd7af", "#afffd7", "#ffafd7", "#d7d7ff", "#ffffaf")
]


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so a token such as `[red]` or `:smile:` is plain text. Style with `rich.text.Text`."""
    out = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = max(out.width, 120)
    return out


def show(*items: RenderableType) -> None:
    """Print each item on lines of its own. No control character gets through, whatever the items hold."""
    out = console()
    for item in items:
        segments = out.render(safe(item) if isinstance(item, str) else item) if item != "" else [Segment.line()]
        out.print(Segments(Segment(safe(part.text), part.style) for part in segments), crop=False)


def heading(title: str, remark: str = "") -> Text:
    return Text.assemble((safe(title), "bold"), (f"  {safe(remark)}" if remark else "", "dim"))


def token(data: bytes | str, position: int = 0) -> Text:
    """One token or chunk, in the colour of its position."""
    return Text.assemble((visible(data), _TOKEN_STYLES[position % len(_TOKEN_STYLES)]))


def tokens(items: Iterable[bytes | str]) -> Text:
    """Coloured tokens with a space between, so that the boundaries survive without colour."""
    return Text(" ").join(token(data, position) for position, data in enumerate(items))


def strip(items: Iterable[bytes], ids: Iterable[int]) -> Text:
    """Coloured tokens, each with its id under it, wrapped to the terminal's width."""
    width, lines = console().width, [Text(), Text(style="dim")]
    for position, (data, token_id) in enumerate(zip(items, ids, strict=True)):
        top, label = token(data, position), str(token_id)
        size = max(top.cell_len, len(label))
        if lines[-1] and lines[-1].cell_len + size >= width:
            lines += Text(), Text(style="dim")
        lines[-2].append(top).append(" " * (size - top.cell_len + 1))
        lines[-1].append(label.ljust(size + 1))
    return Text("\n").join(lines)


def table(*headers: str, right: Iterable[str] = ()) -> Table:
    """An empty table. The columns named in `right` hold numbers."""
    numeric = set(right)
    columns = [Column(safe(name), justify="right" if name in numeric else "left", overflow="fold") for name in headers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", border_style="dim")


def facts(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    """Labels, each with its value beside it."""
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, value in rows:
        grid.add_row(safe(label), safe(value) if isinstance(value, str) else value)
    return grid


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float | None], None]]:
    """A bar on standard error, if that is a terminal. Call what it yields with (done, total)."""
    out = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(safe(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
