"""How the merge stage turned one chunk into ids, from its kernel's log. Positions count bytes of the chunk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Symbol(NamedTuple):
    start: int
    end: int
    id: int | None  # None if it is not a token.


class Pair(NamedTuple):
    """Two neighbours that can merge. They meet at `middle`. A pair has a rank or a score, as the model does."""

    start: int
    middle: int
    end: int
    id: int | None
    rank: int | None
    score: float | None


class Merge(NamedTuple):
    winner: Pair
    offers: tuple[Pair, ...]  # The pairs that the new symbol forms with its neighbours.


class State(NamedTuple):
    symbols: list[Symbol]
    candidates: list[Pair]  # From left to right.
    winner: Pair | None  # None when no pair is left.


@dataclass(frozen=True)
class Merging:
    """BPE. If `whole` is set the runtime gave that id at once, and the rest is what merging would have given."""

    chunk: bytes
    ids: tuple[int, ...]  # What the runtime gives, after any fallback.
    symbols: tuple[Symbol, ...]
    offers: tuple[Pair, ...]
    merges: tuple[Merge, ...]
    merged_ids: tuple[int, ...]
    whole: int | None

    def states(self) -> Iterator[State]:
        """The state before each merge, and the last one. Together they are quadratic in the chunk's length."""
        symbols = list(self.symbols)
        candidates = list(self.offers)
        for winner, offers in self.merges:
            yield State(symbols, candidates, winner)
            first = next(i for i, symbol in enumerate(symbols) if symbol.start == winner.start)
            symbols = [*symbols[:first], Symbol(winner.start, winner.end, winner.id), *symbols[first + 2 :]]
            kept = [pair for pair in candidates if pair.end <= winner.start or pair.start >= winner.end]
            candidates = sorted([*kept, *offers], key=lambda pair: pair.start)
        yield State(symbols, candidates, None)


class Edge(NamedTuple):
    start: int
    end: int
    id: int | None  # None for a character taken as unknown.
    score: float
    total: float  # The best sum that reaches `end` through this edge.
    chosen: bool  # On the winning path.


@dataclass(frozen=True)
class Lattice:
    """Unigram: every token that occurs in the chunk."""

    chunk: bytes
    ids: tuple[int, ...]
    edges: tuple[Edge, ...]


class Attempt(NamedTuple):
    start: int
    matches: tuple[Symbol, ...]  # Every token that starts here, shortest first. The last is taken.
    reach: int  # No token continues past this position.


@dataclass(frozen=True)
class Matching:
    """Longest match and plain lookup. There are no attempts if the chunk is too long to try."""

    chunk: bytes
    ids: tuple[int, ...]
    attempts: tuple[Attempt, ...]


MergeSteps = Merging | Lattice | Matching
