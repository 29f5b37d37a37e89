"""Finding tokens by text, pattern, id, type or script."""

import math
import re
import time
from collections.abc import Collection
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

from mergescope import limits
from mergescope.analysis.ids import parse_ids
from mergescope.analysis.vocabulary import SCRIPTS, kind_name, scripts, shown
from mergescope.errors import MergescopeError
from mergescope.spec import Kind, Vocabulary
from mergescope.strings import Strings

SearchMode = Literal["text", "regex", "id"]

_ID_RANGE = re.compile(r"(\d{1,18})\s*(?:-|–|\.\.)\s*(\d{1,18})")
_ID_OR_RANGE = re.compile(rf"{_ID_RANGE.pattern}|(\d{{1,18}})")
_REPEAT_COUNT = re.compile(r"\{([^,}]*)")
_VERBOSE_FLAG = re.compile(r"\(\?[a-zA-Z\d]*x")
_MOST_REPEATS = 100_000
# What `display.visible` writes in place of whitespace, a stray byte and a hidden character.
_SIGN = re.compile(r"([␣↵⇥␍])|‹([0-9A-F]{2})›|‹U\+((?:10|[0-9A-F])?[0-9A-F]{4})›")
_WHITESPACE = {"␣": " ", "↵": "\n", "⇥": "\t", "␍": "\r"}


def search(
    vocabulary: Vocabulary,
    query: str = "",
    mode: SearchMode = "text",
    kinds: Collection[str] = (),
    script: str | None = None,
) -> NDArray[np.int64]:
    """Return the ids of the tokens that match a query, and have one of these kinds and this script.

    Text is looked for in a token's bytes, in its stored spelling (`Ġthe`) and as tables show it (`␣the`), and exact
    matches come first. A regex is matched against a token's text. Ids are a list that may hold ranges: `13, 100-120`.
    """
    if not query or (mode == "id" and query.isspace()):
        found = np.arange(len(vocabulary))
    elif mode == "text":
        found = _containing(vocabulary, query)
    elif mode == "regex":
        found = _matching(shown(vocabulary), query)
    else:
        found = _numbered(len(vocabulary), query)
    if kinds:
        wanted = [kind for kind in range(256) if kind_name(kind) in kinds]
        found = found[np.isin(vocabulary.kinds[found], wanted)]
    return found if script is None else found[scripts(vocabulary)[found] == SCRIPTS.index(script)]


def ids_outside(size: int, query: str) -> list[str]:
    """Return what a query by id asks for beyond a vocabulary's size: 10 and `3, 8-12, 40` -> ["10-12", "40"]."""
    outside = []
    for first, last in _id_ranges(query):
        if first < 0 or last >= size:
            first = first if first < 0 else max(first, size)
            outside.append(f"{first}-{last}" if first < last else str(first))
    return outside


def _containing(vocabulary: Vocabulary, query: str) -> NDArray[np.int64]:
    typed = query.encode("utf-8", "surrogatepass")
    searches = [(vocabulary.contents, typed), (vocabulary.spellings, typed)]
    if (meant := _without_signs(query)) and meant != typed:
        searches += [(vocabulary.contents, meant), (vocabulary.spellings, meant)]
    holds = np.zeros(len(vocabulary), bool)
    equals = np.zeros(len(vocabulary), bool)
    for strings, wanted in searches:
        places = _occurrences(strings.data, wanted)
        # The first occurrence at or after each token's start must also end inside it.
        firsts = np.append(places, len(strings.data))[np.searchsorted(places, strings.starts)]
        inside = firsts + len(wanted) <= strings.ends
        holds |= inside
        equals |= inside & (strings.lengths == len(wanted))
    # `<0x61>` stands for "a" too, but is not the token that someone who types "a" is after.
    is_fallback = vocabulary.kinds == Kind.BYTE
    ranked = (equals & ~is_fallback, equals & is_fallback, holds & ~equals)
    return np.concatenate([np.flatnonzero(group) for group in ranked])


def _without_signs(query: str) -> bytes:
    """`␣caf‹C3›` -> b" caf\\xc3". A dotted circle only carries a mark that starts a token."""

    def meaning(sign: re.Match[str]) -> str:
        whitespace, byte, point = sign.groups()
        if byte:
            return bytes.fromhex(byte).decode("utf-8", "surrogateescape")
        return chr(int(point, 16)) if point else _WHITESPACE[whitespace]

    try:
        return _SIGN.sub(meaning, query.removeprefix("◌")).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # A lone surrogate, which no token holds.
        return b""


def _occurrences(data: NDArray[np.uint8], query: bytes) -> NDArray[np.int64]:
    places = np.flatnonzero(data[: max(0, len(data) - len(query) + 1)] == query[0])
    for offset, byte in enumerate(query[1:], 1):
        places = places[data[places + offset] == byte]
    return places


def _matching(strings: Strings, source: str) -> NDArray[np.int64]:
    find = _compiled(source).search
    deadline = time.monotonic() + limits.PATTERN_SECONDS + len(strings) * 1e-5
    try:
        found = [
            token
            for token, text in enumerate(strings)
            if find(text.decode("utf-8", "surrogateescape"), timeout=max(0.0, deadline - time.monotonic()))
        ]
    except (TimeoutError, MemoryError):
        raise MergescopeError("The pattern backtracks too much, and was stopped. Remove a nested repeat.") from None
    return np.array(found, np.int64)


def _compiled(source: str) -> regex.Pattern[str]:
    # `regex` unrolls counted repeats as it compiles, and nothing can interrupt that.
    counts = (int(re.sub(r"\D", "", count).lstrip("0")[:9] or 1) for count in _REPEAT_COUNT.findall(source))
    if len(source) > 1000 or math.prod(counts) > _MOST_REPEATS or _VERBOSE_FLAG.search(source):
        raise MergescopeError("The pattern is too large. Keep it short, with small repeat counts and no (?x).")
    try:
        return regex.compile(source, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise MergescopeError(f"This is not a valid pattern: {error}.") from None


def _numbered(size: int, query: str) -> NDArray[np.int64]:
    """In the order of the query, and each id once."""
    is_taken = np.zeros(size, bool)
    found = [np.empty(0, np.int64)]
    for first, last in _id_ranges(query):
        ids = np.arange(min(max(first, 0), size), min(last + 1, size))
        found.append(ids[~is_taken[ids]])
        is_taken[ids] = True
    return np.concatenate(found)


def _id_ranges(query: str) -> list[tuple[int, int]]:
    """`13, 120-100` -> [(13, 13), (100, 120)]."""
    if not _ID_OR_RANGE.sub("", query).strip(" ,;[]\t\n"):
        pairs = [(int(first or single), int(last or single)) for first, last, single in _ID_OR_RANGE.findall(query)]
        return [(min(pair), max(pair)) for pair in pairs]
    if _ID_RANGE.search(query):
        raise MergescopeError("Write ids and ranges with commas between them, as in 13, 100-120.")
    return [(token, token) for token in parse_ids(query)]  # A printed tensor, say.
