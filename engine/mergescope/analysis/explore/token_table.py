"""Tokens as columns, for a table or a download."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis import vocabulary
from mergescope.display import visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace

_CAUSES = np.array([cause.name.lower().replace("_", " ") for cause in Cause], object)


def token_columns(tokenizer: Tokenizer, ids: NDArray[np.integer]) -> dict[str, Any]:
    """A rank is None for a token that no merge builds."""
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


def trace_columns(tokenizer: Tokenizer, trace: Trace) -> dict[str, Any]:
    """One row for each token. `start` and `end` count bytes of the input."""
    starts, ends = trace.byte_offsets.T
    places = {"start": starts, "end": ends, "chunk": trace.token_chunks, "cause": _CAUSES[trace.causes]}
    return token_columns(tokenizer, trace.ids) | places
