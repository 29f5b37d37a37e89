"""The vocabulary and the merges, read without making a Python object for each entry."""

import re
from typing import Any, NamedTuple, NoReturn

import numpy as np
import orjson
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats.files import File, check_limit, damaged, read_json, read_utf8
from mergescope.formats.json_nodes import Node
from mergescope.kernels.parsing.json_tables import next_key, read_entries
from mergescope.strings import Strings

# The shape of one entry, as the kernel is told it: `s` is a string and `n` is a number.
IDS = b"s:n"
SCORES = b"[s,n]"
PAIRS = b"[s,s]"
LINES = b"s"

_ENTRIES = {IDS: "a token and its id", SCORES: "a token and its score", PAIRS: "a pair of tokens", LINES: "a string"}
_TENS = np.array([float(10**power) for power in range(309)])


class JsonTable(NamedTuple):
    shape: bytes
    texts: Strings  # Two for each entry of `PAIRS`.
    numbers: NDArray[np.float64] = np.empty(0)


def read_document(file: File) -> Node:
    """A tokenizer.json, with a `JsonTable` in place of `model.vocab` and of `model.merges`."""
    data = read_utf8(file)
    array = np.frombuffer(data, np.uint8)
    rest: list[bytes] = []  # The file up to `copied`, with null in place of each table.
    tables = {}
    at = copied = depth = 0
    section = b""
    while True:
        start, end, at, depth = next_key(array, at, depth)
        if start < 0:
            break
        key, opener = data[start:end], data[at : at + 1]
        if depth == 1:
            section = key
        elif section == b"model" and (key, opener) in ((b"vocab", b"{"), (b"vocab", b"["), (b"merges", b"[")):
            shape = _shape_at(data, at, key)
            rest += data[copied:at], b"null"
            tables[key.decode()], at = _read_table(file, array, at, shape, f"model.{key.decode()}")
            copied = at
    try:
        document = Node(file, orjson.loads(b"".join([*rest, data[copied:]])))
    except orjson.JSONDecodeError:
        _fail(file, "its JSON is not valid")
    document["model"].get(dict).update(tables)
    return document


def _shape_at(data: bytes, at: int, key: bytes) -> bytes:
    """The shape of the entries of the vocabulary or merges that start at this place."""
    if key == b"vocab":
        return IDS if data.startswith(b"{", at) else SCORES
    return PAIRS if re.compile(rb"\[\s*\[").match(data, at) else LINES


def without_tables(document: Node) -> dict[str, Any]:
    """The settings of a tokenizer.json: everything but its vocabulary and merges."""
    model = {key: value for key, value in document["model"].value.items() if not isinstance(value, JsonTable)}
    return document.value | {"model": model}


def read_ids(file: File) -> JsonTable:
    """A vocab.json."""
    data = read_utf8(file).strip()
    end = -1
    if data.startswith(b"{"):
        table, end = _read_table(file, np.frombuffer(data, np.uint8), 0, IDS, "the vocabulary")
    if end != len(data):
        _fail(file, "it is not an object of tokens and ids")
    return table


def _read_table(file: File, data: NDArray[np.uint8], at: int, shape: bytes, place: str) -> tuple[JsonTable, int]:
    what, limit = ("merges", limits.MAX_MERGES) if shape in (PAIRS, LINES) else ("tokens", limits.MAX_TOKENS)
    # Room for the most that the rest of the file could hold. Pages that are never written cost nothing.
    room = min((len(data) - at) // (len(shape) + 2) + 1, limit + 1)
    strings, numbers = shape.count(b"s"), shape.count(b"n")
    text, bounds = np.empty(len(data) - at + 1, np.uint8), np.empty(room * strings + 1, np.int64)
    digits, powers = np.empty(room * numbers), np.empty(room * numbers, np.int32)
    bounds[0] = 0
    end, count = read_entries(data, at, np.frombuffer(shape, np.uint8), text, bounds[1:], digits, powers)
    check_limit(file, f"or more {what}", count, limit)
    if end < 0:
        _fail(file, f"entry {count + 1:,} of {place} is not {_ENTRIES[shape]}")
    bounds.resize(count * strings + 1, refcheck=False)
    text.resize(bounds[-1], refcheck=False)
    values = _scaled(digits[: count * numbers], powers[: count * numbers])
    if not np.isfinite(values).all():
        raise damaged(file, f"entry {np.argmin(np.isfinite(values)) + 1:,} of {place} has too large a number")
    return JsonTable(shape, Strings(text, bounds[:-1], bounds[1:]), values), end


def _scaled(digits: NDArray[np.float64], powers: NDArray[np.int32]) -> NDArray[np.float64]:
    """Digits times powers of ten, rounded twice as the JSON parser of tokenizers rounds them.

    A quarter of T5's scores then miss the nearest double, and that decides ties between segmentations.
    """
    if not powers.any():
        return digits.copy()
    with np.errstate(over="ignore", under="ignore"):
        for _ in range(2):
            step = np.clip(powers, -308, 308)
            digits, powers = np.where(step < 0, digits / _TENS[abs(step)], digits * _TENS[abs(step)]), powers - step
    return digits


def _fail(file: File, cause: str) -> NoReturn:
    read_json(file)  # If the fault is one of syntax, this says where.
    raise damaged(file, cause)
