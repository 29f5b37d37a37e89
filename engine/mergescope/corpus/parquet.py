"""Parquet, a few rows at a time."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mergescope.corpus.blocks import NOT_UTF8, Malformed, UnreadableFile
from mergescope.corpus.columns import BATCH_BYTES, BATCH_ROWS, Column, ColumnChoice, RowBatch, RowSource
from mergescope.corpus.files import OpenFile, check_expansion

_STREAMING = {"buffer_size": BATCH_BYTES, "pre_buffer": False}
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


@contextmanager
def parquet_table(file: OpenFile, choice: ColumnChoice, malformed: Malformed) -> Iterator[RowSource]:
    with file.seekable_contents() as raw:
        with _reporting_damage(file.name):
            parquet = pq.ParquetFile(raw, **_STREAMING)
            schema = parquet.schema_arrow
            columns = [column for field in schema for column in _columns((field.name,), field.type)]

        def read(keys: Collection[str] | None) -> Iterator[RowBatch]:
            if keys is not None:
                _check_text_types(file.name, choice, table, schema)
            first = 1
            with _reporting_damage(file.name):
                for batch in _batches(file.name, raw, parquet, schema.names if keys is None else list(keys)):
                    yield from _valid_rows(file.name, batch, first, malformed)
                    first += len(batch)

        table = RowSource(columns, read, may_guess_text=True)
        yield table


def _columns(keys: tuple[str, ...], kind: pa.DataType) -> Iterator[Column]:
    """The column at `keys` and those nested in it. A list counts as its items do."""
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    if pa.types.is_struct(kind):
        yield Column(keys, "nested")
        for field in kind:
            yield from _columns((*keys, field.name), field.type)
    else:
        yield Column(keys, "text" if kind in _TEXT_TYPES else "other")


def _check_text_types(file: str, choice: ColumnChoice, table: RowSource, schema: pa.Schema) -> None:
    """Refuses a column of numbers at once, where reading it would list every row."""
    for column in choice.text_columns(file, table):
        if column.holds != "text":
            reason = f"has a column {column.keys[0]!r} that holds {schema.field(column.keys[0]).type}, not text"
            raise UnreadableFile(file, reason, "Choose another.")


def _valid_rows(file: str, batch: pa.RecordBatch, first: int, malformed: Malformed) -> Iterator[RowBatch]:
    """The batch, whose first row has the number `first`, without any row that holds a string that is not UTF-8."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:
        if len(batch) == 1:
            malformed.add(file, first, NOT_UTF8)
            return
        for at in range(len(batch)):
            yield from _valid_rows(file, batch.slice(at, 1), first + at, malformed)
        return

    def converted(values: pa.RecordBatch | pa.Array) -> list[Any]:
        with _reporting_damage(file):
            return values.to_pylist()

    def rows() -> list[Any]:
        """Whole rows go to chat templates, which take only what JSON can hold."""
        found = converted(batch)
        for name in [field.name for field in batch.schema if _holds_objects(field.type)]:
            for row in found:
                row[name] = _with_objects_as_text(row[name])
        return found

    yield RowBatch(list(range(first, first + len(batch))), lambda key: converted(batch[key]), rows)


def _with_objects_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_objects_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_objects_as_text, value))
    return value if isinstance(value, str | bytes | int | float | None) else str(value)


def _holds_objects(kind: pa.DataType) -> bool:
    """Whether Python gets something like a date or a decimal for some part of such a value."""
    is_object = pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType)
    return is_object or any(_holds_objects(kind.field(index).type) for index in range(kind.num_fields))


def _batches(file: str, raw: BinaryIO, parquet: pq.ParquetFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    """The named columns, in batches of about `BATCH_BYTES`."""
    stored = raw.seek(0, os.SEEK_END)
    row_groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
    check_expansion(file, stored, sum(row_group.total_byte_size for row_group in row_groups))
    leaves = [leaf.path for leaf in parquet.schema]
    dictionaries = pq.ParquetFile(raw, metadata=parquet.metadata, read_dictionary=leaves, **_STREAMING)
    unpacked = 0
    for index, row_group in enumerate(row_groups):
        usual_row_bytes = row_group.total_byte_size // max(row_group.num_rows, 1)
        row_bytes = max(usual_row_bytes, _longest_in_dictionary(dictionaries, index, names) // 16, 1)
        batch_rows = min(max(BATCH_BYTES // row_bytes, 1), BATCH_ROWS)
        for batch in parquet.iter_batches(batch_rows, [index], names, use_threads=False):
            unpacked += sum(map(_unpacked_size, batch.columns))
            check_expansion(file, stored, unpacked)
            yield batch


def _longest_in_dictionary(dictionaries: pq.ParquetFile, row_group: int, names: list[str]) -> int:
    """A value in a row group's dictionary is stored once, so the stored size hides how large its rows become."""
    try:
        first = next(dictionaries.iter_batches(1, [row_group], names, use_threads=False))
    except (StopIteration, OSError, pa.ArrowNotImplementedError):  # No rows, or an encoding that has no dictionary.
        return 0
    leaves = [leaf for cells in first.columns for leaf in _leaves(cells) if _is_text_dictionary(leaf)]
    return max((pc.max(pc.binary_length(leaf.dictionary)).as_py() or 0 for leaf in leaves), default=0)


def _leaves(cells: pa.Array) -> Iterator[pa.Array]:
    """The flat arrays that a column of lists or structs is made of."""
    if pa.types.is_struct(cells.type):
        for field in cells.flatten():
            yield from _leaves(field)
    elif pa.types.is_nested(cells.type):
        yield from _leaves(cells.values)
    else:
        yield cells


def _is_text_dictionary(cells: pa.Array) -> bool:
    return pa.types.is_dictionary(cells.type) and cells.type.value_type in _TEXT_TYPES


def _unpacked_size(cells: pa.Array) -> int:
    if not _is_text_dictionary(cells):
        return cells.nbytes
    return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()


@contextmanager
def _reporting_damage(file: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
        raise UnreadableFile(file, f"is a damaged or incomplete Parquet file ({error})", "Fetch it again.") from error
