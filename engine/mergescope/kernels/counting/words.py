"""Counts the characters and words of texts, and how often each word occurs.

Words stand between ASCII whitespace, and the table gets the letters that each starts with. So "Yes, 3 cafés" has 12
characters and 3 words, and adds "Yes" and "cafés" to the table.

A text is read 64 bytes at a time. A mask has one bit for each of those bytes, the lowest bit for the first.
"""

from mergescope.kernels.counting.table import QUEUE_SIZE, CountTable, drain, enqueue
from mergescope.kernels.runtime.intrinsics import count_bits, lowest_bit, mask_at_least, mask_equal, shift_down
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import Texts

LOOKAHEAD = 128  # A text is read this far past its end, and one byte before its start.
LONGEST_WORD = 48

_MOST_WORDS_IN_A_MASK = 32


class TextSize(Row, bits=64):
    characters: int
    words: int


class WordTally(Struct):
    table: CountTable
    longest: int  # Longer words are not added to the table.
    sizes: Rows[TextSize]  # Zeros, one row for each text.


@inline
def mask_between(data: Bytes, at: int, low: int, high: int) -> int:
    """The bytes from `low` to `high`, both included."""
    return mask_at_least(data, at, low) & ~mask_at_least(data, at, high + 1)


@inline
def mask_spaces(data: Bytes, at: int) -> int:
    return mask_equal(data, at, 0x20) | mask_between(data, at, 0x09, 0x0D)


@inline
def mask_before(at: int, end: int) -> int:
    """The bytes that lie before `end`, which is past `at`."""
    return shift_down(-1, max(at + 64 - end, 0))


@inline
def _mask_letters(data: Bytes, at: int) -> int:
    """ASCII letters, the apostrophe, and everything outside ASCII."""
    ascii_letters = mask_between(data, at, 0x41, 0x5A) | mask_between(data, at, 0x61, 0x7A)
    return ascii_letters | mask_equal(data, at, 0x27) | mask_at_least(data, at, 0x80)


@inline
def _enqueue_words(tally: WordTally, queued: int, data: Bytes, at: int, word_starts: int) -> int:
    """Enqueues the letters that each of these words starts with, and returns the queue's new length."""
    table = tally.table
    letters = _mask_letters(data, at)
    next_letters = _mask_letters(data, at + 64)
    remaining = word_starts & letters
    while remaining:
        offset = lowest_bit(remaining)
        remaining &= remaining - 1
        # The 64 bits from the word's start on. The shift is made in two steps, since one by 64 is undefined.
        letters_from_here = shift_down(letters, offset) | (next_letters << 1) << (63 - offset)
        size = lowest_bit(~letters_from_here)
        if size <= tally.longest:
            enqueue(table, queued, data, at + offset, at + offset + size, 1)
            queued += 1
    return queued


@struct_kernel
def count_words(tally: WordTally, texts: Texts) -> None:
    data = texts.data
    queued = 0
    for text in range(len(texts.starts)):
        start = texts.starts[text]
        end = texts.ends[text]
        size = tally.sizes[text]
        follows_space = mask_spaces(data, start - 1) & 1
        for at in range(start, end, 64):
            inside = mask_before(at, end)
            spaces = mask_spaces(data, at)
            word_starts = ~spaces & (spaces << 1 | follows_space) & inside
            follows_space = shift_down(spaces, 63)
            continuation_bytes = mask_between(data, at, 0x80, 0xBF)
            size.characters += count_bits(~continuation_bytes & inside)
            size.words += count_bits(word_starts)
            if tally.longest:
                queued = _enqueue_words(tally, queued, data, at, word_starts)
            if queued > QUEUE_SIZE - _MOST_WORDS_IN_A_MASK:
                drain(tally.table, queued, data)
                queued = 0
    drain(tally.table, queued, data)
