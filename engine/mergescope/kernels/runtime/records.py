"""The rows of the tables in `Work`. Positions count bytes of the text as it stands, unless a comment says otherwise."""

from mergescope.kernels.runtime.rows import Row

# What a trace records.


class Edit(Row):
    """A step replaced one range of the text, and wrote the other range of the new text in its place."""

    start: int
    end: int
    new_start: int
    new_end: int


class BranchLabel(Row):
    """Which alternative of a split's pattern matched the chunk that starts here, or -1 if none did."""

    start: int
    branch: int


class TokenSpan(Row):
    """What one id stands for, and why it was given."""

    start: int
    end: int
    cause: int


class TracedToken(Row):
    """One token of a finished trace."""

    id: int
    cause: int
    # In the input.
    byte_start: int
    byte_end: int
    character_start: int
    character_end: int
    # In the text that the merge stage read. Both are -1 for BOS, EOS and the like.
    start: int
    end: int


class MergeEvent(Row):
    """One thing that a model did to a chunk. Each model's module lists its kinds, and the columns that they fill."""

    kind: int
    start: int
    end: int
    token: int
    left_node: int
    right_node: int
    rule: int


# What the algorithms work with.


class CacheKey(Row, bits=64):
    """A chunk's key in the cache. `cache_keys.py` explains it."""

    low: int
    high: int


class Miss(Row, bits=64):
    """A chunk that the cache lacks, and that waits to be merged together with others."""

    start: int
    end: int
    may_be_token: int  # True if it is looked up whole before it is merged.
    original: int  # The first waiting miss with the same bytes. That is often this one.
    place: int  # Where its ids belong in `work.ids`.
    first_id: int  # Where its ids are until they are put in place.
    id_count: int


class BpeNode(Row):
    """A symbol in the linked list of one chunk. Nodes are numbered from 0 within their chunk."""

    symbol: int
    previous: int
    next: int
    rule: int  # The rule that joins it with the next symbol, or NEVER.
    # Of the first symbol that this node held. Merging does not update them.
    start: int
    end: int
    cause: int


class BpeChunk(Row):
    """A chunk that is being merged."""

    first_node: int  # In `work.bpe_nodes`.
    node_count: int
    queue: int  # Where its queue starts in `work.queues`.
    leaves: int  # Where the leaves start in that queue.
    best_node: int  # The left node of the pair that merges in this round.


class LatticeEnd(Row):
    """One position in Unigram's lattice. Positions count from the start of the chunk."""

    best_start: int  # Where the best token that ends here starts, or -1.
    best_token: int
    next_end: int  # On the winning path: where the token that starts here ends.


class TokenCandidate(Row):
    """A place where an added token occurs, and that it may claim."""

    place: int
    token: int
    claimed_start: int
    claimed_end: int  # 0 until it has claimed some text.
