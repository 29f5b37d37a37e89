"""Documents laid out for the kernels, and totals by group."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.corpus import Block, Place
from mergescope.errors import MergescopeError
from mergescope.kernels.counting.words import LOOKAHEAD
from mergescope.kernels.tables.index import Texts


class Batch:
    """Whole documents, perhaps of several files, or one part of a long document."""

    def __init__(self, blocks: list[Block], groups: NDArray[np.int64]) -> None:
        self._blocks, self.groups = blocks, groups
        self.continued, self.unfinished = blocks[0].continued, blocks[0].unfinished
        self.is_part = self.continued or self.unfinished
        self.texts = list(chain.from_iterable(block.texts for block in blocks))
        self.lengths = np.fromiter(map(len, self.texts), np.int64, len(self.texts))
        self.longest = int(self.lengths.max())
        # For the kernels: a space on both sides of each text, and room to read past the last.
        ends = np.cumsum(self.lengths + 1)
        data = b" ".join([b"", *self.texts, bytes(LOOKAHEAD)])
        self.joined = Texts(data=np.frombuffer(data, np.uint8), starts=ends - self.lengths, ends=ends)

    def part(self, text: bytes, continued: bool) -> "Batch":
        """The same document, cut at other places."""
        return Batch([self._blocks[0]._replace(texts=[text], continued=continued)], self.groups)

    def place(self, document: int) -> Place:
        for block in self._blocks:
            if document < len(block.texts):
                break
            document -= len(block.texts)
        return Place(block.file, block.lines[document])


def batches(blocks: Iterable[Block], groups: dict[str, int], size: int) -> Iterator[Batch]:
    """Joins the blocks of small files. Each new group gets the next number in `groups`."""
    waiting: list[Block] = []
    waiting_size = 0
    for block in blocks:
        is_part = block.continued or block.unfinished
        if is_part and waiting:
            yield _batch(waiting, groups)
            waiting, waiting_size = [], 0
        waiting.append(block)
        waiting_size += sum(map(len, block.texts)) + 64 * len(block.texts)
        if is_part or 2 * waiting_size >= size:
            yield _batch(waiting, groups)
            waiting, waiting_size = [], 0
    if waiting:
        yield _batch(waiting, groups)


def _batch(blocks: list[Block], groups: dict[str, int]) -> Batch:
    names = list(chain.from_iterable(block.groups for block in blocks))
    for name in dict.fromkeys(names):
        groups.setdefault(name, len(groups))
    if len(groups) > limits.MAX_GROUPS:
        raise MergescopeError(
            f"{blocks[-1].file}: there are more than {limits.MAX_GROUPS:,} groups. Choose a column with fewer values."
        )
    return Batch(blocks, np.fromiter(map(groups.__getitem__, names), np.int64, len(names)))


class GroupTotals:
    """A row of sums for each group."""

    def __init__(self, columns: int) -> None:
        self._table = np.zeros((1, columns), np.int64)

    def add(self, groups: NDArray[np.int64], rows: NDArray[np.int64]) -> None:
        if (needed := int(groups.max()) + 1) > len(self._table):
            self._table = np.pad(self._table, [(0, needed), (0, 0)])
        for column in range(rows.shape[1]):
            np.add.at(self._table[:, column], groups, rows[:, column])

    def table(self, groups: int) -> NDArray[np.int64]:
        return self._table[:groups]
