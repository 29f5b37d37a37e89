"""`mergescope trace`: every stage of one text."""

from functools import cache
from typing import TYPE_CHECKING, Any

import click

from mergescope.cli import common
from mergescope.display import counted
from mergescope.errors import MergescopeError

if TYPE_CHECKING:
    from mergescope.pipeline.trace.merge_steps import Working
    from mergescope.pipeline.trace.result import Piece, Trace


@common.subcommand
@common.text_arguments
@click.option(
    "--chunk", "chunks", type=int, multiple=True, metavar="N", help="Show this chunk's steps. The first is 0."
)
@click.option("--no-steps", is_flag=True, help="Show only the stages.")
@click.option("--whole-text", is_flag=True, help="Step a model that has no split stage in its true order, not by word.")
@common.special_options
@common.override_options
def command(
    file: str,
    text: str | None,
    escapes: bool,
    chunks: tuple[int, ...],
    no_steps: bool,
    whole_text: bool,
    add_special: bool,
    parse_special: bool,
    as_json: bool,
    **overrides: Any,
) -> None:
    """Show what each stage does to a text, and why each merge won.

    Without TEXT it reads standard input. Of a long text, the start is shown; --json holds all of it.
    """
    tokenizer = common.open_tokenizer(file, **overrides)
    trace = tokenizer.trace(common.read_text(text, escapes), add_special, parse_special, by_word=not whole_text)
    for chunk in chunks:
        if not 0 <= chunk < len(trace.chunks):
            total = counted(len(trace.chunks), "chunk")
            raise MergescopeError(f"There is no chunk {chunk}: the text has {total}, numbered from 0.")
    stepped = () if no_steps else chunks or range(len(trace.chunks))
    if as_json:
        common.print_json(_as_data(trace, set(stepped)))
    else:
        from mergescope.cli.trace_view import show_trace

        show_trace(trace, stepped, asked=bool(chunks))


def _bytes(data: bytes) -> dict[str, str]:
    return {"text": data.decode("utf-8", "replace"), "hex": data.hex()}


def _piece(piece: "Piece") -> dict[str, Any]:
    return _bytes(piece.data) | {"start": piece.start, "end": piece.end, "added_token": piece.added_token}


def _steps(working: "Working | None") -> dict[str, Any] | None:
    if working is None:
        return None
    fields = {name: value for name, value in vars(working).items() if name != "chunk"}
    return common.plain({"kind": type(working).__name__.lower()} | fields)


def _as_data(trace: "Trace", stepped: set[int]) -> dict[str, Any]:
    vocabulary, worked = trace.spec.vocabulary, {}

    def steps(index: int, piece: "Piece") -> dict[str, Any] | None:
        if (key := (piece.data, piece.added_token)) not in worked:
            worked[key] = _steps(trace.steps(index))
        return worked[key]

    @cache
    def described(token_id: int) -> dict[str, str]:
        spelling = vocabulary.spellings[token_id].decode("utf-8", "replace")
        return _bytes(vocabulary.contents[token_id]) | {"spelling": spelling}

    return {
        "tokenizer": trace.spec.about.name,
        "runtime": trace.spec.about.runtime,
        "ids": trace.ids,
        "fragments": map(_piece, trace.fragments),
        "normalized": map(_piece, trace.normalized),
        "by_word": trace.by_word,
        "chunks": (
            _piece(piece) | {"branch": piece.branch, "steps": steps(index, piece) if index in stepped else None}
            for index, piece in enumerate(trace.chunks)
        ),
        "tokens": (
            token._asdict() | {"cause": token.cause.name.lower()} | described(token.id) for token in trace.tokens
        ),
        "dropped": trace.dropped,
    }
