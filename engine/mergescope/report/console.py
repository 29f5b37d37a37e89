"""Output for people. `rich` is slow to import, so import this module inside the function that prints."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.segment import Segment, SegmentLines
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
        item = Text(safe(item)) if isinstance(item, str) else item
        # A file gets running text in whole lines, so that a command or a template in it can be copied.
        whole = isinstance(item, Text) and not out.is_terminal
        options = out.options.update(no_wrap=True, overflow="ignore") if whole else out.options
        lines = Segment.split_lines(out.render(item, options))
        out.print(SegmentLines(map(_cleaned, lines), new_lines=True), crop=False)


def _cleaned(line: list[Segment]) -> list[Segment]:
    """Also drops the padding at its end, which would wrap when the terminal is made narrower."""
    while line and not line[-1].text.strip(" "):
        line.pop()
    if line:
        line[-1] = Segment(line[-1].text.rstrip(" "), line[-1].style)
    return [Segment(safe(part.text), part.style) for part in line]


def heading(title: str, remark: str = "") -> Text:
    return Text.assemble((safe(title), "bold"), (f"  {safe(remark)}" if remark else "", "dim"))


def token(data: bytes | str, position: int = 0) -> Text:
    """One token or chunk, in the colour of its position."""
    return coloured(visible(data), position)


def coloured(shown: str, position: int) -> Text:
    return Text.assemble((shown, _TOKEN_STYLES[position % len(_TOKEN_STYLES)]))


def tokens(items: Iterable[bytes | str]) -> Text:
    """Coloured tokens with a space between, so that the boundaries survive without colour."""
    return Text(" ").join(token(data, position) for position, data in enumerate(items))


class Strip:
    """Coloured tokens, each with its id under it, wrapped to the width that there is."""

    def __init__(self, items: Iterable[bytes], ids: Iterable[int]) -> None:
        self.tokens = list(zip(items, ids, strict=True))

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Text]:
        tops = Text()
        labels = Text(style="dim")
        for position, (data, token_id) in enumerate(self.tokens):
            top = token(data, position)
            label = str(token_id)
            size = max(top.cell_len, len(label)) + 1
            if labels and labels.cell_len + size > options.max_width:
                yield from (tops, labels)
                tops = Text()
                labels = Text(style="dim")
            tops.append(top).append(" " * (size - top.cell_len))
            labels.append(label.ljust(size))
        yield from (tops, labels)


def shares(counts: Mapping[str, int]) -> list[tuple[str, Text]]:
    """Rows for `facts`: each count, with its share of the whole as a number and as a bar."""
    total = sum(counts.values()) or 1
    return [
        (
            name,
            Text.assemble(
                f"{count:>9,} ", (f"{count / total:>6.1%} ", "dim"), ("■" * round(30 * count / total), "cyan")
            ),
        )
        for name, count in counts.items()
    ]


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
    if not out.is_terminal:  # Older versions of rich print an empty line even for a bar that is switched off.
        yield lambda done, total: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=out, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
