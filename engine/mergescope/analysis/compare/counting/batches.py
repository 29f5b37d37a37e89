"""Documents laid out for the kernels, and totals by group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope import limits
from mergescope.analysis.compare.loss import laid_out
from mergescope.corpus import Block, Place
from mergescope.errors import MergescopeError

_BYTES_PER_DOCUMENT = 64  # Added to each document's size, so that a batch of empty documents fills too.


class Batch:
    """Whole documents, perhaps of several files, or one part of a long document."""

    def __init__(
        self, blocks: list[Block], groups: NDArray[np.int64], added_ids: Sequence[Sequence[int]] | None = None
    ) -> None:
        self.blocks = blocks
        self.groups = groups  # The number of each document's group.
        # Only for conversations that a template has rendered: the BOS and EOS that the runtime adds to each.
        self.added_ids = added_ids
        self.continued = blocks[0].continued
        self.unfinished = blocks[0].unfinished
        self.is_part = self.continued or self.unfinished
        self.texts = list(chain.from_iterable(block.texts for block in blocks))
        self.laid_out = laid_out(self.texts)
        self.lengths = self.laid_out.ends - self.laid_out.starts

    def part(self, text: bytes, continued: bool) -> "Batch":
        """The same document, cut at other places."""
        return Batch([self.blocks[0]._replace(texts=[text], continued=continued)], self.groups)

    def place(self, document: int) -> Place:
        for block in self.blocks:
            if document < len(block.texts):
                break
            document -= len(block.texts)
        return Place(block.file, block.lines[document])


def joined_blocks(blocks: Iterable[Block], size: int) -> Iterator[list[Block]]:
    """Joins the blocks of small files. A part of a long document stays alone, and so does a block of whole rows."""
    waiting: list[Block] = []
    waiting_size = 0
    for block in blocks:
        stays_alone = block.continued or block.unfinished or block.whole_rows
        if stays_alone and waiting:
            yield waiting
            waiting = []
        waiting.append(block)
        waiting_size += sum(map(len, block.texts)) + _BYTES_PER_DOCUMENT * len(block.texts)
        if stays_alone or 2 * waiting_size >= size:
            yield waiting
            waiting = []
            waiting_size = 0
    if waiting:
        yield waiting


def group_numbers(blocks: list[Block], known: dict[str, int]) -> NDArray[np.int64]:
    """The number of each document's group. A new group gets the next number, and is added to `known`."""
    names = list(chain.from_iterable(block.groups for block in blocks))
    for name in dict.fromkeys(names):
        known.setdefault(name, len(known))
    check_group_count(len(known), blocks[-1].file)
    return np.fromiter(map(known.__getitem__, names), np.int64, len(names))


def check_group_count(count: int, file: str) -> None:
    if count > limits.MAX_GROUPS:
        raise MergescopeError(
            f"{file}: there are more than {limits.MAX_GROUPS:,} groups. Choose a column with fewer values."
        )


class GroupTotals:
    """Named sums, each with one entry for every group."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._table = np.zeros((1, len(names)), np.int64)

    def add(self, groups: NDArray[np.int64], columns: Mapping[str, ArrayLike]) -> None:
        """Each column has a value for each document, and `groups` has each document's group."""
        needed = int(groups.max()) + 1
        if needed > len(self._table):
            self._table = np.pad(self._table, [(0, needed), (0, 0)])
        for index, name in enumerate(self._names):
            np.add.at(self._table[:, index], groups, columns[name])

    def table(self, groups: int) -> NDArray[np.int64]:
        """A row for each group, and a column for each name."""
        return self._table[:groups]
