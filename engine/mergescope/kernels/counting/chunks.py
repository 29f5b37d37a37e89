"""Counts chunks. It runs in the pipeline in place of the merge stage."""

from mergescope.kernels.counting.table import QUEUE_SIZE, CountTable, drain, enqueue
from mergescope.kernels.runtime.jit import struct_kernel
from mergescope.kernels.runtime.work import TEXT, PieceList, Work


@struct_kernel
def tally_chunks(counts: CountTable, work: Work, chunks: PieceList) -> None:
    """Adds the chunks to the table, leaving out added tokens and empty chunks."""
    text = work.text.data
    queued = 0
    for index in range(chunks.count):
        start = chunks.starts[index]
        end = chunks.ends[index]
        if chunks.tokens[index] == TEXT and start < end:
            enqueue(counts, queued, text, start, end, 1)
            queued += 1
        if queued == QUEUE_SIZE:
            drain(counts, queued, text)
            queued = 0
    drain(counts, queued, text)
