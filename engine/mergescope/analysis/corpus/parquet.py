"""Parquet, a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat

import pyarrow as pa
import pyarrow.parquet as pq

from mergescope.analysis.corpus.blocks import Malformed, Row
from mergescope.analysis.corpus.columns import Wanted, group_name
from mergescope.analysis.corpus.files import OpenFile, check_expansion
from mergescope.analysis.corpus.text import NOT_UTF8, is_utf8
from mergescope.errors import MergescopeError

_BATCH_BYTES = 1 << 20
_MAX_BATCH_ROWS = 1024


def parquet_columns(file: OpenFile) -> list[str]:
    with _table(file) as table:
        return list(table.schema_arrow.names)


def parquet_rows(file: OpenFile, wanted: Wanted, malformed: Malformed) -> Iterator[Row]:
    with _table(file) as table:
        schema = table.schema_arrow
        textual = [field.name for field in schema if _holds_text(field.type)]
        column, group = wanted.choose(file.name, schema.names, textual)
        if column not in textual:
            raise MergescopeError(
                f"{file.name}: the column {column!r} holds {schema.field(column).type}, not text. Choose another."
            )
        stored, number, unpacked = file.raw.seek(0, 2), 0, 0
        parts = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        check_expansion(file.name, stored, sum(part.total_byte_size for part in parts))
        for index, part in enumerate(parts):
            rows = min(max(_BATCH_BYTES * part.num_rows // max(part.total_byte_size, 1), 1), _MAX_BATCH_ROWS)
            for batch in table.iter_batches(rows, [index], list({column, group or column}), use_threads=False):
                unpacked += batch.nbytes
                check_expansion(file.name, stored, unpacked)
                groups = repeat("") if group is None else map(group_name, batch[group].to_pylist())
                for text, label in zip(batch[column].cast(pa.large_binary()).to_pylist(), groups, strict=False):
                    number += 1
                    if text is None:
                        malformed.add(file.name, number, f"has null as its {column!r}")
                    elif is_utf8(text):
                        yield number, text, label
                    else:
                        malformed.add(file.name, number, NOT_UTF8)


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
        yield pq.ParquetFile(file.raw, buffer_size=_BATCH_BYTES, pre_buffer=False)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise MergescopeError(
            f"{file.name} is a damaged or incomplete Parquet file ({error}). Fetch it again."
        ) from error
