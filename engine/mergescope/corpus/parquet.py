"""Parquet, a few rows at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mergescope.corpus.blocks import Malformed, Row
from mergescope.corpus.columns import Wanted, group_name
from mergescope.corpus.files import OpenFile, check_expansion
from mergescope.corpus.text import NOT_UTF8, is_utf8
from mergescope.errors import MergescopeError

_BATCH_BYTES = 1 << 20
_MAX_BATCH_ROWS = 1024
_STREAMING = {"buffer_size": _BATCH_BYTES, "pre_buffer": False}


def parquet_columns(file: OpenFile) -> list[str]:
    with _table(file) as table:
        return list(table.schema_arrow.names)


def parquet_rows(file: OpenFile, wanted: Wanted, malformed: Malformed) -> Iterator[Row]:
    with _table(file) as table:
        schema = table.schema_arrow
        textual = [field.name for field in schema if _holds_text(field.type)]
        nested = [field.name for field in schema if pa.types.is_nested(field.type)]
        column, group = wanted.choose(file.name, schema.names, textual + nested)
        if column not in textual:
            raise MergescopeError(
                f"{file.name}: the column {column!r} holds {schema.field(column).type}, not text. Choose another."
            )
        number = 0
        for batch in _batches(file, table, column, group):
            groups = repeat("") if group is None else map(group_name, batch[group].to_pylist())
            for text, label in zip(batch[column].cast(pa.large_binary()).to_pylist(), groups, strict=False):
                number += 1
                if text is None:
                    malformed.add(file.name, number, f"has null as its {column!r}")
                elif is_utf8(text):
                    yield number, text, label
                else:
                    malformed.add(file.name, number, NOT_UTF8)


def _batches(file: OpenFile, table: pq.ParquetFile, column: str, group: str | None) -> Iterator[pa.RecordBatch]:
    stored, unpacked, names = file.raw.seek(0, os.SEEK_END), 0, list({column, group or column})
    parts = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    check_expansion(file.name, stored, sum(part.total_byte_size for part in parts))
    dictionaries = pq.ParquetFile(file.raw, metadata=table.metadata, read_dictionary=names, **_STREAMING)
    for index, part in enumerate(parts):
        usual = part.total_byte_size // max(part.num_rows, 1)
        row_bytes = max(usual, _longest_repeatable(dictionaries, index, names) // 16, 1)
        rows = min(max(_BATCH_BYTES // row_bytes, 1), _MAX_BATCH_ROWS)
        for batch in table.iter_batches(rows, [index], names, use_threads=False):
            unpacked += sum(map(_unpacked_size, batch.columns))
            check_expansion(file.name, stored, unpacked)
            yield batch


def _longest_repeatable(dictionaries: pq.ParquetFile, part: int, names: list[str]) -> int:
    """A value in a row group's dictionary is stored once, however many rows it is copied out for."""
    try:
        first = next(dictionaries.iter_batches(1, [part], names, use_threads=False))
    except (StopIteration, OSError, pa.ArrowNotImplementedError):  # No rows, or an encoding that has no dictionary.
        return 0
    lengths = (pc.binary_length(cells.dictionary) for cells in first.columns if _is_text_dictionary(cells))
    return max((pc.max(column).as_py() or 0 for column in lengths), default=0)


def _is_text_dictionary(cells: pa.Array) -> bool:
    return pa.types.is_dictionary(cells.type) and _holds_text(cells.type)


def _unpacked_size(cells: pa.Array) -> int:
    if not _is_text_dictionary(cells):
        return cells.nbytes
    return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()


def _holds_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


@contextmanager
def _table(file: OpenFile) -> Iterator[pq.ParquetFile]:
    if file.gzipped or not file.raw.seekable():
        raise MergescopeError(
            f"{file.name} is Parquet, which cannot be read from gzip or a pipe. Give the file itself."
        )
    try:
        yield pq.ParquetFile(file.raw, **_STREAMING)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise MergescopeError(
            f"{file.name} is a damaged or incomplete Parquet file ({error}). Fetch it again."
        ) from error
