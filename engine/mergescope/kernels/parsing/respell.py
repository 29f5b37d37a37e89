"""Respelling many strings at once: GPT-2's byte alphabet, RWKV's escapes and base64."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]


@kernel
def to_alphabet(data: Bytes, starts: Offsets, ends: Offsets, letters: Offsets, out: Bytes, out_ends: Offsets) -> None:
    """Write each byte's letter, a code point below U+0800, as UTF-8. `out` has room for two bytes for each."""
    at = 0
    for i in range(len(starts)):
        for position in range(starts[i], ends[i]):
            letter = letters[data[position]]
            if letter >= 0x80:
                out[at] = 0xC0 | letter >> 6
                letter = 0x80 | letter & 0x3F
                at += 1
            out[at] = letter
            at += 1
        out_ends[i] = at


@kernel
def from_alphabet(data: Bytes, starts: Offsets, ends: Offsets, values: Offsets, out: Bytes, out_ends: Offsets) -> None:
    """The reverse. `values` has a byte or -1 for each code point below U+0800; a string with a -1 comes out empty."""
    at = 0
    for i in range(len(starts)):
        first, position, end = at, starts[i], ends[i]
        while position < end:
            letter = data[position] & 0xFF
            position += 1
            if letter >= 0x80:
                if 0xC2 <= letter < 0xE0 and position < end and data[position] & 0xC0 == 0x80:
                    letter = (letter & 0x1F) << 6 | data[position] & 0x3F
                    position += 1
                else:
                    letter = 0x7FF
            if values[letter] < 0:
                at = first
                break
            out[at] = values[letter]
            at += 1
        out_ends[i] = at


@kernel
def first_places(data: Bytes, starts: Offsets, ends: Offsets, byte: int, skip: int, out: Offsets) -> None:
    """Where each string first has a byte, not counting its first `skip`; or else its end."""
    for i in range(len(starts)):
        position = min(starts[i] + skip, ends[i])
        while position < ends[i] and data[position] != byte:
            position += 1
        out[i] = position


@kernel
def unescape(data: Bytes, starts: Offsets, ends: Offsets, out: Bytes, out_ends: Offsets) -> None:
    r"""Read `\t`, `\n`, `\r` and `\xhh`. A backslash before anything else stands for that character."""
    at = 0
    for i in range(len(starts)):
        position, end = starts[i], ends[i]
        while position < end:
            byte = data[position] & 0xFF
            position += 1
            if byte == 0x5C:
                if position == end:
                    break
                byte = data[position] & 0xFF
                position += 1
                if byte == 0x78:
                    if position + 2 > end:
                        break
                    byte = 0
                    for digit in data[position : position + 2]:
                        byte = (byte << 4) + (digit - 0x57 if 0x61 <= digit < 0x80 else digit - 0x30)
                    position += 2
                elif byte == 0x74:
                    byte = 9
                elif byte == 0x6E:
                    byte = 10
                elif byte == 0x72:
                    byte = 13
            out[at] = byte & 0xFF
            at += 1
        out_ends[i] = at


@kernel
def from_base64(data: Bytes, starts: Offsets, ends: Offsets, values: Offsets, out: Bytes, out_ends: Offsets) -> None:
    """`values` has six bits or -1 for each byte. A string that is not base64 comes out empty."""
    at = 0
    for i in range(len(starts)):
        first, end, bits, held = at, ends[i], 0, 0
        while end > starts[i] and data[end - 1] == 0x3D:
            end -= 1
        for position in range(starts[i], end):
            if values[data[position]] < 0 or (ends[i] - starts[i]) % 4:
                at = first
                break
            bits, held = (bits << 6 | values[data[position]]) & 0xFFFF, held + 6
            if held >= 8:
                held -= 8
                out[at] = bits >> held & 0xFF
                at += 1
        out_ends[i] = at
