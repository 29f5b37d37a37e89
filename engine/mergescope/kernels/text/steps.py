"""Run the steps before the merge stage. A step finds pieces, rewrites the text, or rewrites what it found."""

from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.structs import Struct, call, reserve, run_python
from mergescope.kernels.runtime.work import PADDING, TEXT, Work, append, spend
from mergescope.kernels.text.origins import follow_edits

IN_PYTHON = -1  # As a step's `rewrite`: the rewriter's `run_python` is called, and only if the finder has a match.


class Overgrown(Exception):
    """The steps made the text far longer than any real normalizer does."""


class CompiledStep(Struct):
    find: int  # The address of a kernel (finder, work) that fills `work.found`, or 0.
    finder: Struct
    rewrite: int  # The address of a kernel (rewriter, work, start, end) that appends to `work.rewritten`, or 0.
    rewriter: Struct
    aligns_to_end: bool  # What it writes counts as coming from the last character that it replaced.
    keeps_head: bool  # If it deletes the input's first character, the next one takes its place.
    match_token: int  # With IN_PYTHON: what the finder's matches have in `work.found.tokens`.


@inline
def _new_head_size(step: CompiledStep, work: Work, start: int, new_start: int, first_edit: int) -> int:
    """Where the input's first character ends in the new text, once the piece that holds it has been rewritten."""
    head_end = work.head_size
    new_head_end = new_start + head_end - start
    for index in range(first_edit, work.edit_count):
        edit = work.edits[index]
        if edit.start < head_end < edit.end and step.aligns_to_end:
            new_head_end = edit.new_start
        elif edit.start < head_end:
            new_head_end = edit.new_end + max(head_end - edit.end, 0)
    return min(max(new_head_end, new_start + step.keeps_head), work.rewritten.size)


@routine
def _rewrite_pieces(step: CompiledStep, work: Work) -> None:
    """Write each piece anew, with nothing between them, and make that the text."""
    pieces = work.pieces
    rewritten = work.rewritten
    rewritten.size = 0
    reserve(rewritten, "data", work.text.size + PADDING)
    work.next_match = 0
    work.edit_count = 0
    head_size = 0
    for index in range(pieces.count):
        start = pieces.starts[index]
        end = pieces.ends[index]
        new_start = rewritten.size
        first_edit = work.edit_count
        if pieces.tokens[index] == TEXT:
            call(step.rewrite, step.rewriter, work, start, end)
        else:
            append(rewritten, work.text.data, start, end)
        if rewritten.size > work.most_bytes:
            raise Overgrown
        pieces.starts[index] = new_start
        pieces.ends[index] = rewritten.size
        if start < work.head_size:
            head_size = _new_head_size(step, work, start, new_start, first_edit)
        if work.tracing:
            follow_edits(work, start, new_start, first_edit)
        spend(work, end - start)
    work.text, work.rewritten = rewritten, work.text
    work.head_size = head_size


@routine
def _hand_matches_to_python(step: CompiledStep, work: Work) -> None:
    for index in range(work.found.count):
        if work.found.tokens[index] == step.match_token:
            run_python(step.rewriter, work)
            return


@struct_kernel
def run_step(step: CompiledStep, work: Work) -> None:
    """Replace `work.text` if the step rewrites, and otherwise `work.pieces`."""
    if step.find:
        work.found.count = 0
        work.branch_label_count = 0
        call(step.find, step.finder, work)
    if step.rewrite == IN_PYTHON:
        _hand_matches_to_python(step, work)
    elif step.rewrite:
        _rewrite_pieces(step, work)
    else:
        work.pieces, work.found = work.found, work.pieces
