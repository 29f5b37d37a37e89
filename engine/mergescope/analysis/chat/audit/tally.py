"""The counts of an audit. Those of two parts of a dataset add up to those of the whole."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, Self

from mergescope import limits
from mergescope.corpus import Place

FindingCode = Literal[
    "unreadable",
    "refused",
    "nothing-trained",
    "text-dropped",
    "no-stop-token",
    "double-bos",
    "marker-differs",
    "marker-missing",
    "marker-padded",
    "marker-elsewhere",
    "answer-removed",
    "answer-cut",
    "border-token",
    "special-token-in-text",
    "empty-answer",
    "unknown-role",
    "parts-printed",
    "null-parameter",
    "reasoning-untrained",
    "reasoning-dropped",
    "call-garbled",
    "reasoning-renamed",
    "turn-opened",
    "prompt-differs",
    "empty-thought",
    "image-unplaced",
    "stop-not-eos",
    "stop-is-pad",
]


@dataclass(frozen=True)
class RowExample:
    """A stretch of one row's tokens. `marked` has the positions, within the stretch, of those to look at."""

    row: Place
    remark: str = ""
    start: int = 0  # The position of the stretch in the row.
    ids: list[int] = field(default_factory=list)
    mask: list[bool] = field(default_factory=list)
    marked: list[int] = field(default_factory=list)


@dataclass
class FaultyRows:
    """The rows that have one fault. All are counted, the first ones are listed, and the very first is drawn."""

    count: int
    places: list[Place]
    example: RowExample

    def __add__(self, other: "FaultyRows") -> "FaultyRows":
        places = (self.places + other.places)[: limits.MAX_LISTED_ROWS]
        return FaultyRows(self.count + other.count, places, self.example)


@dataclass
class AuditTally:
    lengths: Counter[int] = field(default_factory=Counter)  # How many rendered rows have each number of tokens.
    counts: Counter[str] = field(default_factory=Counter)  # Totals, by their names in `Audit`.
    formats: Counter[str] = field(default_factory=Counter)
    unused_columns: dict[str, None] = field(default_factory=dict)  # An ordered set.
    faults: dict[FindingCode, FaultyRows] = field(default_factory=dict)
    first_row: RowExample | None = None

    def __iadd__(self, other: "AuditTally") -> Self:
        self.lengths.update(other.lengths)
        self.counts.update(other.counts)
        self.formats.update(other.formats)
        if len(self.unused_columns) < limits.MAX_LISTED_ROWS:
            self.unused_columns |= other.unused_columns
        for code, rows in other.faults.items():
            self.faults[code] = self.faults[code] + rows if code in self.faults else rows
        self.first_row = self.first_row or other.first_row
        return self

    def __add__(self, other: "AuditTally") -> "AuditTally":
        total = AuditTally()
        total += self
        total += other
        return total
