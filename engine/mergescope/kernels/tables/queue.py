"""A priority for each position, and the leftmost position with the lowest: a tournament tree, 32 wide.

Up to 32 positions need one vector minimum and no tree at all. Beyond that an update costs O(log n). A key holds its
place within its block in the low bits, so the minimum itself says where to descend.
"""

from mergescope.kernels.runtime.intrinsics import least_of_32
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Ints
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import Work

NEVER = (1 << 21) - 1  # The priority of a position that is not in the queue.


@inline
def open_queue(work: Work, base: int, count: int) -> tuple[int, int]:
    """Make room for a tree at `base` in `work.tree`. Returns where in it the leaves begin, and its size.

    `put` every position, then `settle`.
    """
    leaves, width = 0, 32
    while width < count:
        leaves, width = leaves + width, width * 32
    last_block = leaves + count - 1 & ~31
    _clear_block(reserve(work, "tree", base + last_block + 32), base + last_block)
    return leaves, last_block + 32


@inline
def _clear_block(tree: Ints, block: int) -> None:
    for slot in range(32):
        tree[block + slot] = NEVER << 5


@inline
def put(tree: Ints, leaves: int, position: int, priority: int) -> None:
    tree[leaves + position] = priority << 5 | position & 31


@inline
def _promote(tree: Ints, node: int) -> int:
    parent = (node >> 5) - 1
    tree[parent] = least_of_32(tree, node & ~31) & ~31 | parent & 31
    return parent


@routine
def settle(tree: Ints, leaves: int, count: int) -> None:
    first, last = leaves, leaves + count - 1
    while first:
        _clear_block(tree, (last >> 5) - 1 & ~31)
        for block in range(first, last + 1, 32):
            _promote(tree, block)
        first, last = (first >> 5) - 1, (last >> 5) - 1


@inline
def refresh(tree: Ints, leaves: int, position: int) -> None:
    """Call it after a `put` on a settled tree."""
    node = leaves + position
    while node >= 32:
        node = _promote(tree, node)


@inline
def best(tree: Ints, leaves: int) -> tuple[int, int]:
    """A position and its priority, which is NEVER if the queue is empty."""
    key = least_of_32(tree, 0)
    node = key & 31
    while node < leaves and key >> 5 != NEVER:
        node = 32 * (node + 1) + (least_of_32(tree, 32 * (node + 1)) & 31)
    return node - leaves, key >> 5
