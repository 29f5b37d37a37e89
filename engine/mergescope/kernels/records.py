"""Finding the records of a file without a Python loop: length-prefixed strings, and lines of base64."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.jit import kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]


@kernel
def scan_records(data: Bytes, at: int, skip: int, width: int, big_endian: bool, starts: Offsets, ends: Offsets) -> int:
    """A record is `skip` bytes, a length of `width` bytes, and a string of that length.

    Stops when the arrays are full or a record is not whole, and returns the number found.
    """
    for i in range(len(starts)):
        start = at + skip + width
        if start > len(data):
            return i
        length = np.uint64(0)
        for k in range(width):
            length = length << np.uint64(8) | np.uint64(data[start - width + k if big_endian else start - 1 - k])
        if length > np.uint64(len(data) - start):
            return i
        at = start + np.int64(length)
        starts[i], ends[i] = start, at
    return len(starts)
