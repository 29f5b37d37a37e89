"""The key under which a chunk is cached: two words.

A chunk of up to 15 bytes is its own key, with its length in the top byte. A longer chunk's key is its hash and length.
"""

import numpy as np

from mergescope.kernels.runtime.intrinsics import load_word, times
from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.places import list_at_least
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import after
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import PADDING, TEXT, PieceList, Work
from mergescope.kernels.tables.index import MIXER, hash_bytes

BATCH = 256  # This many chunks are fetched from memory together.
SHORT = 15  # The longest chunk that is its own key.
LONGEST = 256  # The longest chunk that is cached.

# Flags in the top byte of a key.
PART = 0x40 << 56  # Keeps a part of a chunk apart from a chunk with the same bytes.
_LONG = 0x10 << 56
_NO_KEY = 0x11 << 56  # For a piece that is never cached.

_OTHER_MIXER = 0x6A09E667F3BCC909


class KeyMask(Row, bits=64):
    """For chunks of one length: which bits of two words belong to the chunk, and the top byte of its key."""

    low: int
    high: int
    top: int


def key_masks() -> np.ndarray:
    """One for each length up to SHORT. That of length 0 also serves every other piece."""
    masks = np.zeros((SHORT + 1, 3, 8), np.uint8)
    for length in range(1, SHORT + 1):
        masks[length].flat[:length] = 0xFF
        masks[length, 2, 7] = length
    masks[0, 2, 7] = _NO_KEY >> 56
    return masks.reshape(-1).view(KeyMask.dtype)


@inline
def hash_key(key: CacheKey) -> int:
    """Only its high bits are well mixed."""
    return times(key.low, MIXER) + times(key.high, _OTHER_MIXER)


@inline
def make_keys(masks: Rows[KeyMask], work: Work, chunks: PieceList, first: int, count: int, flag: int) -> int:
    """Fill `chunks.cache_keys` for a batch. `flag` is 0 or PART.

    The chunks that are not their own keys are listed in `work.long_chunks`. Returns how many those are.
    """
    text = work.text.data
    starts = after(chunks.starts, first)
    ends = after(chunks.ends, first)
    tokens = after(chunks.tokens, first)
    keys = reserve(chunks, "cache_keys", BATCH)
    sizes = reserve(work, "chunk_sizes", BATCH + PADDING)
    mask_numbers = reserve(work, "mask_numbers", BATCH)
    # The compiler turns this loop into vector instructions, which it could not do with the next one.
    for index in range(count):
        size = ends[index] - starts[index]
        sizes[index] = size if (tokens[index] == TEXT) & (size <= LONGEST) else 0
        mask_numbers[index] = sizes[index] if sizes[index] <= SHORT else 0
    for index in range(count):
        mask = masks[mask_numbers[index]]
        start = starts[index]
        low = load_word(text, start) & mask.low
        high = load_word(text, start + 8) & mask.high | mask.top | flag
        keys[index].low = low
        keys[index].high = high

    long_chunks = reserve(work, "long_chunks", BATCH + PADDING)
    long_count = list_at_least(sizes, count, SHORT + 1, long_chunks, 0)
    for turn in range(long_count):
        index = long_chunks[turn]
        keys[index].low = hash_bytes(text, starts[index], ends[index])
        keys[index].high = _LONG | flag | sizes[index]
    return long_count
