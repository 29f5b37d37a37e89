"""What the readers hand over: documents in blocks, and the rows that they could not read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mergescope.limits import MAX_LISTED_ROWS


class Place(NamedTuple):
    """`line` counts from 1, and is a row's number where a format has no lines. None means the whole file."""

    file: str
    line: int | None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


@dataclass
class Malformed:
    """The rows and files that were left out. All are counted, and the first ones are listed."""

    count: int = 0
    listed: list[Problem] = field(default_factory=list)

    def add(self, file: str, line: int | None, reason: str) -> None:
        self.count += 1
        if len(self.listed) < MAX_LISTED_ROWS:
            self.listed.append(Problem(Place(file, line), reason))

    def __add__(self, other: "Malformed") -> "Malformed":
        return Malformed(self.count + other.count, (self.listed + other.listed)[:MAX_LISTED_ROWS])


class Block(NamedTuple):
    """Some documents of one file. A long text file comes as several blocks, each with one part of it."""

    file: str
    texts: list[bytes]
    lines: list[int | None]
    groups: list[str]
    continued: bool = False  # The text goes on from the block before.
    unfinished: bool = False  # The text goes on in the next block.


Row = tuple[int, bytes, str]  # Line, text, group.

_ROW_OVERHEAD = 32  # So that a block of empty rows fills too.


def in_blocks(file: str, rows: Iterable[Row], block_bytes: int) -> Iterator[Block]:
    texts: list[bytes] = []
    lines: list[int | None] = []
    groups: list[str] = []
    size = 0
    for line, text, group in rows:
        texts.append(text)
        lines.append(line)
        groups.append(group)
        size += len(text) + _ROW_OVERHEAD
        if size >= block_bytes:
            yield Block(file, texts, lines, groups)
            texts, lines, groups, size = [], [], [], 0
    if texts:
        yield Block(file, texts, lines, groups)
