"""One thread's working memory, and the text and pieces that pass from step to step."""

from mergescope.kernels.runtime.intrinsics import copy_bytes, rarely
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import (
    BpeChunk,
    BpeNode,
    BranchLabel,
    CacheKey,
    Edit,
    LatticeEnd,
    MergeEvent,
    Miss,
    TokenCandidate,
    TokenSpan,
    TracedToken,
)
from mergescope.kernels.runtime.rows import Rows
from mergescope.kernels.runtime.spans import Bytes, Floats, Ints, Longs
from mergescope.kernels.runtime.structs import Struct, handle_signals, reserve

PADDING = 192  # Every text is followed by this much room, so that wide reads and writes need no care at its end.
TEXT = -1  # In `PieceList.tokens`: ordinary text, and not an added token.

# How a text relates to the one that was encoded before it.
STARTS_INPUT = 0
CONTINUES_INPUT = 1  # It follows a safe cut, so it gets no dummy space.
CONTINUES_CHUNK = 2  # The cut was inside a Unigram chunk, whose sum of scores goes on as well.

_EFFORT_BETWEEN_SIGNALS = 1 << 22  # Some tens of milliseconds. Taking the GIL can mean a wait of five.
_SHORT_COPY = 32


class TextBuffer(Struct):
    data: Bytes
    size: int
    # Only in a trace: for each byte, the range of the input that it came from.
    origin_starts: Ints
    origin_ends: Ints

    def copy(self) -> Bytes:
        return self.data[: self.size].copy()


class PieceList(Struct):
    """Ranges of the text, in order. What lies between them has been dropped."""

    starts: Ints
    ends: Ints
    tokens: Ints  # The id of an added token, or TEXT.
    count: int
    are_parts: bool  # True if they are the parts of a long chunk, and so cannot be cut further.
    id_ends: Ints  # Filled by a model: where each chunk's ids end in `work.ids`.
    # For the batch of these pieces that is being looked up in the cache.
    cache_keys: Rows[CacheKey]
    likely_entries: Ints

    def columns(self) -> tuple[Ints, Ints, Ints]:
        """Copies of the starts, the ends and the tokens."""
        return self.starts[: self.count].copy(), self.ends[: self.count].copy(), self.tokens[: self.count].copy()


class Work(Struct):
    """Everything that kernels write to while they encode. Its arrays grow on demand, and are used again."""

    # The input.
    text_ends: Longs  # For a batch: where each text ends.
    continuation: int  # STARTS_INPUT, CONTINUES_INPUT or CONTINUES_CHUNK.
    valid_utf8: bool  # True if the input is known to be valid UTF-8.
    effort: int  # Roughly the bytes that were handled since signals were last let in.

    # The output.
    ids: Ints
    id_count: int
    id_ends: Longs  # For a batch: where each text's ids end.
    batch_ids: Ints  # A copy of a batch's ids, while BOS and EOS are put in.
    separators: Ints  # Where in that copy each text ends.
    failed_start: int  # The text that NoToken was raised for.
    failed_end: int

    # The steps before merging. A step reads `text` and `pieces`, and writes `found`, `rewritten` or both.
    text: TextBuffer
    pieces: PieceList
    found: PieceList
    rewritten: TextBuffer
    next_match: int  # The index in `found` at which a rewrite goes on.
    most_bytes: int  # The size past which the text may not grow.
    head_size: int  # How many bytes of the text came from the input's first character, if any step needs to know.
    edits: Rows[Edit]  # Those of the last step.
    edit_count: int

    # Added tokens.
    candidates: Rows[TokenCandidate]
    claimed: Bytes  # For each byte: 1 if an added token has claimed it.

    # Unicode forms.
    code_points: Ints
    sorted_marks: Ints

    # Splitting. These hold one window of the text.
    symbols: Ints
    backward_states: Ints
    forward_states: Ints
    cuts: Ints
    merge_window: int  # While the last split runs: the kernel to which it hands each window's chunks. Otherwise 0.
    merger: Struct  # That kernel's first argument.

    # The merge stage.
    parts: PieceList
    misses: Rows[Miss]
    miss_keys: Rows[CacheKey]  # One for each miss.
    miss_count: int
    total_misses: int  # Cache misses so far. Never reset.
    recent_misses: Ints  # By a hash of its key: the index of a miss that may still be waiting.
    unmerged: PieceList  # The misses that the model has to merge.
    moved_ids: Ints  # A copy of the ids from the first miss on, while the misses' ids are put in place.

    # For each chunk of the batch that is being looked up in the cache.
    chunk_sizes: Ints
    cache_buckets: Ints
    cache_tags: Ints
    long_chunks: Ints  # The indices of those that are not their own keys.

    # BPE.
    bpe_nodes: Rows[BpeNode]
    bpe_chunks: Rows[BpeChunk]
    unfinished_chunks: Ints  # The indices of the chunks that may still have a pair to merge.
    spelling: Bytes  # One unit, with its prefix and suffix.
    queues: Ints  # The memory of priority queues. Added tokens use one too.

    # BPE for short chunks, which are the columns of tables.
    places_by_size: Ints  # While they are sorted: where the next chunk of each size goes.
    chunks_by_size: Ints  # For each column, its chunk.
    short_columns: Ints  # For each chunk, its column.
    short_symbols: Ints  # A table for each group of columns.
    short_priorities: Ints  # Likewise.
    group_heights: Ints  # The most symbols that an unfinished column of the group may have.
    best_pairs: Ints  # For each column.
    new_symbols: Ints
    new_priorities: Ints

    # For each of the pairs that are being looked up together.
    pair_entries: Longs
    pair_buckets: Ints
    searched_pairs: Ints  # The indices of those that may have a rule.

    # Unigram.
    lattice: Rows[LatticeEnd]
    best_sums: Floats  # For each position in the lattice.
    second_sums: Floats  # The same for the next best token that ends there.
    carried_sum: Floats  # One number: the sum at the end of the last chunk, for CONTINUES_CHUNK.

    # Tracing.
    tracing: bool
    branch_labels: Rows[BranchLabel]  # Those of the last split.
    branch_label_count: int
    token_spans: Rows[TokenSpan]  # One for each id.
    characters_before: Ints  # For each byte of the input.
    traced_tokens: Rows[TracedToken]
    logs_merges: bool
    merge_events: Rows[MergeEvent]
    merge_event_count: int

    @classmethod
    def empty(cls) -> "Work":
        return cls(
            text=TextBuffer(),
            rewritten=TextBuffer(),
            pieces=PieceList(),
            found=PieceList(),
            parts=PieceList(are_parts=True),
            unmerged=PieceList(),
            carried_sum=[0.0],
        )


@inline
def spend(work: Work, effort: int) -> None:
    """Count some effort, and let signals in now and then. Every loop that can run for long calls this."""
    work.effort += effort
    if rarely(work.effort > _EFFORT_BETWEEN_SIGNALS):
        work.effort = 0
        handle_signals(work)


@routine
def make_room(pieces: PieceList, more: int) -> None:
    reserve(pieces, "starts", pieces.count + more)
    reserve(pieces, "ends", pieces.count + more)
    reserve(pieces, "tokens", pieces.count + more)


@inline
def add_piece(pieces: PieceList, start: int, end: int, token: int) -> None:
    count = pieces.count
    if count >= len(pieces.tokens):
        make_room(pieces, count + 1)
    pieces.starts[count] = start
    pieces.ends[count] = end
    pieces.tokens[count] = token
    pieces.count = count + 1


@inline
def append(text: TextBuffer, source: Bytes, start: int, end: int) -> None:
    data = reserve(text, "data", text.size + end - start + PADDING)
    copy_bytes(data, text.size, source, start, end - start)
    text.size += end - start


@inline
def append_padded(text: TextBuffer, source: Bytes, start: int, end: int) -> None:
    """`append` from a source that has PADDING. It is quicker, since a copy of a fixed size needs no call."""
    if end - start > _SHORT_COPY:
        append(text, source, start, end)
    else:
        data = reserve(text, "data", text.size + _SHORT_COPY + PADDING)
        copy_bytes(data, text.size, source, start, _SHORT_COPY)
        text.size += end - start


@inline
def logged_until(work: Work) -> int:
    """The edits that start before this position must be logged."""
    return work.text.size + 1 if work.tracing else work.head_size


@inline
def log_edit(work: Work, start: int, end: int, new_start: int, new_end: int) -> None:
    """Record an edit, if anything needs to know of it."""
    if start < logged_until(work):
        edit = reserve(work, "edits", work.edit_count + 1)[work.edit_count]
        edit.start = start
        edit.end = end
        edit.new_start = new_start
        edit.new_end = new_end
        work.edit_count += 1


@inline
def take_match(work: Work, start: int, end: int) -> int:
    """The index in `work.found` of the next match inside the piece that is being rewritten, or -1."""
    matches = work.found
    index = work.next_match
    while index < matches.count and matches.tokens[index] != TEXT and matches.starts[index] < start:
        index += 1
    if index < matches.count and matches.tokens[index] == TEXT and matches.ends[index] <= end:
        work.next_match = index + 1
        return index
    work.next_match = index
    return -1
