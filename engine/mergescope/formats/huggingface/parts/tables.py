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
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])


class JsonTable(NamedTuple):
    """The entries of a vocabulary or a list of merges, by column."""

    shape: bytes
    texts: Strings  # Two for each entry of `PAIRS`.
    numbers: NDArray[np.float64] = np.empty(0)  # The ids or the scores.


def read_document(file: File) -> Node:
    """Return a tokenizer.json, with a `JsonTable` in place of `model.vocab` and of `model.merges`.

    Those two are nearly all of the file, so a kernel reads them. What is left is small, and is parsed as usual.
    """
    data = read_utf8(file)
    array = np.frombuffer(data, np.uint8)
    rest: list[bytes] = []  # The file up to `copied`, with null in place of each table.
    tables = {}
    at = 0
    copied = 0
    depth = 0
    section = b""  # The top-level key that `at` is under.
    while True:
        start, end, at, depth = next_key(array, at, depth)
        if start < 0:
            break
        key = data[start:end]
        opener = data[at : at + 1]
        if depth == 1:
            section = key
        elif section == b"model" and (key, opener) in ((b"vocab", b"{"), (b"vocab", b"["), (b"merges", b"[")):
            shape = _shape_at(data, at, key)
            rest += [data[copied:at], b"null"]
            table, at = _read_table(file, array, at, shape, f"model.{key.decode()}")
            tables[key.decode()] = table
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
    """Return the tokens and ids of a vocab.json."""
    data = read_utf8(file).strip()
    end = -1
    if data.startswith(b"{"):
        table, end = _read_table(file, np.frombuffer(data, np.uint8), 0, IDS, "the vocabulary")
    if end != len(data):
        _fail(file, "it is not an object of tokens and ids")
    return table


def _read_table(file: File, data: NDArray[np.uint8], at: int, shape: bytes, place: str) -> tuple[JsonTable, int]:
    """Return the table that starts at `at`, and where it ends. `place` names it in error messages."""
    is_merges = shape in (PAIRS, LINES)
    what = "merges" if is_merges else "tokens"
    limit = limits.MAX_MERGES if is_merges else limits.MAX_TOKENS
    strings_per_entry = shape.count(b"s")
    numbers_per_entry = shape.count(b"n")

    # Allocate for the most entries that the rest of the file could hold. Memory that is never written costs nothing.
    bytes_left = len(data) - at
    smallest_entry = len(shape) + 2
    most_entries = min(bytes_left // smallest_entry + 1, limit + 1)
    text = np.empty(bytes_left + 1, np.uint8)
    bounds = np.empty(most_entries * strings_per_entry + 1, np.int64)
    # The kernel gives each number as its digits and a power of ten: 1.25 is 125 and -2.
    digits = np.empty(most_entries * numbers_per_entry)
    powers = np.empty(most_entries * numbers_per_entry, np.int32)
    bounds[0] = 0
    end, count = read_entries(data, at, np.frombuffer(shape, np.uint8), text, bounds[1:], digits, powers)
    check_limit(file, f"or more {what}", count, limit)
    if end < 0:
        _fail(file, f"entry {count + 1:,} of {place} is not {_ENTRIES[shape]}")
    bounds.resize(count * strings_per_entry + 1, refcheck=False)
    text.resize(bounds[-1], refcheck=False)
    values = _scaled(digits[: count * numbers_per_entry], powers[: count * numbers_per_entry])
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
        for _ in range(2):  # A double reaches only 1e308, so a larger power takes a second step.
            step = np.clip(powers, -308, 308)
            factors = _POWERS_OF_TEN[abs(step)]
            digits = np.where(step < 0, digits / factors, digits * factors)
            powers = powers - step
    return digits


def _fail(file: File, cause: str) -> NoReturn:
    read_json(file)  # If the fault is one of syntax, this says where.
    raise damaged(file, cause)
