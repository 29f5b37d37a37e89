"""JSON Lines, a JSON array of the same rows, and indented JSON objects. A row is an object, or a bare string."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import orjson

from mergescope import limits
from mergescope.corpus.blocks import NOT_UTF8, Malformed, UnreadableFile
from mergescope.corpus.columns import (
    BATCH_BYTES,
    BATCH_ROWS,
    MAX_DEPTH,
    Column,
    ColumnChoice,
    Holds,
    RowBatch,
    RowSource,
    value_at,
)
from mergescope.corpus.files import HEAD_BYTES, OpenFile

# The columns are the keys of the first rows: this many rows, or as many as fit in a file's head.
_SAMPLED_ROWS = 1000
_SAMPLED_ITEMS = 20  # Of each list in a row.
_MOST_COLUMNS = 2000
_ERROR_KEYS = {("error",), ("detail",), ("message",)}
_HOLDS_BY_TYPE: dict[type, Holds] = {str: "text", dict: "nested"}

# How a file may start. The first: an object with a key, perhaps inside arrays.
_FIRST_OBJECT = re.compile(rb'\s*(\[\s*)*(?=\{\s*")')
# An array of objects, strings or arrays.
_ARRAY = re.compile(rb'\s*\[\s*(\{|"|\[|\]|$)')
# A whole array on the first line and another on the next, which is JSON Lines.
_LINES_OF_ARRAYS = re.compile(rb"\s*\[[^\r\n]*\][ \t]*[\r\n]+\[")
# An object that the first line leaves open, and that the next line goes on with.
_INDENTED_OBJECT = re.compile(rb'\s*\{([^\r\n]*[^}\s])?[ \t]*[\r\n]\s*("|\}|[ \t]\{)')
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()

_SizedRow = tuple[int, Any, int]  # Line, value, and the number of bytes that it took.


def looks_like_json(file: OpenFile, choice: ColumnChoice) -> bool:
    """Whether the file starts with a JSON object that has the text's key, or that only more JSON follows."""
    start = _FIRST_OBJECT.match(file.head)
    if start is None:
        return False
    text = file.head[start.end() :].decode(errors="replace")
    try:
        first, end = _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        # The head may end inside a long first row. Parsing then fails on the head's last line.
        head_is_cut = len(file.head) > HEAD_BYTES // 2
        return head_is_cut and "\n" not in text[error.pos :].strip()
    except (ValueError, RecursionError):
        return False
    following = text[end:].lstrip("\ufeff \t\r\n")[:1]
    return choice.names_text(first) or following in ("", ",", "]", "{")


def json_table(file: OpenFile, malformed: Malformed) -> RowSource:
    """Reads the first rows at once, since their keys are the columns."""
    is_array = bool(_ARRAY.match(file.head)) and not _LINES_OF_ARRAYS.match(file.head)
    rows = _values(file, is_array) if is_array or _INDENTED_OBJECT.match(file.head) else _lines(file)
    sample = []
    sampled_bytes = 0
    for line, value, size in rows:
        sample.append((line, value, size))
        sampled_bytes += size
        if len(sample) == _SAMPLED_ROWS or sampled_bytes > HEAD_BYTES:
            break
    holds: dict[tuple[str, ...], Holds] = {}
    for _, value, _ in sample:
        _note_columns(value, (), holds)

    columns = [Column(keys, kind) for keys, kind in holds.items()]
    # A file of one object is more often settings, or a server's error, than data. Its only string is then no text.
    is_lone_object = len(sample) == 1 and not is_array and sampled_bytes <= HEAD_BYTES
    is_one_row = file.suffix in (".jsonl", ".ndjson") and holds.keys().isdisjoint(_ERROR_KEYS)
    return RowSource(
        columns,
        lambda _: _batches(file.name, chain(sample, rows), malformed),
        columns_are_sampled=len(sample) == _SAMPLED_ROWS or sampled_bytes > HEAD_BYTES,
        may_guess_text=is_one_row or not is_lone_object,
        rows_are_lists=all(isinstance(value, list) for _, value, _ in sample),
    )


def _batches(file: str, sized_rows: Iterable[_SizedRow], malformed: Malformed) -> Iterator[RowBatch]:
    """A batch also ends before a line that is not JSON, so that faults are listed in the file's order."""
    lines: list[int] = []
    rows: list[Any] = []
    batch_bytes = 0
    for line, value, size in sized_rows:
        is_bad = type(value) is _BadLine
        if not is_bad:
            lines.append(line)
            rows.append(value)
            batch_bytes += size
        if rows and (is_bad or batch_bytes >= BATCH_BYTES or len(rows) == BATCH_ROWS):
            yield RowBatch(lines, partial(_cells, rows), rows.copy)
            lines = []
            rows = []
            batch_bytes = 0
        if is_bad:
            malformed.add(file, line, value.reason)
    if rows:
        yield RowBatch(lines, partial(_cells, rows), rows.copy)


def _cells(rows: list[Any], key: str) -> list[Any]:
    return [row.get(key) if type(row) is dict else value_at(row, (key,)) for row in rows]


def _note_columns(value: Any, keys: tuple[str, ...], holds: dict[tuple[str, ...], Holds]) -> None:
    """Records in `holds` what is found at `keys` and below. Text in any row makes a column one of text."""
    if isinstance(value, list):
        for item in value[:_SAMPLED_ITEMS]:
            if not isinstance(item, list):
                _note_columns(item, keys, holds)
    if keys and holds.get(keys, "other") == "other":
        holds[keys] = _HOLDS_BY_TYPE.get(type(value), "other")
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


def _values(file: OpenFile, is_array: bool) -> Iterator[_SizedRow]:
    """The items of an array, or each of some indented objects. They are numbered from 1."""
    text = _JsonText(file)
    number = 0
    in_array = False
    try:
        while character := text.next_character():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                text.at += 1
            elif character == "," and in_array:
                text.at += 1
            else:
                value, size = text.next_value()
                number += 1
                yield number, value, size
        if in_array:
            raise ValueError("it has no end")
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        reason = f"starts as a JSON {'array' if is_array else 'object'}, but row {number + 1:,} is broken ({cause})"
        raise UnreadableFile(file.name, reason, "Mend it, or write one JSON object on each line.") from error


class _JsonText:
    """A window on a file's text. It grows until it holds a whole value."""

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        # A byte that is not UTF-8 becomes a lone surrogate, so that only its own row is left out.
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text = ""
        self.at = 0

    def next_character(self) -> str:
        """Moves past any whitespace, and returns the character there, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self.at)):
            self.at = len(self._text)
            if not self._read_more():
                return ""
        self.at = found.start()
        return found[0]

    def next_value(self) -> tuple[Any, int]:
        """Parses the value that starts here, and returns it with its length."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self.at)
                break
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
        size = end - self.at
        self.at = end
        return value, size

    def _read_more(self) -> bool:
        unread = self._text[self.at :]
        if len(unread) > limits.MAX_ROW_BYTES:
            raise ValueError(f"it does not end within {limits.MAX_ROW_BYTES:,} bytes")
        data = self._file.stream.read(max(len(unread), HEAD_BYTES))
        self._text = unread + self._decoder.decode(data, final=not data)
        self.at = 0
        return bool(data)
