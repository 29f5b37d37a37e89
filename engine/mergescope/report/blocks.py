"""The kinds of block that a report is made of."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
Tone = Literal[Severity, "good"]


class Chips(NamedTuple):
    """Tokens or chunks in a row. Those in `marked` are the ones to look at."""

    texts: Sequence[bytes]
    ids: Sequence[int] = ()
    marked: range = range(0)


class Heading(NamedTuple):
    text: str
    tone: Tone | None = None
    badge: str = ""


class Table(NamedTuple):
    """The first cell of each row is its label."""

    rows: Sequence[Sequence[str | Chips]]
    headers: Sequence[str] = ()
    numeric: bool = False  # The other cells hold figures, and are set to the right.


Block = str | Heading | Table
