"""A priority for each position, and the leftmost position with the lowest: a tournament tree, 32 wide.

Up to 32 positions need one vector minimum and no tree at all. Beyond that an update costs O(log n). The root block
comes first, and the children of node `n` are the block at `32 * (n + 1)`. A node holds a priority, and in its low five
bits its own place in its block. So the minimum of a block also says which of its nodes won.
"""

from mergescope.kernels.runtime.intrinsics import least_of_32
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Ints
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import Work

NEVER = (1 << 21) - 1  # The priority of a position that is not in the queue.
BLOCK = 32
_PLACE_BITS = 5
_PLACE = BLOCK - 1


@inline
def open_queue(work: Work, start: int, count: int) -> tuple[int, int]:
    """Make room for a queue at `start` in `work.queues`. Returns where in the queue its leaves begin, and its size.

    Then `put` every position, and `settle`.
    """
    leaves = 0
    width = BLOCK
    while width < count:
        leaves += width
        width *= BLOCK
    last_block = _block_of(leaves + count - 1)
    size = last_block + BLOCK
    clear_block(reserve(work, "queues", start + size), start + last_block)
    return leaves, size


@inline
def _block_of(node: int) -> int:
    return node & ~_PLACE


@inline
def _parent_of(node: int) -> int:
    return (node >> _PLACE_BITS) - 1


@inline
def clear_block(queue: Ints, block: int) -> None:
    for place in range(BLOCK):
        queue[block + place] = NEVER << _PLACE_BITS


@inline
def put(queue: Ints, leaves: int, position: int, priority: int) -> None:
    queue[leaves + position] = priority << _PLACE_BITS | position & _PLACE


@inline
def _update_parent(queue: Ints, node: int) -> bool:
    """Give a node's parent the lowest priority in the node's block. Returns whether that is a change."""
    parent = _parent_of(node)
    value = least_of_32(queue, _block_of(node)) & ~_PLACE | parent & _PLACE
    if queue[parent] == value:
        return False
    queue[parent] = value
    return True


@routine
def settle(queue: Ints, leaves: int, count: int) -> None:
    """Fill in the levels above the leaves."""
    first = leaves
    last = leaves + count - 1
    while first:
        clear_block(queue, _block_of(_parent_of(last)))
        for block in range(first, last + 1, BLOCK):
            _update_parent(queue, block)
        first = _parent_of(first)
        last = _parent_of(last)


@inline
def refresh(queue: Ints, leaves: int, position: int) -> None:
    """Call it after a `put` on a settled queue. One call serves all the positions in a block."""
    node = leaves + position
    while node >= BLOCK and _update_parent(queue, node):
        node = _parent_of(node)


@inline
def in_one_block(position: int, other: int) -> bool:
    return _block_of(position) == _block_of(other)


@inline
def best(queue: Ints, leaves: int) -> tuple[int, int]:
    """The leftmost position with the lowest priority, and that priority, which is NEVER if the queue is empty."""
    least = least_of_32(queue, 0)
    priority = least >> _PLACE_BITS
    node = least & _PLACE
    while node < leaves and priority != NEVER:
        block = BLOCK * (node + 1)
        node = block + (least_of_32(queue, block) & _PLACE)
    return node - leaves, priority
