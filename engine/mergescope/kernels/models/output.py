"""What every model shares: appending ids, dealing with text that has no token, and logging what it did."""

from mergescope.kernels.runtime.intrinsics import rarely
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import MergeEvent
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PieceList, Work

# Why a token is in the output. `trace.Cause` explains them.
MODEL, WHOLE_CHUNK, BYTE_FALLBACK, UNKNOWN, ADDED_TOKEN, WRAP = range(6)

# What becomes of text that has neither byte tokens nor an unknown token.
DROP, DROP_BYTES, ERROR = range(3)


class NoToken(Exception):
    """The runtime fails on the text that `work.failed_start` and `work.failed_end` mark."""


class FallbackRule(Struct):
    """`spec.Fallback`, for kernels."""

    byte_ids: Ints  # -1 where a byte has no token.
    unknown: int  # The unknown token, or -1.
    fuses: bool  # A run of unknowns gives one id.
    otherwise: int


@inline
def emit(work: Work, token: int, start: int, end: int, cause: int) -> None:
    """Append an id. A trace also keeps the range of the text that it stands for, and its cause."""
    index = work.id_count
    reserve(work, "ids", index + 1)[index] = token
    work.id_count = index + 1
    if rarely(work.tracing):
        span = reserve(work, "token_spans", index + 1)[index]
        span.start = start
        span.end = end
        span.cause = cause


@inline
def end_chunk(work: Work, chunks: PieceList, chunk: int) -> None:
    """A model calls this after it has emitted a chunk's ids."""
    reserve(chunks, "id_ends", chunks.count)[chunk] = work.id_count


@routine
def log_event(work: Work, kind: int, start: int, end: int, token: int) -> MergeEvent:
    """Add a row to `work.merge_events`, and return it."""
    event = reserve(work, "merge_events", work.merge_event_count + 1)[work.merge_event_count]
    work.merge_event_count += 1
    event.kind = kind
    event.start = start
    event.end = end
    event.token = token
    return event


@inline
def has_all_bytes(rule: FallbackRule, text: Bytes, start: int, end: int) -> bool:
    """Whether each of these bytes has a byte token."""
    lowest = 0
    for at in range(start, end):
        lowest = min(lowest, rule.byte_ids[text[at]])
    return lowest == 0


@routine
def fall_back(rule: FallbackRule, work: Work, start: int, end: int, after_unknown: bool) -> bool:
    """Emit what stands for text that has no token. Returns whether that is the unknown token."""
    text = work.text.data
    if not has_all_bytes(rule, text, start, end):
        if rule.unknown >= 0:
            if not (after_unknown and rule.fuses):
                emit(work, rule.unknown, start, end, UNKNOWN)
            elif work.tracing:
                work.token_spans[work.id_count - 1].end = end
            return True
        if rule.otherwise == ERROR:
            work.failed_start = start
            work.failed_end = end
            raise NoToken
        if rule.otherwise == DROP:
            return False
    for at in range(start, end):
        if rule.byte_ids[text[at]] >= 0:
            emit(work, rule.byte_ids[text[at]], at, at + 1, BYTE_FALLBACK)
    return False
