"""Run a whole program over texts."""

from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs
from mergescope.kernels.runtime.structs import Struct, call, reserve, struct_at
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.steps import Step, run_step, start_text


class Program(Struct):
    steps: Longs  # Their addresses.
    last_step: Step
    streams: bool  # The last step is a split that hands over its chunks while they are still in the CPU's cache.
    tracks_head: bool
    valid_utf8: bool
    merge: int
    merger: Struct
    before: Ints
    after: Ints


@inline
def _append_ids(work: Work, ids: Ints) -> None:
    for index in range(len(ids)):
        reserve(work, "ids", work.id_count + 1)[work.id_count] = ids[index]
        work.id_count += 1


@routine
def _encode(program: Program, work: Work, data: Bytes, start: int, end: int) -> None:
    _append_ids(work, program.before)
    start_text(work, data, start, end, program.tracks_head)
    work.merger, work.valid_utf8 = program.merger, program.valid_utf8
    for index in range(len(program.steps)):
        work.merge = program.merge if program.streams and index == len(program.steps) - 1 else 0
        run_step(struct_at(program.last_step, program.steps[index]), work)
    call(program.merge, program.merger, work, work.pieces)
    _append_ids(work, program.after)


@struct_kernel
def encode_texts(program: Program, work: Work, data: Bytes, count: int) -> int:
    """`work.ends` says where each text ends in `data`, and then where its ids end. With no count, there is one."""
    start = work.id_count = 0
    for index in range(max(count, 1)):
        end = work.ends[index] if count else len(data)
        _encode(program, work, data, start, end)
        if count:
            start, work.ends[index] = end, work.id_count
    return work.id_count


@struct_kernel
def load_text(program: Program, work: Work, data: Bytes) -> None:
    """For a caller that runs the steps one at a time."""
    work.id_count, work.merge, work.valid_utf8 = 0, 0, False
    start_text(work, data, 0, len(data), program.tracks_head)
