"""Finding the records of a file without a Python loop: length-prefixed strings, and lines of a token and its rank."""

import numpy as np

from mergescope.kernels.runtime.jit import inline, kernel
from mergescope.kernels.runtime.spans import Bytes, Longs

_NEWLINE = ord("\n")
_RETURN = ord("\r")
_SPACE = ord(" ")
_ZERO = ord("0")
_MOST_DIGITS = 12


@kernel
def scan_records(data: Bytes, at: int, skip: int, width: int, big_endian: bool, starts: Longs, ends: Longs) -> int:
    """Find the string in each record from `at` on. A record is `skip` bytes, a length of `width` bytes, and a string.

    Stops when the arrays are full or a record is not whole, and returns the number found.
    """
    for record in range(len(starts)):
        start = at + skip + width
        if start > len(data):
            return record
        length = np.uint64(0)
        for digit in range(width):
            place = start - width + digit if big_endian else start - 1 - digit
            length = length << np.uint64(8) | np.uint64(data[place])
        if length > np.uint64(len(data) - start):
            return record
        at = start + int(np.int64(length))
        starts[record] = start
        ends[record] = at
    return len(starts)


@inline
def _number(data: Bytes, start: int, end: int) -> int:
    """The value of these digits, or -1 if they are not a usable number."""
    if end - start > _MOST_DIGITS:
        return -1
    value = 0
    for at in range(start, end):
        if not _ZERO <= data[at] <= _ZERO + 9:
            return -1
        value = value * 10 + data[at] - _ZERO
    return value


@kernel
def scan_ranks(data: Bytes, starts: Longs, ends: Longs, ranks: Longs) -> int:
    """Find the word and the rank in each line, such as `IQ== 0`. Lines may be blank. The arrays have room for all.

    Returns the number of words. If a line is bad, it returns -1 less the place where that line starts.
    """
    count = 0
    at = 0
    while at < len(data):
        line_start = at
        fields = 0
        while at < len(data) and data[at] != _NEWLINE and data[at] != _RETURN:
            start = at
            while at < len(data) and data[at] > _SPACE:
                at += 1
            if at == start:
                at += 1
                continue
            fields += 1
            if fields == 1:
                starts[count] = start
                ends[count] = at
            else:
                ranks[count] = _number(data, start, at)
        if fields == 2 and ranks[count] >= 0:
            count += 1
        elif fields:
            return -1 - line_start
        at += 1
    return count
