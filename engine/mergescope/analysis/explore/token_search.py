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
from mergescope.spec import Vocabulary
from mergescope.strings import Strings

Mode = Literal["text", "regex", "id"]

_ID_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:-|–|\.\.)\s*(\d{1,18})\s*")
_COUNT = re.compile(r"\{([^,}]*)")
_VERBOSE = re.compile(r"\(\?[a-zA-Z\d]*x")
_MOST_REPEATS = 100_000


def search(
    vocabulary: Vocabulary, query: str = "", mode: Mode = "text", kinds: Collection[str] = (), script: str | None = None
) -> NDArray[np.int64]:
    """The ids that match. Text is looked for in a token's bytes and in its stored spelling, and exact matches come
    first. A regex is matched against a token's text. Ids may be a list, or a range such as `100-120`."""
    if not query:
        found = np.arange(len(vocabulary))
    elif mode == "text":
        found = _containing(vocabulary, query.encode("utf-8", "surrogatepass"))
    elif mode == "regex":
        found = _matching(shown(vocabulary), query)
    else:
        found = _numbered(len(vocabulary), query)
    if kinds:
        wanted = [kind for kind in range(256) if kind_name(kind) in kinds]
        found = found[np.isin(vocabulary.kinds[found], wanted)]
    return found if script is None else found[scripts(vocabulary)[found] == SCRIPTS.index(script)]


def _containing(vocabulary: Vocabulary, query: bytes) -> NDArray[np.int64]:
    holds, equals = np.zeros((2, len(vocabulary)), bool)
    for strings in (vocabulary.contents, vocabulary.spellings):
        places = _occurrences(strings.data, query)
        # The first occurrence at or after each token's start must also end inside it.
        firsts = np.append(places, len(strings.data))[np.searchsorted(places, strings.starts)]
        inside = firsts + len(query) <= strings.ends
        holds |= inside
        equals |= inside & (strings.lengths == len(query))
    return np.concatenate([np.flatnonzero(equals), np.flatnonzero(holds & ~equals)])


def _occurrences(data: NDArray[np.uint8], query: bytes) -> NDArray[np.int64]:
    places = np.flatnonzero(data[: max(0, len(data) - len(query) + 1)] == query[0])
    for offset, byte in enumerate(query[1:], 1):
        places = places[data[places + offset] == byte]
    return places


def _matching(strings: Strings, source: str) -> NDArray[np.int64]:
    find, deadline = _compiled(source).search, time.monotonic() + limits.PATTERN_SECONDS + len(strings) * 1e-5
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
    counts = (int(re.sub(r"\D", "", count).lstrip("0")[:9] or 1) for count in _COUNT.findall(source))
    if len(source) > 1000 or math.prod(counts) > _MOST_REPEATS or _VERBOSE.search(source):
        raise MergescopeError("The pattern is too large. Keep it short, with small repeat counts and no (?x).")
    try:
        return regex.compile(source, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise MergescopeError(f"This is not a valid pattern: {error}.") from None


def _numbered(size: int, query: str) -> NDArray[np.int64]:
    if span := _ID_RANGE.fullmatch(query):
        return np.arange(min(int(span[1]), size), min(int(span[2]) + 1, size))
    return np.array([token for token in dict.fromkeys(parse_ids(query)) if 0 <= token < size], np.int64)
