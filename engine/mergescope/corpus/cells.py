"""Turns the rows of a table, whatever its format, into blocks of documents."""

import json
from collections.abc import Iterator
from typing import Any

from mergescope.corpus.blocks import HALF_SURROGATE, NOT_UTF8, Block, Malformed, UnreadableFile
from mergescope.corpus.columns import Column, ColumnChoice, RowBatch, RowSource, group_name, no_group_column, value_at
from mergescope.corpus.text import is_utf8

_ROWS_TO_FIND_GROUP = 100_000  # A group column that none of these rows has is taken for a misspelling.
_WHOLE_ROW = Column((), "text")  # Where each row is a bare string.


def cell_blocks(
    file: str, table: RowSource, choice: ColumnChoice, by_column: bool, malformed: Malformed
) -> Iterator[Block]:
    """One document for each chosen cell of each row. A cell that holds a list of texts gives one for each."""
    if not table.columns and choice.first_name is not None and next(table.read(None), None):
        raise UnreadableFile(file, f"has no column {choice.first_name!r}, since its rows are not objects", "Name none.")
    if table.columns:
        columns = choice.text_columns(file, table)
    else:
        columns = [_WHOLE_ROW]
        choice = ColumnChoice((), None)
    for batch, groups in _grouped_batches(file, table, choice, columns):
        block = _plain_block(file, batch, columns[0], groups) if len(columns) == 1 else None
        block = block or _checked_block(file, batch, columns, groups, by_column, malformed)
        if block.texts:
            yield block


def whole_row_blocks(file: str, table: RowSource, choice: ColumnChoice) -> Iterator[Block]:
    """One document for each row: the whole of it, as JSON."""
    for batch, groups in _grouped_batches(file, table, choice, None):
        texts = [json.dumps(row, default=str).encode() for row in batch.rows()]
        yield Block(file, texts, list(batch.lines), groups, whole_rows=True)


def _grouped_batches(
    file: str, table: RowSource, choice: ColumnChoice, needed: list[Column] | None
) -> Iterator[tuple[RowBatch, list[str]]]:
    """Each batch with the group of each of its rows. It may lack the columns that are not `needed`."""
    column = choice.group_column(file, table)
    keys = None if needed is None else {each.keys[0] for each in (*needed, column) if each and each.keys}
    if column is None:
        for batch in table.read(keys):
            yield batch, [""] * len(batch.lines)
        return
    seen = column in table.columns
    rows = 0
    for batch in table.read(keys):
        values = _cells(batch, column)
        seen = seen or any(value is not None for value in values)
        rows += len(values)
        if not seen and rows > _ROWS_TO_FIND_GROUP:
            break
        yield batch, _group_names(values)
    if not seen:
        raise no_group_column(file, column.name, table.columns)


def _cells(batch: RowBatch, column: Column) -> list[Any]:
    if not column.keys:
        return batch.rows()
    cells = batch.cells(column.keys[0])
    inner_keys = column.keys[1:]
    return [value_at(cell, inner_keys) for cell in cells] if inner_keys else cells


def _group_names(values: list[Any]) -> list[str]:
    if set(map(type, values)) != {str}:
        return list(map(group_name, values))
    names = {value: group_name(value) for value in set(values)}
    return list(map(names.__getitem__, values))


def _plain_block(file: str, batch: RowBatch, column: Column, groups: list[str]) -> Block | None:
    """The usual case, which is quick: every cell is a string. None if one is not."""
    try:
        return Block(file, list(map(str.encode, _cells(batch, column))), list(batch.lines), groups)
    except (TypeError, UnicodeEncodeError):
        return None


def _checked_block(
    file: str, batch: RowBatch, columns: list[Column], groups: list[str], by_column: bool, malformed: Malformed
) -> Block:
    block = Block(file, [], [], [])
    for line, row, group in zip(batch.lines, batch.rows(), groups, strict=True):
        for column in columns:
            try:
                texts = _texts_in(value_at(row, column.keys))
            except UnicodeEncodeError:
                malformed.add(file, line, HALF_SURROGATE)
                continue
            if texts is None:
                malformed.add(file, line, _why_no_text(row, column))
                continue
            block.texts.extend(texts)
            block.lines.extend([line] * len(texts))
            block.groups.extend([column.name if by_column else group] * len(texts))
    return block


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
    if not column.keys:
        return "is not a JSON string"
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
