"""One thread's working memory, and the text and pieces that pass from step to step."""

from mergescope.kernels.runtime.intrinsics import copy_bytes
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.spans import Bytes, Floats, Ints, Longs
from mergescope.kernels.runtime.structs import Struct, reserve

PADDING = 192  # Every text is followed by this much room, so that wide reads and writes need no care at its end.
TEXT = -1  # In `Pieces.tokens`: not an added token.


class TextBuffer(Struct):
    data: Bytes
    size: int

    def copy(self) -> Bytes:
        return self.data[: self.size].copy()


class PieceList(Struct):
    """Stretches of the text, in order. What lies between them has been dropped."""

    starts: Ints
    ends: Ints
    tokens: Ints
    count: int
    are_parts: bool  # Of one long chunk.
    keys: Longs  # The merge stage's cache keys, for a batch of these pieces.

    def columns(self) -> tuple[Ints, Ints, Ints]:
        return self.starts[: self.count].copy(), self.ends[: self.count].copy(), self.tokens[: self.count].copy()


Text = TextBuffer
Pieces = PieceList


class Log(Struct):
    """Rows of four integers."""

    rows: Ints
    count: int

    def table(self) -> Ints:
        return self.rows[: 4 * self.count].reshape(-1, 4).copy()


class Work(Struct):
    text: Text
    rewritten: Text
    pieces: Pieces
    found: Pieces
    parts: Pieces
    misses: Pieces  # Chunks that the cache lacks, put aside to be worked out together.
    unsolved: Pieces
    recent: Ints
    miss_count: int  # Ever.
    next_match: int  # In `found`, while matches are being replaced.
    most_bytes: int  # What the text may grow to.
    merger: Struct
    merge: int  # While the last split runs: the kernel to which it hands each window of chunks.

    ids: Ints
    id_count: int
    ends: Longs
    failed_start: int
    failed_end: int

    head: int  # How many bytes of the text came from the input's first character, if any step needs to know.
    continued: bool  # The input goes on from an earlier one.
    valid_utf8: bool  # Known to be.
    tracing: bool
    edits: Log  # Source start and end, result start and end.
    labels: Log  # Where a piece starts, and the pattern's branch.
    token_spans: Log  # Start, end and cause, for each id.
    explaining: bool
    workings: Log  # The merge kernel's own rows.

    # Scratch, shared by kernels that never run at the same time.
    symbols: Ints
    backward: Ints
    forward: Ints
    cuts: Ints
    turns: Ints
    nodes: Ints
    tree: Ints
    sums: Floats
    spelling: Bytes

    @classmethod
    def empty(cls) -> "Work":
        return cls(
            text=Text(),
            rewritten=Text(),
            pieces=Pieces(),
            found=Pieces(),
            parts=Pieces(are_parts=True),
            misses=Pieces(),
            unsolved=Pieces(),
            **{name: Log() for name in ("edits", "labels", "token_spans", "workings")},
        )


@routine
def note(log: Log, a: int, b: int, c: int, d: int) -> None:
    at = 4 * log.count
    rows = reserve(log, "rows", at + 4)
    rows[at], rows[at + 1], rows[at + 2], rows[at + 3] = a, b, c, d
    log.count += 1


@routine
def make_room(pieces: Pieces, more: int) -> None:
    reserve(pieces, "starts", pieces.count + more)
    reserve(pieces, "ends", pieces.count + more)
    reserve(pieces, "tokens", pieces.count + more)


@inline
def add_piece(pieces: Pieces, start: int, end: int, token: int) -> None:
    count = pieces.count
    if count >= len(pieces.tokens):
        make_room(pieces, count + 1)
    pieces.starts[count], pieces.ends[count], pieces.tokens[count] = start, end, token
    pieces.count = count + 1


@inline
def append(text: Text, source: Bytes, start: int, end: int) -> None:
    copy_bytes(reserve(text, "data", text.size + end - start + PADDING), text.size, source, start, end - start)
    text.size += end - start


@inline
def append_padded(text: Text, source: Bytes, start: int, end: int) -> None:
    """`append` from a source with PADDING. A copy of a fixed size needs no call."""
    if end - start > 32:
        append(text, source, start, end)
    else:
        copy_bytes(reserve(text, "data", text.size + 32 + PADDING), text.size, source, start, 32)
        text.size += end - start


@inline
def watched_until(work: Work) -> int:
    """Edits before this position must be logged."""
    return work.text.size + 1 if work.tracing else work.head


@inline
def edited(work: Work, start: int, end: int, new_start: int, new_end: int) -> None:
    if start < watched_until(work):
        note(work.edits, start, end, new_start, new_end)


@inline
def next_match(work: Work, start: int, end: int) -> int:
    """The index in `found` of the next match in the piece that is being rewritten, or -1."""
    matches, index = work.found, work.next_match
    while index < matches.count and matches.tokens[index] != TEXT and matches.starts[index] < start:
        index += 1
    inside = index < matches.count and matches.tokens[index] == TEXT and matches.ends[index] <= end
    work.next_match = index + inside
    return index if inside else -1
