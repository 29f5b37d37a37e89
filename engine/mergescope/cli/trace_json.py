"""Prints a trace as one line of JSON. That is some hundred times the size of the text, so it is never held whole."""

import json
import sys
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.pipeline.trace.merge_steps import MergeSteps
from mergescope.pipeline.trace.result import Cause, Pieces, Trace
from mergescope.report.json import plain

_ROWS_AT_ONCE = 4096
_REMEMBERED = 1 << 15  # Texts and tokens repeat, so the JSON of this many of each is kept.


def print_trace(trace: Trace, stepped: Container[int]) -> None:
    """Print all of a trace, with the steps of the chunks whose indices are in `stepped`."""
    about = trace.spec.about
    write = sys.stdout.write
    write(f"{{{_members({'tokenizer': about.name, 'runtime': about.runtime})}")
    _print_list("ids", (str(token_id) for (token_id,) in _rows(trace.ids)))
    _print_list("fragments", (f"{{{piece}}}" for piece in _pieces(trace.fragments)))
    _print_list("normalized", (f"{{{piece}}}" for piece in _pieces(trace.normalized)))
    write(f", {_members({'by_word': trace.by_word})}")
    _print_list("chunks", _chunks(trace, stepped))
    _print_list("tokens", _tokens(trace))
    _print_list("dropped", (f"[{start}, {end}]" for start, end in _rows(*trace.dropped.T)))
    write("}\n")


def _print_list(name: str, items: Iterator[str]) -> None:
    sys.stdout.write(f', "{name}": [{next(items, "")}')
    for item in items:
        sys.stdout.write(f", {item}")
    sys.stdout.write("]")


def _members(values: dict[str, Any]) -> str:
    """The JSON of an object, without its braces."""
    return json.dumps(plain(values), allow_nan=False)[1:-1]


def _rows(*columns: NDArray[np.integer]) -> Iterator[tuple[int, ...]]:
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        yield from zip(*(column[start : start + _ROWS_AT_ONCE].tolist() for column in columns), strict=True)


def _index_or_null(index: int) -> str:
    return "null" if index < 0 else str(index)


@lru_cache(maxsize=_REMEMBERED)
def _text_members(data: bytes) -> str:
    return _members({"text": data.decode("utf-8", "replace"), "hex": data.hex()})


def _pieces(pieces: Pieces) -> Iterator[str]:
    """Each piece's members."""
    for data, (start, end, token) in zip(_texts(pieces), _rows(*pieces.spans.T, pieces.added_tokens), strict=True):
        yield f'{_text_members(data)}, "start": {start}, "end": {end}, "added_token": {_index_or_null(token)}'


def _texts(pieces: Pieces) -> Iterator[bytes]:
    data = pieces.texts.data.tobytes()
    return (data[start:end] for start, end in _rows(pieces.texts.starts, pieces.texts.ends))


def _chunks(trace: Trace, stepped: Container[int]) -> Iterator[str]:
    chunks = trace.chunks
    branches = [json.dumps(plain(name)) for name in (*chunks.branch_names, None)]  # So that -1 gives null.
    known_steps: dict[bytes, str] = {}
    columns = zip(_pieces(chunks), _texts(chunks), _rows(chunks.branches, chunks.added_tokens), strict=True)
    for index, (members, data, (branch, added_token)) in enumerate(columns):
        steps = "null"
        if index in stepped and added_token < 0:
            steps = known_steps.get(data) or _steps(trace.steps(index))
            if len(known_steps) < _REMEMBERED:
                known_steps[data] = steps
        yield f'{{{members}, "branch": {branches[branch]}, "steps": {steps}}}'


def _steps(steps: MergeSteps | None) -> str:
    fields = {name: value for name, value in vars(steps).items() if name != "chunk"}
    return f"{{{_members({'kind': type(steps).__name__.lower()} | fields)}}}"


def _tokens(trace: Trace) -> Iterator[str]:
    vocabulary = trace.spec.vocabulary
    causes = [cause.name.lower() for cause in Cause]

    @lru_cache(maxsize=_REMEMBERED)
    def described(token_id: int) -> str:
        spelling = vocabulary.spellings[token_id].decode("utf-8", "replace")
        return f"{_text_members(vocabulary.contents[token_id])}, {_members({'spelling': spelling})}"

    for token_id, start, end, chunk, cause in _rows(trace.ids, *trace.byte_offsets.T, trace.token_chunks, trace.causes):
        place = f'"start": {start}, "end": {end}, "chunk": {_index_or_null(chunk)}'
        yield f'{{"id": {token_id}, {place}, "cause": "{causes[cause]}", {described(token_id)}}}'
