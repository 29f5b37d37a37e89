"""Run a whole program over texts: the steps, the merge stage, and the ids that go around each text."""

from mergescope.kernels.runtime.copying import copy_run
from mergescope.kernels.runtime.intrinsics import copy_bytes
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.places import list_at_least
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs
from mergescope.kernels.runtime.structs import Struct, call, reserve, struct_at
from mergescope.kernels.runtime.work import PADDING, STARTS_INPUT, TEXT, Work, add_piece, append
from mergescope.kernels.text import utf8
from mergescope.kernels.text.origins import start_origins
from mergescope.kernels.text.steps import CompiledStep, run_step

_SEPARATOR = 1 << 24  # Stands between the texts of a batch. No vocabulary has an id this high.
_GROWTH_ALLOWANCE = 1 << 20


class Program(Struct):
    steps: Longs  # The addresses of some CompiledSteps.
    step_class: CompiledStep  # Never set. It tells `struct_at` what those addresses point to.
    merges_by_window: bool  # The last step is a split, which hands over its chunks while they are in the CPU's cache.
    tracks_head: bool  # Some step treats the input's first character specially.
    runs_texts_together: bool  # A batch may be run as one text.
    valid_utf8: bool  # True if its input is known to be valid UTF-8.
    max_growth: int  # How many times longer the steps may make a text.
    merge: int  # The address of a kernel (merger, work, chunks).
    merger: Struct
    before: Ints  # The ids that go before each text.
    after: Ints


@inline
def reset(program: Program, work: Work, continuation: int, tracing: bool) -> None:
    """Every entry point starts with this, so that nothing is left over from the last use of the memory."""
    work.continuation = continuation
    work.tracing = tracing
    work.logs_merges = False
    work.valid_utf8 = program.valid_utf8
    work.merger = program.merger
    work.merge_window = 0
    work.id_count = 0


@routine
def start_text(program: Program, work: Work, data: Bytes, start: int, end: int) -> None:
    """Make a range of `data` the text, in one piece."""
    work.text.size = 0
    append(work.text, data, start, end)
    work.most_bytes = program.max_growth * (end - start) + _GROWTH_ALLOWANCE
    work.pieces.count = 0
    work.head_size = 0
    if start < end:
        add_piece(work.pieces, 0, end - start, TEXT)
        if program.tracks_head and work.continuation == STARTS_INPUT:
            work.head_size = utf8.decode(data, start, end)[1]
    if work.tracing:
        start_origins(work.text)


@routine
def run_program(program: Program, work: Work) -> None:
    """Run the steps and the merge stage on `work.pieces`, and append the ids."""
    for index in range(len(program.steps)):
        if program.merges_by_window and index == len(program.steps) - 1:
            work.merge_window = program.merge
        run_step(struct_at(program.step_class, program.steps[index]), work)
    work.merge_window = 0
    call(program.merge, program.merger, work, work.pieces)


@inline
def _append_ids(work: Work, ids: Ints) -> None:
    for index in range(len(ids)):
        reserve(work, "ids", work.id_count + 1)[work.id_count] = ids[index]
        work.id_count += 1


@routine
def _encode_one(program: Program, work: Work, data: Bytes, start: int, end: int) -> None:
    _append_ids(work, program.before)
    start_text(program, work, data, start, end)
    run_program(program, work)
    _append_ids(work, program.after)


@routine
def _encode_together(program: Program, work: Work, data: Bytes) -> None:
    """Run a batch as one text, with an added token after each of its texts. No step looks past an added token.

    Short texts gain much from this, since splitting and merging are quickest on many chunks at once.
    """
    start_text(program, work, data, 0, len(data))
    work.pieces.count = 0
    start = 0
    for index in range(len(work.text_ends)):
        end = work.text_ends[index]
        if start < end:
            add_piece(work.pieces, start, end, TEXT)
        add_piece(work.pieces, end, end + 1, _SEPARATOR)
        start = end + 1
    run_program(program, work)
    _replace_separators(program, work)


@inline
def _replace_separators(program: Program, work: Work) -> None:
    """With BOS before each text, `5 6 SEPARATOR 7 SEPARATOR` becomes `BOS 5 6 BOS 7`."""
    batch_count = work.id_count
    batch_ids = reserve(work, "batch_ids", batch_count + PADDING)
    copy_bytes(batch_ids, 0, work.ids, 0, 4 * batch_count)
    text_count = len(work.text_ends)
    separators = reserve(work, "separators", text_count + PADDING)
    list_at_least(batch_ids, batch_count, _SEPARATOR, separators, 0)
    ids = reserve(work, "ids", batch_count + text_count * (len(program.before) + len(program.after)) + PADDING)
    work.id_count = 0
    start = 0
    for index in range(text_count):
        _append_ids(work, program.before)
        copy_run(ids, work.id_count, batch_ids, start, separators[index] - start)
        work.id_count += separators[index] - start
        _append_ids(work, program.after)
        work.id_ends[index] = work.id_count
        start = separators[index] + 1


@struct_kernel
def encode_texts(program: Program, work: Work, data: Bytes, is_batch: int, continuation: int) -> int:
    """Fill `work.ids`, and return their number.

    In a batch, a NUL follows each text. `work.text_ends` says where the texts end, and `work.id_ends` is filled.
    """
    reset(program, work, continuation, False)
    if not is_batch:
        _encode_one(program, work, data, 0, len(data))
        return work.id_count
    reserve(work, "id_ends", len(work.text_ends))
    if program.runs_texts_together and continuation == STARTS_INPUT:
        _encode_together(program, work, data)
        return work.id_count
    start = 0
    for index in range(len(work.text_ends)):
        _encode_one(program, work, data, start, work.text_ends[index])
        work.id_ends[index] = work.id_count
        start = work.text_ends[index] + 1
    return work.id_count


@struct_kernel
def load_text(program: Program, work: Work, data: Bytes, tracing: int) -> None:
    """Make `data` the text, for a caller that runs the steps one at a time."""
    reset(program, work, STARTS_INPUT, tracing != 0)
    start_text(program, work, data, 0, len(data))
