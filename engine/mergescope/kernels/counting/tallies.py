"""Counts what a tokenizer did to some documents, and whether their tokens spell them, in one pass."""

from mergescope.kernels.runtime.intrinsics import load_word, same_bytes
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import Texts

# A token's record is two words: its first eight bytes, then its count over its length over three flags.
IS_FALLBACK, IS_UNKNOWN, SPLITS_CHARACTER = 1, 2, 4
LENGTH_SHIFT, COUNT_SHIFT = 3, 22
TOKENS, FALLBACKS, UNKNOWNS, SPLITS, LOSSY = range(5)  # The columns of `rows`.
COLUMNS = 5
RUN = 1024  # Tokens between two visits to the long ones.
_LENGTH_MASK = (1 << COUNT_SHIFT - LENGTH_SHIFT) - 1
_SPACE = 0x20


class Tally(Struct):
    """One thread's counts for one tokenizer."""

    records: Longs
    contents: Texts
    masks: Longs  # For each length up to eight, a word with that many bytes set.
    spread: Longs  # For each set of flags, a one in each of three 16-bit sums.
    long_tokens: Longs  # Room for a run's tokens of more than eight bytes: the position over the id.
    strip_first_space: bool
    strip_last_space: bool
    ids: Ints
    ends: Longs  # Where each document's ids end.
    rows: Longs  # Zeros, a row for each document.


@inline
def _tally_run(tally: Tally, row: int, first: int, last: int, data: Bytes, at: int, end: int) -> int:
    """Where these tokens' text ends. No branch depends on a token, so the long ones are compared afterwards."""
    ids, records, masks, spread, long_tokens = tally.ids, tally.records, tally.masks, tally.spread, tally.long_tokens
    sums = difference = waiting = 0
    for position in range(first, last):
        token = ids[position]
        facts = records[2 * token + 1]
        records[2 * token + 1] = facts + (1 << COUNT_SHIFT)
        sums += spread[facts & 7]
        length, place = facts >> LENGTH_SHIFT & _LENGTH_MASK, min(at, end + 1)
        difference |= (records[2 * token] ^ load_word(data, place)) & masks[min(length, 8)]
        long_tokens[waiting] = place << 32 | token
        waiting += length > 8
        at += length
    rows, contents = tally.rows, tally.contents
    lossy = rows[row + LOSSY] != 0 or difference != 0 or at > end + 1
    for index in range(0 if lossy else waiting):
        place, token = long_tokens[index] >> 32, long_tokens[index] & 0xFFFFFFFF
        start, length = contents.starts[token], records[2 * token + 1] >> LENGTH_SHIFT & _LENGTH_MASK
        lossy |= load_word(contents.data, start + length - 8) != load_word(data, place + length - 8)
        if length > 16:
            lossy |= not same_bytes(contents.data, start, data, place, length)
    rows[row + FALLBACKS] += sums & 0xFFFF
    rows[row + UNKNOWNS] += sums >> 16 & 0xFFFF
    rows[row + SPLITS] += sums >> 32
    rows[row + LOSSY] = lossy
    return at


@struct_kernel
def tally_tokens(tally: Tally, texts: Texts) -> None:
    """Each text stands between two spaces, against which any that decoding strips are held. Eight more bytes follow."""
    data, rows, first = texts.data, tally.rows, 0
    for document in range(len(tally.ends)):
        start, end, last, row = texts.starts[document], texts.ends[document], tally.ends[document], document * COLUMNS
        at = start - (tally.strip_first_space and first < last and tally.records[2 * tally.ids[first]] & 0xFF == _SPACE)
        for run in range(first, last, RUN):
            at = _tally_run(tally, row, run, min(run + RUN, last), data, at, end)
        stripped = tally.strip_last_space and start < at <= end + 1 and data[at - 1] == _SPACE
        rows[row + LOSSY] |= at - stripped != end
        rows[row + TOKENS] = last - first
        first = last
