"""Run the steps before the merge stage. A step finds pieces, rewrites the text, or rewrites what it found."""

from mergescope.kernels.runtime.jit import routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes
from mergescope.kernels.runtime.structs import Struct, call, reserve
from mergescope.kernels.runtime.work import PADDING, TEXT, Work, add_piece, append
from mergescope.kernels.text import utf8
from mergescope.limits import MAX_GROWTH

_GROWTH_ALLOWANCE = 1 << 20


class Overgrown(Exception):
    """The steps made the text far longer than any real normalizer does."""


class Step(Struct):
    find: int  # A kernel (finder, work) that fills `work.found`, or 0.
    finder: Struct
    rewrite: int  # A kernel (rewriter, work, start, end) that appends one piece to `work.rewritten`, or 0.
    rewriter: Struct
    aligns_to_end: bool  # What it writes counts as coming from the last character that it replaced.
    keeps_head: bool  # If it deletes the input's first character, the next one takes its place.


@routine
def start_text(work: Work, data: Bytes, start: int, end: int, tracks_head: int) -> None:
    work.text.size = work.pieces.count = 0
    work.head = utf8.decode(data, start, end)[1] if tracks_head and start < end and not work.continued else 0
    append(work.text, data, start, end)
    work.most_bytes = MAX_GROWTH * (end - start) + _GROWTH_ALLOWANCE
    if start < end:
        add_piece(work.pieces, 0, end - start, TEXT)


@routine
def _rewrite_pieces(step: Step, work: Work) -> None:
    pieces, rewritten, head = work.pieces, work.rewritten, 0
    rewritten.size = work.next_match = work.edits.count = 0
    reserve(rewritten, "data", work.text.size + PADDING)
    for index in range(pieces.count):
        start, end, edits = pieces.starts[index], pieces.ends[index], work.edits.count
        pieces.starts[index] = rewritten.size
        if pieces.tokens[index] == TEXT:
            call(step.rewrite, step.rewriter, work, start, end)
        else:
            append(rewritten, work.text.data, start, end)
        pieces.ends[index] = rewritten.size
        if rewritten.size > work.most_bytes:
            raise Overgrown
        if start < work.head:
            head, rows = pieces.starts[index] + work.head - start, work.edits.rows
            for row in range(4 * edits, 4 * work.edits.count, 4):
                if rows[row] < work.head < rows[row + 1] and step.aligns_to_end:
                    head = rows[row + 2]
                elif rows[row] < work.head:
                    head = rows[row + 3] + max(work.head - rows[row + 1], 0)
            head = min(max(head, pieces.starts[index] + step.keeps_head), rewritten.size)
    work.text, work.rewritten, work.head = rewritten, work.text, head


@struct_kernel
def run_step(step: Step, work: Work) -> None:
    if step.find:
        work.found.count = work.labels.count = 0
        call(step.find, step.finder, work)
    if step.rewrite:
        _rewrite_pieces(step, work)
    else:
        work.pieces, work.found = work.found, work.pieces
