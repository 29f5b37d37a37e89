"""The two large values of a tokenizer.json, read into flat arrays. Nothing is read past the end of the data."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.jit import inline, kernel, routine

Bytes = NDArray[np.uint8]

_QUOTE, _BACKSLASH, _COLON, _COMMA, _MINUS, _PLUS, _POINT, _ZERO = b'"\\:,-+.0'
_OPEN, _CLOSE, _STRING, _NUMBER, _E, _U = b"{}sneu"
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1 << 20, np.int64)  # One bad digit makes the whole number negative.
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_MOST_TENS, _LAST_DIGIT = map(np.uint64, divmod(2**64 - 1, 10))


@inline
def _peek(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)]) if at < len(data) else 0  # type: ignore[return-value]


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
        elif byte | 0x20 == _OPEN:  # Square and curly brackets differ in one bit.
            depth += 1
        elif byte | 0x20 == _CLOSE:
            depth -= 1
    return -1, -1, -1, -1


@routine
def _code_unit(data: Bytes, at: int) -> int:
    r"""The value of the `\uXXXX` here. Negative if there is none."""
    if _peek(data, at) != _BACKSLASH or _peek(data, at + 1) != _U:
        return -1
    value = 0
    for place in range(at + 2, at + 6):
        value = value * 16 + _HEX[_peek(data, place)]
    return value


@routine
def _read_escape(data: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    simple = _ESCAPES[_peek(data, at + 1)]
    if simple:
        text[used] = simple
        return at + 2, used + 1
    code, low = _code_unit(data, at), _code_unit(data, at + 6)
    if code >> 10 == 0xD800 >> 10 and low >> 10 == 0xDC00 >> 10:
        code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF)
        at += 6
    if code < 0 or 0xD800 <= code < 0xE000:
        return -1, used
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    text[used] = (0xFF80 >> more & 0xF0) | code >> 6 * more if more else code
    for place in range(1, more + 1):
        text[used + place] = 0x80 | (code >> 6 * (more - place) & 0x3F)
    return at + 6, used + more + 1


@inline
def _read_string(data: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """From just inside the quotes to just past them, or to -1. The bytes must be UTF-8."""
    while True:
        byte = _peek(data, at)
        if byte == _QUOTE:
            return at + 1, used
        if byte == _BACKSLASH:
            at, used = _read_escape(data, at, text, used)
            if at < 0:
                return at, used
            continue
        text[np.uint64(used)] = byte
        at += 1
        used += 1
        if 0x20 <= byte < 0x80:
            continue
        if not 0xC2 <= byte <= 0xF4:
            return -1, used
        least = 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else 0x80
        most = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else 0xBF
        for _ in range(1 + (byte >= 0xE0) + (byte >= 0xF0)):
            byte = _peek(data, at)
            if not least <= byte <= most:
                return -1, used
            text[np.uint64(used)] = byte
            at += 1
            used += 1
            least, most = 0x80, 0xBF


@inline
def _read_digits(data: Bytes, at: int, value: np.uint64) -> tuple[int, np.uint64, int]:
    """Appends digits to a value while it fits in 64 bits. Returns their end, the value, and how many were taken."""
    start, taken = at, 0
    while _ZERO <= _peek(data, at) <= _ZERO + 9:
        digit = data[at] - _ZERO
        if taken == at - start and (value < _MOST_TENS or (value == _MOST_TENS and digit <= _LAST_DIGIT)):
            value = value * np.uint64(10) + np.uint64(digit)
            taken += 1
        at += 1
    return at, value, taken


@routine
def _read_number(data: Bytes, at: int) -> tuple[int, float, int]:
    """Where the number ends, or -1; its digits as a whole number; and their power of ten."""
    negative = _peek(data, at) == _MINUS
    start = at + negative
    at, digits, taken = _read_digits(data, start, np.uint64(0))
    valid = at == start + 1 or (at > start and data[start] != _ZERO)
    power = at - start - taken
    if _peek(data, at) == _POINT:
        start = at + 1
        at, digits, taken = _read_digits(data, start, digits)
        valid &= at > start
        power -= taken
    if _peek(data, at) | 0x20 == _E:
        sign = _peek(data, at + 1)
        start = at + 1 + (sign in (_MINUS, _PLUS))
        at, exponent, _ = _read_digits(data, start, np.uint64(0))
        valid &= at > start
        power += int(min(float(exponent), 9999.0)) * (-1 if sign == _MINUS else 1)
    return at if valid else -1, -float(digits) if negative else float(digits), power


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
    """The list or object that opens at `at`, whose entries all have one shape, such as `s:n` or `[s,s]`.

    `text` needs as many bytes as are left in `data`. Returns where the value ends, and its number of entries. At an
    entry that is malformed, or for which there is no room, it returns -1 and the number of good ones.
    """
    closer = data[at] + 2
    at = _skip_space(data, at + 1)
    if _peek(data, at) == closer:
        return at + 1, 0
    entries = strings = numbers = used = 0
    while True:
        for part in shape:
            at = _skip_space(data, at)
            if part == _STRING:
                if _peek(data, at) != _QUOTE or strings == len(ends):
                    return -1, entries
                at, used = _read_string(data, at + 1, text, used)
                ends[strings] = used
                strings += 1
            elif part == _NUMBER:
                if numbers == len(digits):
                    return -1, entries
                at, digits[numbers], powers[numbers] = _read_number(data, at)
                numbers += 1
            else:
                at = at + 1 if _peek(data, at) == part else -1
            if at < 0:
                return -1, entries
        at = _skip_space(data, at)
        entries += 1
        if _peek(data, at) != _COMMA:
            return at + 1 if _peek(data, at) == closer else -1, entries
        at += 1
