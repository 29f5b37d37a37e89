"""What every stage did to one text.

Columns are arrays, so a trace of a megabyte is cheap, and indexing gives one row as an object. Every `start` and `end`
counts bytes of the input. Text that a step inserted, such as the dummy space, has an empty span.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mergescope.display import counted
from mergescope.kernels.runtime.records import TracedToken
from mergescope.pipeline.lazy import lazy
from mergescope.pipeline.trace.merge_steps import MergeSteps
from mergescope.report.blocks import Chips, Table
from mergescope.report.html import html
from mergescope.report.prose import quoted
from mergescope.spec import ArrayEnum, Spec
from mergescope.strings import Strings

_MOST_TOKENS_IN_A_NOTEBOOK = 2000
_COLUMNS = {name: index for index, name in enumerate(TracedToken.__annotations__)}
_ROW_BYTES = TracedToken.dtype.itemsize


class Cause(ArrayEnum):
    """Why a token is in the output."""

    MODEL = 0  # The merge stage built or matched it.
    WHOLE_CHUNK = 1  # The chunk is a token, and the runtime looks there before it merges.
    BYTE_FALLBACK = 2
    UNKNOWN = 3
    ADDED_TOKEN = 4  # Found in the text by the special stage.
    WRAP = 5  # BOS, EOS and the like.


class Piece(NamedTuple):
    """One row of `Pieces`."""

    data: bytes
    start: int
    end: int
    added_token: int | None  # Its id, if it is an added token.
    branch: str | None  # The alternative of the split pattern that matched it.


class Token(NamedTuple):
    id: int
    start: int
    end: int
    chunk: int | None  # The index of its chunk. None if `wrap` added it.
    cause: Cause


@dataclass(frozen=True, eq=False)
class Pieces:
    """The text after one stage. An added token is a piece of its own in every stage after the one that found it."""

    texts: Strings
    spans: NDArray[np.int64]  # One (start, end) for each piece.
    added_tokens: NDArray[np.int32]  # -1 for ordinary text.
    branches: NDArray[np.int32]  # An index into `branch_names`, or -1.
    branch_names: tuple[str, ...]
    byte_spans: NDArray[np.int32]  # Where each byte of `texts.data` came from.

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> Piece:
        start, end = self.spans[index].tolist()
        token = int(self.added_tokens[index])
        branch = self.branches[index]
        return Piece(
            self.texts[index],
            start,
            end,
            None if token < 0 else token,
            None if branch < 0 else self.branch_names[branch],
        )

    def __iter__(self) -> Iterator[Piece]:
        return map(self.__getitem__, range(len(self)))


class StageRecord(NamedTuple):
    """The parts of a trace that take a second run to get. `Trace` explains them."""

    fragments: Pieces
    normalized: Pieces
    chunks: Pieces
    by_word: bool
    dropped: NDArray[np.int64]


class TraceSource(Protocol):
    """Runs a trace's tokenizer again, for the parts that were not kept."""

    def stages(self, data: bytes, token_starts: NDArray[np.int32], token_ends: NDArray[np.int32]) -> StageRecord: ...
    def steps(self, chunk: bytes) -> MergeSteps: ...


class Trace:
    """What `Tokenizer.trace` returns. The tokens are found at once, and the stages when they are first read."""

    def __init__(self, spec: Spec, data: bytes, traced_tokens: bytes, source: TraceSource) -> None:
        self.spec = spec
        self.data = data  # The input.
        self._table = np.ndarray((len(traced_tokens) // _ROW_BYTES, len(_COLUMNS)), np.int32, traced_tokens)
        self._source = source

    def __repr__(self) -> str:
        return f"<Trace of {len(self.data):,} bytes: {len(self.chunks):,} chunks, {len(self.ids):,} tokens>"

    def _repr_html_(self) -> str:
        ids = self.ids[:_MOST_TOKENS_IN_A_NOTEBOOK].tolist()
        summary = f"{quoted(self.spec.about.name)}: {counted(len(self.ids), 'token')}"
        if len(ids) < len(self.ids):
            summary += f", of which the first {len(ids):,} are shown"
        contents = [self.spec.vocabulary.contents[token] for token in ids]
        return html([summary, Table([("Tokens", Chips(contents, ids))])])

    # One entry for each token.

    @lazy
    def ids(self) -> NDArray[np.int32]:
        """The ids that `encode` gives."""
        return self._column("id").copy()

    @lazy
    def offsets(self) -> NDArray[np.int64]:
        """Each token's (start, end) in characters. A token that holds part of a character spans all of it."""
        return self._table[:, _COLUMNS["character_start"] : _COLUMNS["character_end"] + 1].astype(np.int64)

    @lazy
    def byte_offsets(self) -> NDArray[np.int64]:
        """Each token's (start, end) in bytes."""
        return self._table[:, _COLUMNS["byte_start"] : _COLUMNS["byte_end"] + 1].astype(np.int64)

    @lazy
    def causes(self) -> NDArray[np.uint8]:
        """Each token's `Cause`."""
        return self._column("cause").astype(np.uint8)

    @lazy
    def token_chunks(self) -> NDArray[np.int32]:
        """The index of each token's chunk, or -1 if `wrap` added it."""
        return np.searchsorted(self.chunks.texts.starts, self._column("start"), "right").astype(np.int32) - 1

    @lazy
    def tokens(self) -> list[Token]:
        """Every token as an object. For a long text, the arrays are far cheaper."""
        return [self.token(index) for index in range(len(self.ids))]

    def token(self, index: int) -> Token:
        """One token as an object."""
        start, end = self.byte_offsets[index].tolist()
        chunk = int(self.token_chunks[index])
        return Token(int(self.ids[index]), start, end, None if chunk < 0 else chunk, Cause(self.causes[index]))

    # The stages.

    @property
    def fragments(self) -> Pieces:
        """The text after `special`: the added tokens, and the text between them."""
        return self._stages.fragments

    @property
    def normalized(self) -> Pieces:
        """The text after `normalize`, the dummy space included."""
        return self._stages.normalized

    @property
    def chunks(self) -> Pieces:
        """The text after `split`. Each chunk is merged by itself."""
        return self._stages.chunks

    @property
    def by_word(self) -> bool:
        """True if some chunks are words that no token can span, where the runtime merges longer text."""
        return self._stages.by_word

    @property
    def dropped(self) -> NDArray[np.int64]:
        """The (start, end) in bytes of each span that the merge stage had no token for."""
        return self._stages.dropped

    def steps(self, chunk: int) -> MergeSteps | None:
        """How the chunk with this index became its tokens, or None if it is an added token."""
        piece = self.chunks[chunk]
        return None if piece.added_token is not None else self._source.steps(piece.data)

    @lazy
    def _stages(self) -> StageRecord:
        from_text = self._column("cause") != Cause.WRAP
        return self._source.stages(self.data, self._column("start")[from_text], self._column("end")[from_text])

    def _column(self, name: str) -> NDArray[np.int32]:
        return self._table[:, _COLUMNS[name]]
