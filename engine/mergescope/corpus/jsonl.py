"""JSON Lines, a JSON array of the same rows, and indented JSON objects. A row is an object, or a bare string."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import orjson

from mergescope import limits
from mergescope.corpus.blocks import NOT_UTF8, Malformed, UnreadableFile
from mergescope.corpus.columns import MAX_DEPTH, Column, ColumnChoice, RowSource
from mergescope.corpus.files import HEAD_BYTES, OpenFile

# The columns are the keys of the first rows: this many rows, or as many as fit in a file's head.
_SAMPLED_ROWS = 1000
_SAMPLED_ITEMS = 20  # Of each list in a row.
_MOST_COLUMNS = 2000

_FIRST_OBJECT = re.compile(rb'\s*(\[\s*)*(?=\{\s*")')
_ARRAY = re.compile(rb'\s*\[\s*(\{|"|\[|\]|$)')
_LINES_OF_ARRAYS = re.compile(rb"\s*\[[^\r\n]*\][ \t]*[\r\n]+\[")
_INDENTED_OBJECT = re.compile(rb'\s*\{([^\r\n]*[^}\s])?[ \t]*[\r\n]\s*("|\}|[ \t]\{)')
_SPACES = re.compile(r"\s*")

_SizedRow = tuple[int, Any, int]  # Line, value, and the number of bytes that it took.


def looks_like_json(file: OpenFile, choice: ColumnChoice) -> bool:
    """Whether the file starts with a JSON object that has the text's key, or that only more JSON follows."""
    start = _FIRST_OBJECT.match(file.head)
    if start is None:
        return False
    text = file.head[start.end() :].decode(errors="replace")
    try:
        first, end = json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        # The head may end inside a long first row.
        head_is_cut = len(file.head) > HEAD_BYTES // 2
        return head_is_cut and "\n" not in text[error.pos : -100]
    except (ValueError, RecursionError):
        return False
    following = text[end:].lstrip("\ufeff \t\r\n")[:1]
    return choice.names_text(first) or following in ("", ",", "]", "{")


def json_table(file: OpenFile, malformed: Malformed) -> RowSource:
    is_array = _ARRAY.match(file.head) and not _LINES_OF_ARRAYS.match(file.head)
    rows = _whole_file(file) if is_array or _INDENTED_OBJECT.match(file.head) else _lines(file)
    sample = []
    sampled_bytes = 0
    for row in rows:
        sample.append(row)
        sampled_bytes += row[2]
        if len(sample) == _SAMPLED_ROWS or sampled_bytes > HEAD_BYTES:
            break
    holds: dict[tuple[str, ...], Literal["text", "nested", "other"]] = {}
    for _, value, _ in sample:
        _note_columns(value, (), holds)

    def read(keys: object) -> Iterator[tuple[int, Any]]:
        for line, value, _ in chain(sample, rows):
            if type(value) is _BadLine:
                malformed.add(file.name, line, value.reason)
            else:
                yield line, value

    columns = [Column(keys, kind) for keys, kind in holds.items()]
    # One object in a .json file is more often settings than data, so its only string is not taken for the text.
    is_lone_object = len(sample) == 1 and not is_array and sampled_bytes <= HEAD_BYTES
    may_guess_text = not is_lone_object or file.suffix in (".jsonl", ".ndjson")
    return RowSource(columns, read, columns_are_sampled=True, may_guess_text=may_guess_text)


def _note_columns(
    value: Any, keys: tuple[str, ...], holds: dict[tuple[str, ...], Literal["text", "nested", "other"]]
) -> None:
    """Records in `holds` what is found at `keys` and below. Text in any row makes a column one of text."""
    if isinstance(value, list):
        for item in value[:_SAMPLED_ITEMS]:
            if not isinstance(item, list):
                _note_columns(item, keys, holds)
    if keys and holds.get(keys, "other") == "other":
        holds[keys] = "text" if isinstance(value, str) else "nested" if isinstance(value, dict) else "other"
    if isinstance(value, dict) and len(keys) < MAX_DEPTH:
        for key, item in value.items():
            if len(holds) < _MOST_COLUMNS or not keys:
                _note_columns(item, (*keys, key), holds)


class _BadLine:
    def __init__(self, reason: str) -> None:
        self.reason = reason


def _lines(file: OpenFile) -> Iterator[_SizedRow]:
    for number, line in enumerate(file.lines(), 1):
        try:
            yield number, orjson.loads(line), len(line)
        except orjson.JSONDecodeError:
            # Files that were joined keep their byte-order marks.
            if stripped := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, _parse_leniently(stripped), len(line)


def _parse_leniently(line: bytes) -> Any:
    """Python's own parser also takes NaN, which Python writes though it is not JSON."""
    try:
        return json.loads(line.decode())
    except UnicodeDecodeError:
        return _BadLine(NOT_UTF8)
    except json.JSONDecodeError as error:
        return _BadLine(f"is not JSON ({error.msg})")
    except (ValueError, RecursionError):
        return _BadLine("is not JSON (too deep or too long)")


def _whole_file(file: OpenFile) -> Iterator[_SizedRow]:
    """The items of an array, or each of some indented objects. They are numbered from 1."""
    data = file.stream.read(limits.MAX_ROW_BYTES + 1)
    shape = "array" if _ARRAY.match(file.head) else "object"
    if len(data) > limits.MAX_ROW_BYTES:
        reason = f"is one JSON {shape} of more than {limits.MAX_ROW_BYTES:,} bytes"
        raise UnreadableFile(file.name, reason, "Turn it into JSON Lines, as `jq -c '.[]'` does.")
    rows: list[Any] = []
    try:
        # A byte that is not UTF-8 becomes a lone surrogate, so that only its own row is left out.
        text = data.decode(errors="surrogateescape").strip()
        at = 0
        while at < len(text):
            value, end = json.JSONDecoder().raw_decode(text, at)
            rows += value if isinstance(value, list) else [value]
            at = _SPACES.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError) as error:
        reason = f"starts as a JSON {shape} but is not one ({error})"
        raise UnreadableFile(file.name, reason, "Write one JSON object on each line.") from error
    return ((number, value, 0) for number, value in enumerate(rows, 1))
