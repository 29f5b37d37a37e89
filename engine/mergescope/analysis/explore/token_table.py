"""Tokens as columns, for a table or a download."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis import vocabulary
from mergescope.display import visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace

_CAUSES = np.array([cause.name.lower().replace("_", " ") for cause in Cause], object)


def token_columns(tokenizer: Tokenizer, ids: NDArray[np.integer]) -> dict[str, Any]:
    """Return one row for each id. A rank is None for a token that no merge builds."""
    words = tokenizer.spec.vocabulary
    distinct, back = np.unique(ids, return_inverse=True)
    described: dict[str, Any] = {
        "token": [visible(text) for text in vocabulary.shown(words).take(distinct)],
        "stored as": [visible(text) for text in words.spellings.take(distinct)],
        "bytes": [text.hex(" ").upper() for text in words.contents.take(distinct)],
        "type": [vocabulary.kind_name(kind) for kind in words.kinds[distinct].tolist()],
        "script": [vocabulary.SCRIPTS[script] for script in vocabulary.scripts(words)[distinct].tolist()],
    }
    if (ranks := vocabulary.ranks(tokenizer)) is not None:
        described["rank"] = [None if rank < 0 else rank for rank in ranks[distinct].tolist()]
    columns = {"id": ids} | {name: np.array(values, object)[back] for name, values in described.items()}
    scores = vocabulary.scores(tokenizer)
    return columns if scores is None else columns | {"score": scores[ids]}


def sorted_ids(tokenizer: Tokenizer, ids: NDArray[np.int64], column: str, descending: bool) -> NDArray[np.int64]:
    """Return the ids in the order of one of `token_columns`. Ties keep their order, and tokens with no rank go last."""
    keys = _sort_keys(tokenizer, column)
    if keys is None:
        return ids
    keys = keys[ids].astype(np.float64)
    return ids[np.argsort(-keys if descending else keys, kind="stable")]


def _sort_keys(tokenizer: Tokenizer, column: str) -> NDArray[Any] | None:
    """A number for each token, or None if this tokenizer has no such column. NaN sorts last."""
    words = tokenizer.spec.vocabulary
    match column:
        case "id":
            return np.arange(len(words))
        case "token":
            return _places_by_token(words)
        case "stored as":
            return _places_by_spelling(words)
        case "bytes":
            return _places_by_bytes(words)
        case "type":
            return _places([vocabulary.kind_name(kind) for kind in range(256)])[words.kinds]
        case "script":
            return _places(vocabulary.SCRIPTS)[vocabulary.scripts(words)]
        case "rank":
            ranks = vocabulary.ranks(tokenizer)
            return None if ranks is None else np.where(ranks < 0, np.nan, ranks)
        case "score":
            return vocabulary.scores(tokenizer)
    return None


def _places(texts: Iterable[str] | Iterable[bytes]) -> NDArray[np.int64]:
    """Each text's place in sorted order: b a c -> 1 0 2."""
    listed: list[Any] = list(texts)
    places = np.empty(len(listed), np.int64)
    places[sorted(range(len(listed)), key=listed.__getitem__)] = np.arange(len(listed))
    return places


_places_by_token = vocabulary.per_vocabulary(lambda words: _places(vocabulary.shown(words)))
_places_by_spelling = vocabulary.per_vocabulary(lambda words: _places(words.spellings))
_places_by_bytes = vocabulary.per_vocabulary(lambda words: _places(words.contents))


def trace_columns(tokenizer: Tokenizer, trace: Trace) -> dict[str, Any]:
    """One row for each token. `start` and `end` count bytes of the input."""
    starts, ends = trace.byte_offsets.T
    places = {"start": starts, "end": ends, "chunk": trace.token_chunks, "cause": _CAUSES[trace.causes]}
    return token_columns(tokenizer, trace.ids) | places
