"""The two large values of a tokenizer.json, read into flat arrays. Nothing is read past the end of the data.

A function that reads something returns where it ends, or MALFORMED.
"""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, kernel, routine
from mergescope.kernels.runtime.spans import Bytes, span_of
from mergescope.kernels.text import utf8

MALFORMED = -1

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COLON = ord(":")
_COMMA = ord(",")
_MINUS = ord("-")
_PLUS = ord("+")
_POINT = ord(".")
_ZERO = ord("0")
_LETTER_E = ord("e")
_LETTER_U = ord("u")
_OPEN = ord("{")
_CLOSE = ord("}")
_CASE_BIT = 0x20  # Setting it turns `E` into `e`, and square brackets into curly ones.

# In the shape of an entry.
_STRING = ord("s")
_NUMBER = ord("n")

_ESCAPES = np.zeros(256, np.uint8)  # By the byte after a backslash.
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1 << 20, np.int64)  # One bad digit makes the whole number negative.
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

# The largest 64-bit number, without its last digit, and that digit.
_MOST_TENS = np.uint64((2**64 - 1) // 10)
_LAST_DIGIT = np.uint64((2**64 - 1) % 10)


@inline
def _peek(data: Bytes, at: int) -> int:
    """The byte at `at`, or 0 past the end."""
    return span_of(data)[at] if at < len(data) else 0


@inline
def _skip_space(data: Bytes, at: int) -> int:
    byte = _peek(data, at)
    while byte == 0x20 or byte == 0x0A or byte == 0x0D or byte == 0x09:
        at += 1
        byte = _peek(data, at)
    return at


@kernel
def next_key(data: Bytes, at: int, depth: int) -> tuple[int, int, int, int]:
    """The next key at most two deep: where it starts and ends, where its value starts, and its depth; or -1s."""
    while at < len(data):
        byte = data[at]
        at += 1
        if byte == _QUOTE:
            start = at
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
            end = at
            at = _skip_space(data, at + 1)
            if depth <= 2 and _peek(data, at) == _COLON:
                return start, end, _skip_space(data, at + 1), depth
        elif (byte | _CASE_BIT) == _OPEN:
            depth += 1
        elif (byte | _CASE_BIT) == _CLOSE:
            depth -= 1
    return -1, -1, -1, -1


@routine
def _code_unit(data: Bytes, at: int) -> int:
    r"""The value of the `\uXXXX` here. Negative if there is none."""
    if _peek(data, at) != _BACKSLASH or _peek(data, at + 1) != _LETTER_U:
        return -1
    value = 0
    for place in range(at + 2, at + 6):
        value = value * 16 + _HEX[_peek(data, place)]
    return value


@routine
def _read_escape(data: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """Append what an escape stands for to the first `used` bytes of `text`. Also returns the new `used`."""
    simple = _ESCAPES[_peek(data, at + 1)]
    if simple:
        text[used] = simple
        return at + 2, used + 1
    code = _code_unit(data, at)
    next_code = _code_unit(data, at + 6)
    if 0xD800 <= code < 0xDC00 and 0xDC00 <= next_code < 0xE000:  # A surrogate pair.
        code = 0x10000 + ((code & 0x3FF) << 10) + (next_code & 0x3FF)
        at += 6
    if code < 0 or 0xD800 <= code < 0xE000:
        return MALFORMED, used
    return at + 6, utf8.encode(code, span_of(text), used)


@inline
def _read_string(data: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """The same for a string, from just inside its quotes to just past them. It must be UTF-8."""
    while at != MALFORMED:
        byte = _peek(data, at)
        if byte == _QUOTE:
            return at + 1, used
        if byte == _BACKSLASH:
            at, used = _read_escape(data, at, text, used)
        elif byte < 0x20:
            break
        elif byte < 0x80:
            span_of(text)[used] = byte
            at += 1
            used += 1
        else:
            code, size = utf8.decode(span_of(data), at, len(data))
            if utf8.is_stray(code, size) or 0xD800 <= code < 0xE000:
                break
            for offset in range(size):
                span_of(text)[used + offset] = span_of(data)[at + offset]
            at += size
            used += size
    return MALFORMED, used


@inline
def _read_digits(data: Bytes, at: int, value: np.uint64) -> tuple[int, np.uint64, int]:
    """Append digits to a value while it fits in 64 bits. Returns their end, the value, and how many were taken."""
    start = at
    taken = 0
    while _ZERO <= _peek(data, at) <= _ZERO + 9:
        digit = np.uint64(data[at] - _ZERO)
        fits = value < _MOST_TENS or (value == _MOST_TENS and digit <= _LAST_DIGIT)
        if taken == at - start and fits:
            value = value * np.uint64(10) + digit
            taken += 1
        at += 1
    return at, value, taken


@routine
def _read_number(data: Bytes, at: int) -> tuple[int, float, int]:
    """Also returns its digits as a whole number, and their power of ten: -1.25 gives -125 and -2."""
    is_negative = _peek(data, at) == _MINUS
    start = at + is_negative
    at, digits, taken = _read_digits(data, start, np.uint64(0))
    is_valid = at == start + 1 or (at > start and data[start] != _ZERO)
    power = at - start - taken
    if _peek(data, at) == _POINT:
        start = at + 1
        at, digits, taken = _read_digits(data, start, digits)
        is_valid &= at > start
        power -= taken
    if (_peek(data, at) | _CASE_BIT) == _LETTER_E:
        sign = _peek(data, at + 1)
        start = at + 1 + (sign in (_MINUS, _PLUS))
        at, exponent, _ = _read_digits(data, start, np.uint64(0))
        is_valid &= at > start
        power += int(min(float(exponent), 9999.0)) * (-1 if sign == _MINUS else 1)
    value = -float(digits) if is_negative else float(digits)
    return (at if is_valid else MALFORMED), value, power


@kernel
def read_entries(
    data: Bytes,
    at: int,
    shape: Bytes,
    text: Bytes,
    ends: NDArray[np.int64],
    digits: NDArray[np.float64],
    powers: NDArray[np.int32],
) -> tuple[int, int]:
    """Read the list or object that opens at `at`, whose entries all have one shape, such as `s:n` or `[s,s]`.

    Its strings go end to end in `text`, which needs as many bytes as are left in `data`, and `ends` says where each
    ends. Its numbers go in `digits` and `powers`. Returns where the value ends, and its number of entries. At an entry
    that is malformed, or for which there is no room, it returns MALFORMED and the number of good ones.
    """
    closer = data[at] + 2  # Each closing bracket comes two after its opening one.
    at = _skip_space(data, at + 1)
    if _peek(data, at) == closer:
        return at + 1, 0
    entry_count = 0
    string_count = 0
    number_count = 0
    used = 0
    while True:
        for part in shape:
            at = _skip_space(data, at)
            if part == _STRING:
                if _peek(data, at) != _QUOTE or string_count == len(ends):
                    return MALFORMED, entry_count
                at, used = _read_string(data, at + 1, text, used)
                ends[string_count] = used
                string_count += 1
            elif part == _NUMBER:
                if number_count == len(digits):
                    return MALFORMED, entry_count
                at, value, power = _read_number(data, at)
                digits[number_count] = value
                powers[number_count] = power
                number_count += 1
            else:
                at = at + 1 if _peek(data, at) == part else MALFORMED
            if at == MALFORMED:
                return MALFORMED, entry_count
        entry_count += 1
        at = _skip_space(data, at)
        if _peek(data, at) != _COMMA:
            return (at + 1 if _peek(data, at) == closer else MALFORMED), entry_count
        at += 1
