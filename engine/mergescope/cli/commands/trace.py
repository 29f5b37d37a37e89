"""`mergescope trace`: every stage of one text."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from mergescope.cli import common
from mergescope.display import counted
from mergescope.errors import MergescopeError

if TYPE_CHECKING:
    from mergescope.pipeline.trace.result import Trace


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
    data = common.read_text(text, escapes)
    trace_of: Callable[[bytes], Trace] = partial(
        tokenizer.trace, add_special=add_special, parse_special=parse_special, by_word=not whole_text
    )
    if as_json:
        from mergescope.cli.trace_json import print_trace

        trace = trace_of(data)
        _check_chunks(chunks, len(trace.chunks))
        print_trace(trace, () if no_steps else set(chunks) or range(len(trace.chunks)))
    else:
        from mergescope.cli.trace_view import excerpt_of, show_trace

        excerpt = excerpt_of(data, tokenizer.encode(data, add_special, parse_special), trace_of, chunks)
        _check_chunks(chunks, excerpt.chunk_count)
        show_trace(excerpt, () if no_steps else chunks or range(excerpt.chunk_count), asked=bool(chunks))


def _check_chunks(chunks: tuple[int, ...], count: int) -> None:
    for chunk in chunks:
        if chunk < 0:
            raise MergescopeError(f"There is no chunk {chunk}: chunks are numbered from 0.")
        if chunk >= count:
            total = counted(count, "chunk")
            raise MergescopeError(f"There is no chunk {chunk}: the text has {total}, numbered from 0.")
