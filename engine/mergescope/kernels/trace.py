"""Encode a text, and say where in the input each token came from."""

from mergescope.kernels.encode import Program, reset, run_program, start_text
from mergescope.kernels.models.output import WRAP
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.records import TracedToken
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import STARTS_INPUT, Work
from mergescope.kernels.text import utf8
from mergescope.kernels.text.origins import origin_of


@inline
def _count_characters(work: Work, data: Bytes) -> None:
    characters_before = reserve(work, "characters_before", len(data) + 1)
    count = 0
    for at in range(len(data)):
        characters_before[at] = count
        count += not utf8.is_continuation(data[at])
    characters_before[len(data)] = count


@inline
def _set_offsets(work: Work, token: TracedToken, start: int, end: int) -> None:
    """A token that holds part of a character spans all of it, when counted in characters."""
    token.byte_start = start
    token.byte_end = end
    token.character_end = work.characters_before[end]
    token.character_start = max(work.characters_before[start + 1] - 1, 0) if start < end else token.character_end


@routine
def _add_wrapping(work: Work, first: int, ids: Ints, position: int) -> None:
    for index in range(len(ids)):
        token = work.traced_tokens[first + index]
        token.id = ids[index]
        token.cause = WRAP
        token.start = -1
        token.end = -1
        _set_offsets(work, token, position, position)


@struct_kernel
def trace_text(program: Program, work: Work, data: Bytes) -> int:
    """Fill `work.traced_tokens`, and return their number."""
    reset(program, work, STARTS_INPUT, True)
    start_text(program, work, data, 0, len(data))
    run_program(program, work)

    _count_characters(work, data)
    first = len(program.before)
    count = first + work.id_count + len(program.after)
    tokens = reserve(work, "traced_tokens", count)
    _add_wrapping(work, 0, program.before, 0)
    for index in range(work.id_count):
        span = work.token_spans[index]
        token = tokens[first + index]
        token.id = work.ids[index]
        token.cause = span.cause
        token.start = span.start
        token.end = span.end
        start, end = origin_of(work.text, span.start, span.end)
        _set_offsets(work, token, start, end)
    _add_wrapping(work, first + work.id_count, program.after, len(data))
    return count
