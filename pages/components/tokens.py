"""Coloured tokens with their ids."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope import Tokenizer
from mergescope.analysis import vocabulary
from mergescope.analysis.explore.lessons.losses import drops_spaces
from mergescope.display import visible
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.spec import Vocabulary
from pages.components import component

MOST_TOKENS = 5_000
_LONGEST_LABEL = 160
_MARKS = {
    Cause.WHOLE_CHUNK: "whole",
    Cause.BYTE_FALLBACK: "fallback",
    Cause.UNKNOWN: "unknown",
    Cause.ADDED_TOKEN: "added",
    Cause.WRAP: "wrap",
}
_MARK_OF_CAUSE = np.array([_MARKS.get(cause, "") for cause in Cause], object)


def label(data: bytes) -> str:
    """`visible`, cut short if the text is very long."""
    return visible(data) if len(data) <= _LONGEST_LABEL else f"{visible(data.decode('utf-8', 'ignore')[:80])}…"


def token_strip(
    tokenizer: Tokenizer, tokens: Trace | ArrayLike, *, key: str, marked: Iterable[int] = (), spelled: bool = False
) -> None:
    """The tokens of a trace, or some ids. Those at the positions in `marked` get a red frame."""
    count = len(tokens.ids if isinstance(tokens, Trace) else np.asarray(tokens))
    data = strip_data(tokenizer, tokens, slice(MOST_TOKENS))
    data |= {"marked": [int(index) for index in marked if index < MOST_TOKENS], "more": max(0, count - MOST_TOKENS)}
    component.mount("tokens", data | {"spelled": spelled}, key=key)


def strip_data(tokenizer: Tokenizer, tokens: Trace | ArrayLike, window: slice = slice(None)) -> dict[str, Any]:
    """What `drawTokens` in tokens.js draws. An id may lie outside the vocabulary."""
    data: dict[str, Any] = {}
    if isinstance(tokens, Trace):
        ids = tokens.ids[window].tolist()
        starts, ends = tokens.byte_offsets[window].T.tolist()
        data = {"starts": starts, "ends": ends, "marks": _MARK_OF_CAUSE[tokens.causes[window]].tolist()}
    else:
        ids = np.asarray(tokens, np.int64)[window].tolist()
    return data | {"ids": ids, "cards": cards(tokenizer, ids), "characters": split_characters(tokenizer, ids)}


def without_dropped_spaces(tokenizer: Tokenizer, data: dict[str, Any]) -> dict[str, Any]:
    """The result of `strip_data`, with each token labelled as it is stored if the tokenizer keeps no spaces."""
    if not drops_spaces(tokenizer):
        return data
    relabelled = {token: [spelling, spelling, *rest] for token, (_, spelling, *rest) in data["cards"].items()}
    return data | {"cards": relabelled}


def cards(tokenizer: Tokenizer, ids: Iterable[int]) -> dict[str, list[Any]]:
    """For each id: its label, stored spelling, bytes in hex, type, rank and score."""
    words = tokenizer.spec.vocabulary
    known = np.array([token for token in set(ids) if 0 <= token < len(words)], np.int64)
    ranks = vocabulary.ranks(tokenizer)
    scores = vocabulary.scores(tokenizer)
    nothing = [None] * len(known)
    described = _describer(words)
    return {
        str(token): [*described(token), rank, score]
        for token, rank, score in zip(
            known.tolist(),
            nothing if ranks is None else ranks[known].tolist(),
            nothing if scores is None else scores[known].tolist(),
            strict=True,
        )
    }


@vocabulary.per_vocabulary
def _describer(words: Vocabulary) -> Callable[[int], tuple[str, str, str, str]]:
    # The columns, not the vocabulary, so that this cache does not keep its own key alive.
    shown = vocabulary.shown(words)
    spellings = words.spellings
    contents = words.contents
    kinds = words.kinds

    @lru_cache(8192)
    def described(token: int) -> tuple[str, str, str, str]:
        content = contents[token]
        in_hex = content[:48].hex(" ").upper() + (" …" if len(content) > 48 else "")
        return label(shown[token]), label(spellings[token]), in_hex, vocabulary.kind_name(kinds[token])

    return described


def split_characters(tokenizer: Tokenizer, ids: list[int]) -> list[tuple[int, int, str]]:
    """(first, count, text) for each run of tokens that only together make whole characters."""
    contents = tokenizer.spec.vocabulary.contents
    tokens = np.array(ids, np.int64)
    known = (tokens >= 0) & (tokens < len(contents))
    texts = contents.take(np.where(known, tokens, 0)).blanked(~known)
    filled = texts.lengths > 0
    continues = np.zeros(len(ids), bool)
    continues[filled] = texts.data[texts.starts[filled]] & 0xC0 == 0x80
    runs = []
    for first, stop in _runs(continues):
        joined = b"".join(texts[index] for index in range(first, stop))
        if stop - first > 1 and len(joined.decode("utf-8", "surrogateescape")) < len(joined):
            runs.append((first, stop - first, label(joined)))
    return runs


def _runs(continues: NDArray[np.bool_]) -> list[list[int]]:
    """Each stretch of true values, with the place before it: 0 1 1 0 -> [[0, 3]]."""
    edges = np.flatnonzero(np.diff(continues, prepend=False, append=False)).reshape(-1, 2)
    return (edges - [1, 0]).clip(0).tolist()
