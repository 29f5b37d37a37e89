"""Append ids, and deal with text that has no token."""

from mergescope.kernels.runtime.intrinsics import rarely
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import Work, note

# As in `trace.Cause`.
MODEL, WHOLE_CHUNK, BYTE_FALLBACK, UNKNOWN, ADDED_TOKEN = range(5)
DROP, DROP_BYTES, ERROR = range(3)


class NoToken(Exception):
    """The runtime fails on the text that `work.failed_start` and `work.failed_end` mark."""


class FallbackRule(Struct):
    byte_ids: Ints  # -1 where a byte has no token.
    unknown: int  # Or -1.
    fuses: bool
    otherwise: int


@inline
def emit(work: Work, token: int, start: int, end: int, cause: int) -> None:
    reserve(work, "ids", work.id_count + 1)[work.id_count] = token
    work.id_count += 1
    if rarely(work.tracing):
        note(work.token_spans, start, end, cause, 0)


@inline
def has_all_bytes(rule: FallbackRule, text: Bytes, start: int, end: int) -> bool:
    lowest = 0
    for at in range(start, end):
        lowest = min(lowest, rule.byte_ids[text[at]])
    return lowest == 0


@routine
def fall_back(rule: FallbackRule, work: Work, start: int, end: int, after_unknown: bool) -> bool:
    """Emit what stands for this text. Returns whether that is the unknown token."""
    text = work.text.data
    if not has_all_bytes(rule, text, start, end):
        if rule.unknown >= 0:
            if not (after_unknown and rule.fuses):
                emit(work, rule.unknown, start, end, UNKNOWN)
            elif work.tracing:
                work.token_spans.rows[4 * work.token_spans.count - 3] = end
            return True
        if rule.otherwise == ERROR:
            work.failed_start, work.failed_end = start, end
            raise NoToken
        if rule.otherwise == DROP:
            return False
    for at in range(start, end):
        if rule.byte_ids[text[at]] >= 0:
            emit(work, rule.byte_ids[text[at]], at, at + 1, BYTE_FALLBACK)
    return False
