"""What the readers hand over: documents in blocks, whole rows, and what they could not read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mergescope.errors import MergescopeError
from mergescope.limits import MAX_LISTED_ROWS

NOT_UTF8 = "is not UTF-8"
HALF_SURROGATE = "holds half of a surrogate pair"

_BYTES_PER_DOCUMENT = 32  # Added to each document's size, so that a block of empty documents fills too.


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


class UnreadableFile(MergescopeError):
    """A file that cannot be read. In a folder or an archive it is listed, and the other files are still read."""

    def __init__(self, file: str, reason: str, advice: str) -> None:
        super().__init__(file, reason, advice)
        self.file = file
        self.reason = reason
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.file} {self.reason}. {self.advice}"


class Record(NamedTuple):
    """One whole row of a table. Its value is a dict, or a list where a line of JSON is one."""

    place: Place
    value: Any


class Block(NamedTuple):
    """Some documents of one file. A long text file comes as several blocks, each with one part of it."""

    file: str
    texts: list[bytes]
    lines: list[int | None]
    groups: list[str]
    continued: bool = False  # The text goes on from the block before.
    unfinished: bool = False  # The text goes on in the next block.
    whole_rows: bool = False  # Each text is a whole row as JSON. See `Corpus.blocks`.


Document = tuple[int, bytes, str]  # Line, text, group.


def in_blocks(file: str, documents: Iterable[Document], block_bytes: int) -> Iterator[Block]:
    """Gathers documents into blocks of about `block_bytes`."""
    block = Block(file, [], [], [])
    size = 0
    for line, text, group in documents:
        block.texts.append(text)
        block.lines.append(line)
        block.groups.append(group)
        size += len(text) + _BYTES_PER_DOCUMENT
        if size >= block_bytes:
            yield block
            block = Block(file, [], [], [])
            size = 0
    if block.texts:
        yield block
