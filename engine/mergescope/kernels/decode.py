"""Ids to bytes."""

from mergescope.kernels.runtime.intrinsics import copy_bytes, load_word, store_word
from mergescope.kernels.runtime.jit import kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, span_of


@kernel
def decoded_size(spans: Longs, ids: Ints) -> int:
    """`spans` holds each token's start, over its length. Returns -1 if an id is out of range."""
    table, size = span_of(spans), 0
    for index in range(len(ids)):
        token = span_of(ids)[index]
        if not 0 <= token < len(table):
            return -1
        size += table[token] & 0xFFFFFFFF
    return size


@kernel
def join_tokens(spans: Longs, contents: Bytes, ids: Ints, out: Bytes) -> None:
    """Both byte arrays have 16 spare bytes at the end, since most tokens are copied as two words."""
    source, target, size = span_of(contents), span_of(out), 0
    for index in range(len(ids)):
        span = span_of(spans)[span_of(ids)[index]]
        start, length = span >> 32, span & 0xFFFFFFFF
        store_word(target, size, load_word(source, start))
        store_word(target, size + 8, load_word(source, start + 8))
        if length > 16:
            copy_bytes(target, size, source, start, length)
        size += length
