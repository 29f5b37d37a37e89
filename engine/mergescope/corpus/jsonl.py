"""JSON Lines, and a JSON array of the same records. A record is an object, or the text itself as a string."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import orjson

from mergescope import limits
from mergescope.corpus.blocks import Malformed, Row
from mergescope.corpus.columns import Wanted, group_name
from mergescope.corpus.files import OpenFile
from mergescope.corpus.text import HALF_SURROGATE, NOT_UTF8
from mergescope.errors import MergescopeError

_SAMPLE = 100  # Records whose keys make the list of columns.
_MAY_HOLD_TEXT = str, list, dict  # So that an `id` is not taken for the text of a record that has `messages`.
_ARRAY = re.compile(rb"\s*\[\s*(\{|\"|\]|$)")


class _Unreadable(NamedTuple):
    reason: str


def json_columns(file: OpenFile) -> list[str]:
    """The keys of the first record, if the file starts as JSON Lines or an array of objects does."""
    start = re.match(rb"\s*(\[\s*)?(?=\{)", file.head)
    if start is None:
        return []
    rest = file.head[start.end() :]
    with suppress(ValueError, RecursionError):
        first = rest if start[1] else re.split(rb"[\r\n]", rest, maxsplit=1)[0]
        return list(json.JSONDecoder().raw_decode(first.decode(errors="replace"))[0])
    # The head may end inside a long first record.
    return [] if b"\n" in rest else [key.decode(errors="replace") for key in re.findall(rb'[{,] ?"(\w+)":', rest)]


def json_rows(file: OpenFile, wanted: Wanted, malformed: Malformed) -> Iterator[Row]:
    records = _elements(file) if _ARRAY.match(file.head) else _lines(file)
    sample = []
    for number, record in islice(records, _SAMPLE):
        sample.append((number, record))
        if isinstance(record, dict) and wanted.text_among(record) and wanted.group in (None, *record):
            break
    objects = [record for _, record in sample if isinstance(record, dict)]
    column = group = None
    if objects:
        names = dict.fromkeys(key for record in objects for key in record)
        textual = {key for record in objects for key, value in record.items() if isinstance(value, _MAY_HOLD_TEXT)}
        column, group = wanted.choose(file.name, names, textual)
    for number, record in chain(sample, records):
        is_object = type(record) is dict
        text = record.get(column) if is_object else None if column else record
        if type(text) is not str:
            malformed.add(file.name, number, _lack(record, column))
            continue
        try:
            yield number, text.encode(), "" if group is None else group_name(record.get(group))
        except UnicodeEncodeError:
            malformed.add(file.name, number, HALF_SURROGATE)


def _lack(record: Any, column: str | None) -> str:
    if isinstance(record, _Unreadable):
        return record.reason
    if column is None:
        return "is not a JSON string"
    if not isinstance(record, dict):
        return "is not a JSON object"
    if column not in record:
        return f"has no {column!r}"
    return f"has {'null' if record[column] is None else 'something other than a string'} as its {column!r}"


def _lines(file: OpenFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError:
            # Python writes NaN, which is not JSON, and files that were joined keep their byte-order marks.
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    yield number, json.loads(line.decode())
                except UnicodeDecodeError:
                    yield number, _Unreadable(NOT_UTF8)
                except (ValueError, RecursionError) as error:
                    yield number, _Unreadable(f"is not JSON ({getattr(error, 'msg', 'too deep or too long')})")


def _elements(file: OpenFile) -> Iterator[tuple[int, Any]]:
    data = file.stream.read(limits.MAX_ROW_BYTES + 1)
    if len(data) > limits.MAX_ROW_BYTES:
        raise MergescopeError(
            f"{file.name} is one JSON array of more than {limits.MAX_ROW_BYTES:,} bytes. "
            "Turn it into JSON Lines, as `jq -c '.[]'` does."
        )
    try:
        return enumerate(json.loads(data.decode()), 1)
    except (ValueError, RecursionError) as error:
        raise MergescopeError(
            f"{file.name} starts as a JSON array but is not one ({error}). Write one JSON object on each line."
        ) from error
