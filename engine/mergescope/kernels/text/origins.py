"""In a trace, follow each byte of the text back to the range of the input that it came from."""

from mergescope.kernels.runtime.jit import inline, kernel, routine
from mergescope.kernels.runtime.spans import Longs
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import TextBuffer, Work


@routine
def start_origins(text: TextBuffer) -> None:
    """At first, each byte comes from itself."""
    starts = reserve(text, "origin_starts", text.size)
    ends = reserve(text, "origin_ends", text.size)
    for at in range(text.size):
        starts[at] = at
        ends[at] = at + 1


@inline
def origin_of(text: TextBuffer, start: int, end: int) -> tuple[int, int]:
    """A range of the text as a range of the input. An empty one lies where the next byte starts."""
    if start < end:
        return text.origin_starts[start], text.origin_ends[end - 1]
    if start < text.size:
        return text.origin_starts[start], text.origin_starts[start]
    last = text.origin_ends[text.size - 1] if text.size else 0
    return last, last


@inline
def _copy_origins(work: Work, start: int, new_start: int, new_end: int) -> None:
    for offset in range(new_end - new_start):
        work.rewritten.origin_starts[new_start + offset] = work.text.origin_starts[start + offset]
        work.rewritten.origin_ends[new_start + offset] = work.text.origin_ends[start + offset]


@routine
def follow_edits(work: Work, start: int, new_start: int, first_edit: int) -> None:
    """Give origins to the piece that was just rewritten, from where it starts in both texts and its first edit.

    A byte that was copied keeps its origin. A byte that an edit wrote comes from all that the edit replaced.
    """
    rewritten = work.rewritten
    origin_starts = reserve(rewritten, "origin_starts", rewritten.size)
    origin_ends = reserve(rewritten, "origin_ends", rewritten.size)
    for index in range(first_edit, work.edit_count):
        edit = work.edits[index]
        _copy_origins(work, start, new_start, edit.new_start)
        origin_start, origin_end = origin_of(work.text, edit.start, edit.end)
        for at in range(edit.new_start, edit.new_end):
            origin_starts[at] = origin_start
            origin_ends[at] = origin_end
        start = edit.end
        new_start = edit.new_end
    _copy_origins(work, start, new_start, rewritten.size)


@kernel
def replace_by_origins(text: TextBuffer, ranges: Longs) -> None:
    """Turn each (start, end) row from a range of the text into a range of the input."""
    for row in range(len(ranges)):
        start, end = origin_of(text, ranges[row, 0], ranges[row, 1])
        ranges[row, 0] = start
        ranges[row, 1] = end
