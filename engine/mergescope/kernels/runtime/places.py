"""List the places of some items in a span, with no branch for each item."""

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, count_bits, mask_at_least, store_bit_places
from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.spans import Ints


@inline
def list_at_least(items: Ints, count: int, least: int, places: Ints, offset: int) -> int:
    """Write `offset` plus the index of each item that is at least `least`, and return how many those are.

    Both spans need room for MASK_WIDTH items past `count`.
    """
    listed = 0
    for block in range(0, count, MASK_WIDTH):
        bits = mask_at_least(items, block, least)
        if count - block < MASK_WIDTH:
            bits &= (1 << (count - block)) - 1
        for first in range(0, MASK_WIDTH, 8):
            byte = bits >> first & 0xFF
            store_bit_places(places, listed, byte, offset + block + first)
            listed += count_bits(byte)
    return listed
