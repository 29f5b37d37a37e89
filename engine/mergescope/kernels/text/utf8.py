"""UTF-8. Encoded surrogates count as characters, and a byte that starts no valid sequence is one of its own."""

from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.spans import Bytes

REPLACEMENT = 0xFFFD


@inline
def is_continuation(byte: int) -> bool:
    """Whether this is a later byte of a character."""
    return byte & 0xC0 == 0x80


@inline
def decode(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at`, and its size in bytes. A stray byte gives U+FFFD with size 1."""
    first = text[at]
    if first < 0x80:
        return first, 1
    if first >= 0xC2 and at + 1 < end and is_continuation(text[at + 1]):
        code = first << 6 | text[at + 1] & 0x3F
        if first < 0xE0:
            return code & 0x7FF, 2
        if at + 2 < end and is_continuation(text[at + 2]):
            code = code << 6 | text[at + 2] & 0x3F
            if first < 0xF0:
                if code & 0xFFFF >= 0x800:
                    return code & 0xFFFF, 3
            elif first < 0xF5 and at + 3 < end and is_continuation(text[at + 3]):
                code = (code << 6 | text[at + 3] & 0x3F) & 0x1FFFFF
                if 0x10000 <= code < 0x110000:
                    return code, 4
    return REPLACEMENT, 1


@inline
def decode_before(text: Bytes, start: int, at: int) -> tuple[int, int]:
    """The code point that ends at `at`, and its size."""
    first = at - 1
    while first > max(start, at - 4) and is_continuation(text[first]):
        first -= 1
    code, size = decode(text, first, at)
    return (code, size) if first + size == at else (REPLACEMENT, 1)


@inline
def is_stray(code: int, size: int) -> bool:
    """Whether `decode` found a byte that is not UTF-8, and not a real U+FFFD."""
    return size == 1 and code == REPLACEMENT


@inline
def encode(code: int, text: Bytes, at: int) -> int:
    """Write a code point, and return where it ends."""
    if code < 0x80:
        text[at] = code
        return at + 1
    size = 2 + (code >= 0x800) + (code >= 0x10000)
    for offset in range(size - 1, 0, -1):
        text[at + offset] = 0x80 | code & 0x3F
        code >>= 6
    text[at] = 0xF00 >> size | code  # The first byte starts with as many ones as there are bytes.
    return at + size
