"""Counts the tokens of some documents, and checks in the same pass that they spell those documents.

Each token's bytes are compared with the text where the token before it ended. With the tokens "un" and "do", the
text "undo" passes, and "Undo" fails its round trip.
"""

from mergescope.kernels.runtime.intrinsics import load_word, same_bytes
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import Texts

RUN = 1024  # Tokens are taken this many at a time.
# A token's `marks` is a sum of these. Each has 16 bits to itself, so one addition keeps all three totals of a run.
IS_FALLBACK = 1
IS_UNKNOWN = 1 << 16
SPLITS_CHARACTER = 1 << 32

_SPACE = 0x20


class TokenRecord(Row, bits=64):
    head: int  # The eight bytes that start where the token's bytes do.
    length: int
    marks: int
    count: int  # Occurrences so far.


class DocumentTally(Row, bits=64):
    tokens: int
    fallbacks: int
    unknowns: int
    split_characters: int
    fails_round_trip: int  # 0 or 1.


class LongToken(Row):
    id: int
    start: int  # In the text.


class TokenTally(Struct):
    """One thread's counts for one tokenizer."""

    records: Rows[TokenRecord]  # One for each id.
    contents: Texts
    masks: Longs  # For each length up to eight, a word with that many bytes set.
    long_tokens: Rows[LongToken]  # Room for those of a run that are longer than eight bytes.
    strip_first_space: bool
    strip_last_space: bool
    ids: Ints
    ends: Longs  # Where each document's ids end.
    documents: Rows[DocumentTally]  # Zeros, one row for each document.


@inline
def _tally_run(
    tally: TokenTally, document: DocumentTally, first: int, last: int, data: Bytes, at: int, end: int
) -> int:
    """Counts `ids[first:last]`, whose text should start at `at`, and returns where it ends.

    No branch depends on a token. So only each token's first eight bytes are compared here, and the rest afterwards.
    """
    ids = tally.ids
    records = tally.records
    masks = tally.masks
    long_tokens = tally.long_tokens
    marks = 0
    differing_bits = 0
    long_count = 0
    for position in range(first, last):
        token = ids[position]
        record = records[token]
        record.count += 1
        marks += record.marks
        start = min(at, end + 1)  # Tokens that are wrong may spell more than the text.
        differing_bits |= (record.head ^ load_word(data, start)) & masks[min(record.length, 8)]
        # Every token is written here, and only a long one stays.
        long_tokens[long_count].id = token
        long_tokens[long_count].start = start
        long_count += record.length > 8
        at += record.length
    document.fallbacks += marks // IS_FALLBACK & 0xFFFF
    document.unknowns += marks // IS_UNKNOWN & 0xFFFF
    document.split_characters += marks // SPLITS_CHARACTER
    if document.fails_round_trip or differing_bits or at > end + 1 or not _long_tokens_match(tally, long_count, data):
        document.fails_round_trip = 1
    return at


@inline
def _long_tokens_match(tally: TokenTally, count: int, data: Bytes) -> bool:
    contents = tally.contents
    matches = True
    for index in range(count):
        token = tally.long_tokens[index]
        own_start = contents.starts[token.id]
        length = tally.records[token.id].length
        matches &= load_word(contents.data, own_start + length - 8) == load_word(data, token.start + length - 8)
        if length > 16:
            matches &= same_bytes(contents.data, own_start, data, token.start, length) != 0
    return matches


@struct_kernel
def tally_tokens(tally: TokenTally, texts: Texts) -> None:
    """Each text stands between two spaces, which match the spaces that decoding strips. Eight more bytes follow."""
    data = texts.data
    first = 0
    for index in range(len(tally.ends)):
        document = tally.documents[index]
        start = texts.starts[index]
        end = texts.ends[index]
        last = tally.ends[index]
        at = start
        if tally.strip_first_space and first < last and tally.records[tally.ids[first]].head & 0xFF == _SPACE:
            at -= 1
        for run in range(first, last, RUN):
            at = _tally_run(tally, document, run, min(run + RUN, last), data, at, end)
        if tally.strip_last_space and start < at <= end + 1 and data[at - 1] == _SPACE:
            at -= 1
        if at != end:
            document.fails_round_trip = 1
        document.tokens = last - first
        first = last
