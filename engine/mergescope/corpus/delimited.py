"""CSV, with commas, semicolons, tabs or bars between the cells, and perhaps a title above the header."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from mergescope import limits
from mergescope.corpus.blocks import Malformed, Row
from mergescope.corpus.columns import Wanted, group_name
from mergescope.corpus.files import OpenFile
from mergescope.corpus.text import NOT_UTF8
from mergescope.display import counted
from mergescope.errors import MergescopeError

_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\x1f"
_TITLE_ROWS = 5
_PREAMBLE = ("sep=", "# ", "```")
_SAMPLE = 50  # Rows among which the header is looked for.


class Header(NamedTuple):
    names: list[str]
    line: int  # The line on which it ends.
    delimiter: str
    padded: bool  # A space follows each delimiter, and is no part of the next cell.


def find_header(file: OpenFile, wanted: Wanted) -> Header:
    """The first row that names the text's column, or else the first that is as full as most rows are."""
    head = file.head.decode(errors="replace")
    tables = [_first_rows(head, delimiter) for delimiter in _DELIMITERS]
    named = [row for rows in tables for index, row in enumerate(rows) if _is_header(row, rows[:index], wanted)]
    if named:
        return min(named, key=lambda row: row.line)
    usual = [_first_full_row(rows) for rows in tables if rows]
    return max(usual, key=lambda row: len(row.names), default=Header([], 0, ",", False))


def _is_header(row: Header, above: list[Header], wanted: Wanted) -> bool:
    """A cell of data can be the word `text` too. So unless the user named it, what is above must look like a title."""
    if wanted.text_among(row.names) is None:
        return False
    above = [other for other in above if not other.names[0].startswith(_PREAMBLE)]
    set_apart = not above or (above[-1].line < row.line - 1 and len(above) <= _TITLE_ROWS)
    return wanted.text is not None or set_apart or all(_filled(other) < _filled(row) for other in above)


def _filled(row: Header) -> int:
    return sum(map(bool, row.names))


def _first_rows(head: str, delimiter: str) -> list[Header]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows = []
    with suppress(csv.Error):
        for cells in islice(reader, _SAMPLE):
            if any(cell.strip() for cell in cells):
                padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                rows.append(Header([cell.strip().strip('"') for cell in cells], reader.line_num, delimiter, padded))
    return rows


def _first_full_row(rows: list[Header]) -> Header:
    widths = list(map(_filled, rows))
    usual = max(widths, key=widths.count)
    return next(row for row, width in zip(rows, widths, strict=True) if width >= usual)


def csv_rows(file: OpenFile, wanted: Wanted, malformed: Malformed) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    names, header_line, delimiter, padded = find_header(file, wanted)
    if not names:
        return
    column, group = wanted.choose(file.name, [name for name in names if name], ())
    if names.count(column) > 1:
        raise MergescopeError(f"{file.name} has {names.count(column)} columns called {column!r}. Rename all but one.")
    text_at, group_at = names.index(column), None if group is None else names.index(group)
    needed = max(index for index, name in enumerate(names) if name) + 1
    if len(names) == 1:  # A program that writes semicolons does not quote commas, and nothing shows that it does.
        delimiter = _NO_DELIMITER
    lines = (line.decode(errors="surrogateescape") for line in islice(file.lines(), header_line, None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        line = header_line + reader.line_num + 1
        try:
            cells = next(reader, None)
            if cells is None:
                return
            if not any(cells) or (len(cells) == 1 < needed and cells[0].isspace()):
                continue
            if len(cells) < needed or any(cells[len(names) :]):
                malformed.add(file.name, line, f"has {counted(len(cells), 'cell')} where the header has {len(names)}")
            elif cells == names and needed > 1:
                malformed.add(file.name, line, "repeats the header")
            else:
                label = "" if group_at is None else group_name(cells[group_at].encode().decode())
                yield line, cells[text_at].encode(), label
        except UnicodeEncodeError:
            malformed.add(file.name, line, NOT_UTF8)
        except csv.Error as error:
            last = header_line + reader.line_num
            reach = f", and takes the lines up to {last} with it" if last > line else ""
            malformed.add(file.name, line, f"is badly quoted ({error}){reach}")
