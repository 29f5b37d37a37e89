"""Copy ids in blocks of a fixed size, which needs no call, and seldom a branch that depends on their number.

So up to a block too many are copied, and both spans need that much room to spare.
"""

from mergescope.kernels.runtime.intrinsics import copy_bytes
from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.spans import Ints

IDS_AT_ONCE = 8
RUN_BLOCK = 32


@inline
def _copy_blocks(target: Ints, to: int, source: Ints, start: int, count: int, block: int) -> None:
    copy_bytes(target, to, source, start, 4 * block)
    for offset in range(block, count, block):
        copy_bytes(target, to + offset, source, start + offset, 4 * block)


@inline
def copy_ids(target: Ints, to: int, source: Ints, start: int, count: int) -> None:
    """For the few ids of one chunk."""
    _copy_blocks(target, to, source, start, count, IDS_AT_ONCE)


@inline
def copy_run(target: Ints, to: int, source: Ints, start: int, count: int) -> None:
    """For the ids of several chunks."""
    _copy_blocks(target, to, source, start, count, RUN_BLOCK)
