"""CSV, with commas, semicolons, tabs or bars between the cells, and perhaps a title above the header."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from mergescope import limits
from mergescope.corpus.blocks import NOT_UTF8, Malformed, UnreadableFile
from mergescope.corpus.columns import Column, ColumnChoice, RowSource
from mergescope.corpus.files import OpenFile
from mergescope.display import counted

_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\x1f"
_TITLE_ROWS = 5
_PREAMBLE = ("sep=", "# ", "```")
_SAMPLED_ROWS = 50  # The header is looked for among this many rows.


class Header(NamedTuple):
    names: list[str]
    line: int  # The line on which it ends.
    delimiter: str
    padded: bool  # A space follows each delimiter, and is no part of the next cell.

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return sum(1 for name in self.names if name)


def csv_table(file: OpenFile, choice: ColumnChoice, malformed: Malformed) -> RowSource:
    header = find_header(file, choice)
    columns = [Column((name,), "text") for name in header.names if name]
    return RowSource(columns, partial(_rows, file, header, malformed))


def find_header(file: OpenFile, choice: ColumnChoice) -> Header:
    """The first row that names the text's column, or else the first that is as full as most rows are."""
    head = file.head.decode(errors="replace")
    readings = [_first_rows(head, delimiter) for delimiter in _DELIMITERS]
    named = [row for rows in readings for index, row in enumerate(rows) if _is_header(row, rows[:index], choice)]
    if named:
        return min(named, key=lambda row: row.line)
    usual = [_first_full_row(rows) for rows in readings if rows]
    return max(usual, key=lambda row: len(row.names), default=Header([], 0, ",", False))


def _is_header(row: Header, above: list[Header], choice: ColumnChoice) -> bool:
    """A cell of data can be the word `text` too. So unless the user named it, what is above must look like a title."""
    if not choice.names_text(row.names):
        return False
    titles = [other for other in above if not other.names[0].startswith(_PREAMBLE)]
    if choice.texts or not titles:
        return True
    after_empty_line = titles[-1].line < row.line - 1 and len(titles) <= _TITLE_ROWS
    return after_empty_line or all(title.filled < row.filled for title in titles)


def _first_rows(head: str, delimiter: str) -> list[Header]:
    """The first rows that are not empty, each as a possible header."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows = []
    with suppress(csv.Error):
        for cells in islice(reader, _SAMPLED_ROWS):
            if any(cell.strip() for cell in cells):
                padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                rows.append(Header([cell.strip().strip('"') for cell in cells], reader.line_num, delimiter, padded))
    return rows


def _first_full_row(rows: list[Header]) -> Header:
    """A title has fewer cells than the table below it, or fewer that are filled."""
    table = [row for row in rows if not row.names[0].startswith(_PREAMBLE)] or rows
    widths = [len(row.names) for row in table]
    usual_width = max(widths, key=lambda width: width * widths.count(width))
    wide = [row for row in table if len(row.names) == usual_width]
    filled = [row.filled for row in wide]
    usual_filled = max(filled, key=lambda count: count * filled.count(count))
    return next(row for row in table if row.filled >= usual_filled and len(row.names) >= usual_width)


def _rows(
    file: OpenFile, header: Header, malformed: Malformed, keys: Collection[str] | None
) -> Iterator[tuple[int, dict[str, str]]]:
    names = header.names
    if not names:
        return
    wanted = {name: at for at, name in enumerate(names) if name and (keys is None or name in keys)}
    for name in wanted:
        if names.count(name) > 1:
            raise UnreadableFile(file.name, f"has {names.count(name)} columns called {name!r}", "Rename all but one.")
    width = max(at for at, name in enumerate(names) if name) + 1
    for line, cells in _cells(file, header, malformed):
        is_empty = not any(cells) or (width > 1 and len(cells) == 1 and cells[0].isspace())
        if is_empty:
            continue
        if len(cells) < width or any(cells[len(names) :]):
            malformed.add(file.name, line, f"has {counted(len(cells), 'cell')} where the header has {len(names)}")
        elif cells == names and width > 1:
            malformed.add(file.name, line, "repeats the header")
        else:
            row = {name: cells[at] for name, at in wanted.items()}
            if all(map(_was_utf8, row.values())):
                yield line, row
            else:
                malformed.add(file.name, line, NOT_UTF8)


def _cells(file: OpenFile, header: Header, malformed: Malformed) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row below the header, with the line on which the row starts."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    # A program that writes semicolons does not quote commas, and with one column nothing shows that it would.
    delimiter = header.delimiter if len(header.names) > 1 else _NO_DELIMITER
    lines = (line.decode(errors="surrogateescape") for line in islice(file.lines(), header.line, None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=header.padded, strict=True)
    while True:
        line = header.line + reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = header.line + reader.line_num
            reach = f", and takes the lines up to {last} with it" if last > line else ""
            malformed.add(file.name, line, f"is badly quoted ({error}){reach}")


def _was_utf8(cell: str) -> bool:
    """Bytes that are not UTF-8 were decoded as lone surrogates, which cannot be encoded."""
    try:
        return cell.isascii() or bool(cell.encode())
    except UnicodeEncodeError:
        return False
