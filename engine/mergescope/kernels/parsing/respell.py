"""Respelling many strings at once: GPT-2's byte alphabet, RWKV's escapes and base64.

String `i` is `data[starts[i]:ends[i]]`. The results go end to end in `out`, and `out_ends` says where each ends.
"""

from mergescope.kernels.runtime.jit import inline, kernel
from mergescope.kernels.runtime.spans import Bytes, Longs

_NO_LETTER = 0x7FF  # A code point that is not in GPT-2's alphabet.
_BACKSLASH = ord("\\")
_EQUALS = ord("=")
_LETTER_X = ord("x")
_LETTER_T = ord("t")
_LETTER_N = ord("n")
_LETTER_R = ord("r")


@kernel
def to_alphabet(data: Bytes, starts: Longs, ends: Longs, letters: Longs, out: Bytes, out_ends: Longs) -> None:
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
def from_alphabet(data: Bytes, starts: Longs, ends: Longs, values: Longs, out: Bytes, out_ends: Longs) -> None:
    """The reverse. `values` has a byte or -1 for each code point below U+0800; a string with a -1 comes out empty."""
    at = 0
    for i in range(len(starts)):
        first = at
        position = starts[i]
        end = ends[i]
        while position < end:
            letter = data[position] & 0xFF
            position += 1
            if letter >= 0x80:
                if 0xC2 <= letter < 0xE0 and position < end and data[position] & 0xC0 == 0x80:
                    letter = (letter & 0x1F) << 6 | data[position] & 0x3F
                    position += 1
                else:
                    letter = _NO_LETTER
            if values[letter] < 0:
                at = first
                break
            out[at] = values[letter]
            at += 1
        out_ends[i] = at


@kernel
def first_places(data: Bytes, starts: Longs, ends: Longs, byte: int, skip: int, out: Longs) -> None:
    """Where each string first has a byte, not counting its first `skip`; or else its end."""
    for i in range(len(starts)):
        position = min(starts[i] + skip, ends[i])
        while position < ends[i] and data[position] != byte:
            position += 1
        out[i] = position


@inline
def _hex_digit(byte: int) -> int:
    """As llama.cpp reads one: anything from `a` up is a letter, and anything else a digit."""
    return byte - 0x61 + 10 if 0x61 <= byte < 0x80 else byte - 0x30


@kernel
def unescape(data: Bytes, starts: Longs, ends: Longs, out: Bytes, out_ends: Longs) -> None:
    r"""Read `\t`, `\n`, `\r` and `\xhh`. A backslash before anything else stands for that character."""
    at = 0
    for i in range(len(starts)):
        position = starts[i]
        end = ends[i]
        while position < end:
            byte = data[position] & 0xFF
            position += 1
            if byte == _BACKSLASH:
                if position == end:
                    break
                byte = data[position] & 0xFF
                position += 1
                if byte == _LETTER_X:
                    if position + 2 > end:
                        break
                    byte = 16 * _hex_digit(data[position]) + _hex_digit(data[position + 1])
                    position += 2
                elif byte == _LETTER_T:
                    byte = 0x09
                elif byte == _LETTER_N:
                    byte = 0x0A
                elif byte == _LETTER_R:
                    byte = 0x0D
            out[at] = byte & 0xFF
            at += 1
        out_ends[i] = at


@kernel
def from_base64(data: Bytes, starts: Longs, ends: Longs, values: Longs, out: Bytes, out_ends: Longs) -> None:
    """`values` has six bits or -1 for each byte. A string that is not base64 comes out empty."""
    at = 0
    for i in range(len(starts)):
        first = at
        end = ends[i]
        bits = 0
        bit_count = 0
        while end > starts[i] and data[end - 1] == _EQUALS:
            end -= 1
        for position in range(starts[i], end):
            if values[data[position]] < 0 or (ends[i] - starts[i]) % 4:
                at = first
                break
            bits = (bits << 6 | values[data[position]]) & 0xFFFF
            bit_count += 6
            if bit_count >= 8:
                bit_count -= 8
                out[at] = (bits >> bit_count) & 0xFF
                at += 1
        out_ends[i] = at
