"""Finding the records of a file without a Python loop: length-prefixed strings, and lines of a token and its rank."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import kernel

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
        at = start + int(np.int64(length))
        starts[i], ends[i] = start, at
    return len(starts)


@kernel
def scan_ranks(data: Bytes, starts: Offsets, ends: Offsets, ranks: Offsets) -> int:
    """A line is a word, spaces and a number, or is blank. The arrays have room for every line.

    Returns the number of words; or, for a bad line, -1 less the place where it starts.
    """
    count = at = 0
    while at < len(data):
        line, words = at, 0
        while at < len(data) and data[at] != 0x0A and data[at] != 0x0D:
            start = at
            while at < len(data) and data[at] > 0x20:
                at += 1
            if at == start:
                at += 1
                continue
            words += 1
            if words == 1:
                starts[count], ends[count], ranks[count] = start, at, 0
                continue
            for digit in data[start:at]:
                if not 0x30 <= digit <= 0x39 or at - start > 12:
                    return -1 - line
                ranks[count] = ranks[count] * 10 + digit - 0x30
        if words != 0 and words != 2:
            return -1 - line
        count += words // 2
        at += 1
    return count
