"""The key under which a chunk is cached: two words.

A chunk of up to 15 bytes is its own key, with its length in the top byte. A longer chunk's key is its hash and length.
An added token's key is its id plus one, so that it is copied like any other hit.
"""

from mergescope.kernels.runtime.intrinsics import copy_bytes, times
from mergescope.kernels.runtime.jit import inline
from mergescope.kernels.runtime.places import list_at_least
from mergescope.kernels.runtime.records import CacheKey
from mergescope.kernels.runtime.spans import after
from mergescope.kernels.runtime.structs import reserve
from mergescope.kernels.runtime.work import PADDING, TEXT, PieceList, Work
from mergescope.kernels.tables.index import MIXER, hash_bytes

BATCH = 512  # This many chunks are fetched from memory together.
SHORT = 15  # The longest chunk that is its own key.
LONGEST = 256  # The longest chunk that is cached.

# Flags in the top byte of a key.
PART = 0x40 << 56  # Keeps a part of a chunk apart from a chunk with the same bytes.
_LONG = 0x10 << 56
_IS_KEY = 0x20 << 56  # So that no key is all zeros.

_OTHER_MIXER = 0x6A09E667F3BCC909


@inline
def hash_key(key: CacheKey) -> int:
    """Only its high bits are well mixed."""
    return times(key.low, MIXER) + times(key.high, _OTHER_MIXER)


@inline
def _first_bytes(word: int, count: int) -> int:
    return word if count >= 8 else word & ((1 << 8 * count) - 1)


@inline
def make_keys(work: Work, chunks: PieceList, first: int, count: int, flag: int) -> int:
    """Fill `chunks.cache_keys` for a batch. `flag` is 0 or PART.

    The chunks that are not their own keys are listed in `work.long_chunks`. Returns how many those are.
    """
    text = work.text.data
    starts = after(chunks.starts, first)
    ends = after(chunks.ends, first)
    tokens = after(chunks.tokens, first)
    keys = reserve(chunks, "cache_keys", BATCH)
    sizes = reserve(work, "chunk_sizes", BATCH + PADDING)
    for index in range(count):
        copy_bytes(keys, index, text, starts[index], 16)
    # The compiler turns these two loops into vector instructions, which it could not do if they read the text.
    for index in range(count):
        size = ends[index] - starts[index]
        sizes[index] = size if (tokens[index] == TEXT) & (size <= LONGEST) else 0
    for index in range(count):
        key = keys[index]
        size = sizes[index] & SHORT
        key.low = _first_bytes(key.low, size) | tokens[index] - TEXT
        key.high = _first_bytes(key.high, max(size - 8, 0)) | size << 56 | flag | _IS_KEY

    long_chunks = reserve(work, "long_chunks", BATCH + PADDING)
    long_count = list_at_least(sizes, count, SHORT + 1, long_chunks, 0)
    for turn in range(long_count):
        index = long_chunks[turn]
        keys[index].low = hash_bytes(text, starts[index], ends[index])
        keys[index].high = _LONG | flag | sizes[index]
    return long_count
