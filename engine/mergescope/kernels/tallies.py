"""Counts what a tokenizer did to some documents, and whether their tokens spell them."""

from mergescope.kernels.index import Texts
from mergescope.kernels.intrinsics import load_word, same_bytes
from mergescope.kernels.jit import inline, struct_kernel
from mergescope.kernels.spans import Bytes, Ints, Longs
from mergescope.kernels.structs import Struct

# A token's entry is the start of its content, then 24 bits of length, then 8 of flags.
START_SHIFT, LENGTH_SHIFT = 32, 8
IS_FALLBACK, IS_UNKNOWN, SPLITS_CHARACTER = 1, 2, 4
TOKENS, FALLBACKS, UNKNOWNS, SPLITS, LOSSY = range(5)  # The columns of `rows`.
COLUMNS = 5
OVERRUN = 16  # Short tokens are compared as this many bytes.
_SPACE = 0x20


class Tally(Struct):
    """One thread's counts for one tokenizer."""

    entries: Longs
    contents: Bytes  # With OVERRUN spare bytes.
    masks: Longs  # For each length up to OVERRUN, two words with that many bytes set.
    strip_first_space: bool
    strip_last_space: bool
    counts: Longs  # For each id, over every call.
    ids: Ints
    ends: Longs  # Where each document's ids end.
    rows: Longs  # A row for each document.


@inline
def _spells(tally: Tally, first: int, last: int, data: Bytes, start: int, end: int) -> bool:
    """A space that decoding would strip is held against the one that stands before, or after, the document."""
    ids, entries, contents, masks = tally.ids, tally.entries, tally.contents, tally.masks
    at, difference = start, 0
    if tally.strip_first_space and first < last and contents[entries[ids[first]] >> START_SHIFT] == _SPACE:
        at -= 1
    for position in range(first, last):
        entry = entries[ids[position]]
        content, length = entry >> START_SHIFT, entry >> LENGTH_SHIFT & 0xFFFFFF
        if difference or at + length > end + 1:
            return False
        if length > OVERRUN:
            difference = 1 - same_bytes(contents, content, data, at, length)
        else:
            difference = (load_word(contents, content) ^ load_word(data, at)) & masks[2 * length]
            difference |= (load_word(contents, content + 8) ^ load_word(data, at + 8)) & masks[2 * length + 1]
        at += length
    stripped = tally.strip_last_space and at > start and data[at - 1] == _SPACE
    return not difference and at - stripped == end


@struct_kernel
def tally_tokens(tally: Tally, texts: Texts) -> None:
    """Each text has a space before it, and a space and OVERRUN spare bytes after it."""
    ids, entries, counts, rows, first = tally.ids, tally.entries, tally.counts, tally.rows, 0
    for document in range(len(tally.ends)):
        last, row = tally.ends[document], document * COLUMNS
        fallbacks = unknowns = splits = 0
        for position in range(first, last):
            token = ids[position]
            flags = entries[token]
            counts[token] += 1
            fallbacks += flags & IS_FALLBACK
            unknowns += flags & IS_UNKNOWN
            splits += flags & SPLITS_CHARACTER
        rows[row + TOKENS] = last - first
        rows[row + FALLBACKS] = fallbacks
        rows[row + UNKNOWNS] = unknowns // IS_UNKNOWN
        rows[row + SPLITS] = splits // SPLITS_CHARACTER
        rows[row + LOSSY] = not _spells(tally, first, last, texts.data, texts.starts[document], texts.ends[document])
        first = last
