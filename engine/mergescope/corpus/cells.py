"""Turns the rows of a table, whatever its format, into documents."""

import json
from collections.abc import Iterator
from typing import Any

from mergescope.corpus.blocks import HALF_SURROGATE, NOT_UTF8, Document, Malformed, UnreadableFile
from mergescope.corpus.columns import Column, ColumnChoice, RowSource, group_name, no_group_column, value_at
from mergescope.corpus.text import is_utf8

_ROWS_TO_FIND_GROUP = 100_000  # A group column that none of these rows has is taken for a misspelling.


def cell_documents(
    file: str, table: RowSource, choice: ColumnChoice, by_column: bool, malformed: Malformed
) -> Iterator[Document]:
    """One document for each chosen cell of each row. A cell that holds a list of texts gives one for each."""
    if not table.columns:
        yield from _bare_strings(file, table, choice, malformed)
        return
    columns = choice.text_columns(file, table)
    labels = [column.name if by_column else "" for column in columns]
    labelled = list(zip(columns, labels, strict=True))
    for line, row, group in _grouped_rows(file, table, choice, columns):
        for column, label in labelled:
            cell = value_at(row, column.keys)
            try:
                if type(cell) is str:
                    yield line, cell.encode(), group or label
                    continue
                texts = _texts_in(cell)
            except UnicodeEncodeError:
                malformed.add(file, line, HALF_SURROGATE)
                continue
            if texts is None:
                malformed.add(file, line, _why_no_text(row, column))
                continue
            for text in texts:
                yield line, text, group or label


def row_documents(file: str, table: RowSource, choice: ColumnChoice) -> Iterator[Document]:
    """One document for each row: the whole of it, as JSON."""
    for line, row, group in _grouped_rows(file, table, choice, None):
        yield line, json.dumps(row, default=str).encode(), group


def _grouped_rows(
    file: str, table: RowSource, choice: ColumnChoice, needed: list[Column] | None
) -> Iterator[tuple[int, Any, str]]:
    """Each row with its line and its group. Columns other than the `needed` ones may be missing from it."""
    column = choice.group_column(file, table)
    keys = None if needed is None else {each.keys[0] for each in (*needed, column) if each}
    if column is None:
        for line, row in table.read(keys):
            yield line, row, ""
        return
    seen = column in table.columns
    for number, (line, row) in enumerate(table.read(keys)):
        value = value_at(row, column.keys)
        seen = seen or value is not None
        if not seen and number == _ROWS_TO_FIND_GROUP:
            break
        yield line, row, group_name(value)
    if not seen:
        raise no_group_column(file, column.name, table.columns)


def _bare_strings(file: str, table: RowSource, choice: ColumnChoice, malformed: Malformed) -> Iterator[Document]:
    for line, value in table.read(None):
        if choice.first_name is not None:
            raise UnreadableFile(
                file, f"has no column {choice.first_name!r}, since its rows are not objects", "Name no column."
            )
        if not isinstance(value, str):
            malformed.add(file, line, "is not a JSON string")
            continue
        try:
            yield line, value.encode(), ""
        except UnicodeEncodeError:
            malformed.add(file, line, HALF_SURROGATE)


def _texts_in(cell: Any) -> list[bytes] | None:
    """The texts of a cell, or None if it holds anything else."""
    if isinstance(cell, str):
        return [cell.encode()]
    if isinstance(cell, bytes):
        return [cell] if is_utf8(cell) else None
    if not isinstance(cell, list):
        return None
    texts = []
    for item in cell:
        inner = _texts_in(item)
        if inner is None:
            return None
        texts += inner
    return texts


def _why_no_text(row: Any, column: Column) -> str:
    if not isinstance(row, dict):
        return "is not a JSON object"
    cell = value_at(row, column.keys)
    if isinstance(cell, bytes):
        return NOT_UTF8
    if cell is not None:
        return f"has something other than a string as its {column.name!r}"
    parent = value_at(row, column.keys[:-1])
    if isinstance(parent, dict) and column.keys[-1] in parent:
        return f"has null as its {column.name!r}"
    return f"has no {column.name!r}"
