"""What every stage did to one text.

Columns are arrays, so a trace of a megabyte is cheap, and indexing gives one row as an object. Every `start` and `end`
counts bytes of the input. Text that a step inserted, such as the dummy space, has an empty span.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.display import counted
from mergescope.pipeline.trace.merge_steps import Working
from mergescope.report.blocks import Chips, Table
from mergescope.report.html import html
from mergescope.report.prose import quoted
from mergescope.spec import Spec
from mergescope.strings import Strings

_MOST_TOKENS_IN_A_NOTEBOOK = 2000


class Cause(IntEnum):
    """Why a token is in the output."""

    MODEL = 0  # The merge stage built or matched it.
    WHOLE_CHUNK = 1  # The chunk is a token, and the runtime looks there before it merges.
    BYTE_FALLBACK = 2
    UNKNOWN = 3
    ADDED_TOKEN = 4  # Found in the text by the special stage.
    WRAP = 5  # BOS, EOS and the like.


class Piece(NamedTuple):
    data: bytes
    start: int
    end: int
    added_token: int | None
    branch: str | None  # The alternative of the split pattern that matched it.


class Token(NamedTuple):
    id: int
    start: int
    end: int
    chunk: int | None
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
        token, branch = int(self.added_tokens[index]), self.branches[index]
        return Piece(
            self.texts[index],
            start,
            end,
            None if token < 0 else token,
            None if branch < 0 else self.branch_names[branch],
        )

    def __iter__(self) -> Iterator[Piece]:
        return map(self.__getitem__, range(len(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    spec: Spec
    data: bytes  # The input.
    fragments: Pieces  # After `special`.
    normalized: Pieces  # After `normalize`, the dummy space included.
    chunks: Pieces  # After `split`.
    by_word: bool  # Some chunks are words that no token can span, where the runtime merges longer text.
    ids: NDArray[np.int32]
    byte_offsets: NDArray[np.int64]  # One (start, end) for each token.
    causes: NDArray[np.uint8]
    token_chunks: NDArray[np.int32]  # Each token's chunk, or -1 if `wrap` added it.
    dropped: NDArray[np.int64]  # The spans that the merge stage had no token for.
    _work_out: Callable[[bytes], Working] = field(repr=False)

    def __repr__(self) -> str:
        return f"<Trace of {len(self.data):,} bytes: {len(self.chunks):,} chunks, {len(self.ids):,} tokens>"

    def _repr_html_(self) -> str:
        ids = self.ids[:_MOST_TOKENS_IN_A_NOTEBOOK].tolist()
        summary = f"{quoted(self.spec.about.name)}: {counted(len(self.ids), 'token')}"
        if len(ids) < len(self.ids):
            summary += f", of which the first {len(ids):,} are shown"
        contents = [self.spec.vocabulary.contents[token] for token in ids]
        return html([summary, Table([("Tokens", Chips(contents, ids))])])

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Each token's (start, end) in characters. A token that holds part of a character spans all of it."""
        firsts = np.flatnonzero(np.frombuffer(self.data, np.uint8) & 0xC0 != 0x80)
        starts, ends = self.byte_offsets.T
        stops = np.searchsorted(firsts, ends)
        return np.stack(
            [np.where(starts < ends, np.searchsorted(firsts, starts, "right") - 1, stops).clip(0), stops], 1
        )

    def token(self, index: int) -> Token:
        start, end = self.byte_offsets[index].tolist()
        chunk = int(self.token_chunks[index])
        return Token(int(self.ids[index]), start, end, None if chunk < 0 else chunk, Cause(self.causes[index]))

    @cached_property
    def tokens(self) -> list[Token]:
        return [self.token(index) for index in range(len(self.ids))]

    def steps(self, chunk: int) -> Working | None:
        """How a chunk became its tokens, or None if it is an added token."""
        piece = self.chunks[chunk]
        return None if piece.added_token is not None else self._work_out(piece.data)
