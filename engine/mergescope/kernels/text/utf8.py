"""UTF-8. Encoded surrogates count as characters, and a byte that starts no valid sequence is one of its own."""

from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.spans import Bytes

REPLACEMENT = 0xFFFD


@inline
def decode(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """A code point and its size in bytes. A stray byte gives U+FFFD with size 1."""
    first = text[at]
    if first < 0x80:
        return first, 1
    if first >= 0xC2 and at + 1 < end and text[at + 1] & 0xC0 == 0x80:
        code = first << 6 | text[at + 1] & 0x3F
        if first < 0xE0:
            return code & 0x7FF, 2
        if at + 2 < end and text[at + 2] & 0xC0 == 0x80:
            code = code << 6 | text[at + 2] & 0x3F
            if first < 0xF0:
                if code & 0xFFFF >= 0x800:
                    return code & 0xFFFF, 3
            elif first < 0xF5 and at + 3 < end and text[at + 3] & 0xC0 == 0x80:
                code = (code << 6 | text[at + 3] & 0x3F) & 0x1FFFFF
                if 0x10000 <= code < 0x110000:
                    return code, 4
    return REPLACEMENT, 1


@inline
def decode_before(text: Bytes, start: int, at: int) -> tuple[int, int]:
    """The character that ends at `at`."""
    first = at - 1
    while first > max(start, at - 4) and text[first] & 0xC0 == 0x80:
        first -= 1
    code, size = decode(text, first, at)
    return (code, size) if first + size == at else (REPLACEMENT, 1)


@inline
def is_stray(code: int, size: int) -> bool:
    return size == 1 and code == REPLACEMENT


@inline
def encode(code: int, text: Bytes, at: int) -> int:
    """Write a code point, and return where it ends."""
    if code < 0x80:
        text[at] = code
        return at + 1
    size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for offset in range(size - 1, 0, -1):
        text[at + offset] = 0x80 | code & 0x3F
        code >>= 6
    text[at] = 0xF00 >> size | code
    return at + size
