"""CSV, with commas, semicolons, tabs or bars between the cells, and perhaps a title above the header."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from mergescope import limits
from mergescope.corpus.blocks import NOT_UTF8, Malformed, UnreadableFile
from mergescope.corpus.columns import BATCH_BYTES, BATCH_ROWS, Column, ColumnChoice, RowBatch, RowSource
from mergescope.corpus.files import OpenFile
from mergescope.display import counted

_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\x1f"
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # How `surrogateescape` holds a byte that is not UTF-8.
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
    return RowSource(columns, partial(_batches, file, header, malformed))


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


def _batches(file: OpenFile, header: Header, malformed: Malformed, keys: Collection[str] | None) -> Iterator[RowBatch]:
    names = header.names
    if not names:
        return
    positions = {name: at for at, name in enumerate(names) if name and (keys is None or name in keys)}
    for name in positions:
        if names.count(name) > 1:
            raise UnreadableFile(file.name, f"has {names.count(name)} columns called {name!r}", "Rename all but one.")
    reader = _RowReader(file, header, list(positions.values()), malformed)

    def batch_of(lines: list[int], rows: list[list[str]]) -> RowBatch:
        return RowBatch(
            lines,
            cells=lambda key: list(map(itemgetter(positions[key]), rows)),
            rows=lambda: [{name: row[at] for name, at in positions.items()} for row in rows],
        )

    while True:
        lines, rows = reader.next_rows()
        if not rows:
            return
        yield batch_of(lines, rows)


class _RowReader:
    """Reads the rows below the header, and lists those that are faulty."""

    def __init__(self, file: OpenFile, header: Header, needed: list[int], malformed: Malformed) -> None:
        self._file = file
        self._header = header
        self._needed = needed
        self._malformed = malformed
        self._width = max(at for at, name in enumerate(header.names) if name) + 1  # Without unnamed last columns.
        self._bytes_read = 0
        self._met_bad_bytes = False
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
        # A program that writes semicolons does not quote commas, and with one column nothing shows that it would.
        delimiter = header.delimiter if len(header.names) > 1 else _NO_DELIMITER
        self._reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=header.padded, strict=True)

    def next_rows(self) -> tuple[list[int], list[list[str]]]:
        """A batch of rows, with the line on which each starts. Both lists are empty at the end of the file."""
        lines: list[int] = []
        rows: list[list[str]] = []
        reader = self._reader
        names = self._header.names
        self._bytes_read = 0
        while len(rows) < BATCH_ROWS and (self._bytes_read < BATCH_BYTES or not rows):
            line = self._header.line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                last = self._header.line + reader.line_num
                reach = f", and takes the lines up to {last} with it" if last > line else ""
                self._malformed.add(self._file.name, line, f"is badly quoted ({error}){reach}")
                continue
            is_usual = len(cells) == len(names) and cells != names and any(cells) and not self._met_bad_bytes
            if is_usual or self._accepts(line, cells):
                lines.append(line)
                rows.append(cells)
        return lines, rows

    def _accepts(self, line: int, cells: list[str]) -> bool:
        names = self._header.names
        self._met_bad_bytes = False
        is_empty = not any(cells) or (self._width > 1 and len(cells) == 1 and cells[0].isspace())
        if is_empty:
            return False
        if len(cells) < self._width or any(cells[len(names) :]):
            fault = f"has {counted(len(cells), 'cell')} where the header has {len(names)}"
        elif cells == names and self._width > 1:
            fault = "repeats the header"
        elif any(_ESCAPED_BYTE.search(cells[at]) for at in self._needed):
            fault = NOT_UTF8
        else:
            return True
        self._malformed.add(self._file.name, line, fault)
        return False

    def _lines(self) -> Iterator[str]:
        for line in islice(self._file.lines(), self._header.line, None):
            self._bytes_read += len(line)
            try:
                yield line.decode()
            except UnicodeDecodeError:
                self._met_bad_bytes = True
                yield line.decode(errors="surrogateescape")
