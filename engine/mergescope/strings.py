"""A list of byte strings in flat arrays, which kernels read without a copy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Strings:
    """String `i` is `data[starts[i]:ends[i]]`. Strings may share bytes, and `data` may hold other bytes too."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    @classmethod
    def of(cls, items: Iterable[bytes]) -> Self:
        items = list(items)
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        ends = np.cumsum(lengths)
        return cls(np.frombuffer(b"".join(items), np.uint8), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int | np.integer) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} strings>"

    def __add__(self, other: "Strings") -> "Strings":
        if not len(other):
            return self
        shift = len(self.data)
        return Strings(
            np.concatenate([self.data, other.data]),
            np.concatenate([self.starts, other.starts + shift]),
            np.concatenate([self.ends, other.ends + shift]),
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.ends - self.starts

    def start_with(self, prefix: bytes) -> NDArray[np.bool_]:
        """For each string, whether it starts with these bytes."""
        found = self.lengths >= len(prefix)
        for offset, byte in enumerate(prefix):
            found[found] = self.data[self.starts[found] + offset] == byte
        return found

    def take(self, which: ArrayLike | slice) -> "Strings":
        """The strings at some indices, under a mask, or in a slice."""
        index = which if isinstance(which, slice) else np.asarray(which)
        if not isinstance(index, slice) and not index.size:
            index = slice(0)
        return Strings(self.data, np.ascontiguousarray(self.starts[index]), np.ascontiguousarray(self.ends[index]))

    def blanked(self, mask: NDArray[np.bool_]) -> "Strings":
        """The same list, with an empty string wherever the mask is set."""
        return Strings(self.data, self.starts, np.where(mask, self.starts, self.ends))

    def replaced(self, indices: ArrayLike, new: "Strings") -> "Strings":
        """The same list, with `new[k]` at `indices[k]`."""
        order = np.arange(len(self))
        order[np.asarray(indices, np.int64)] = len(self) + np.arange(len(new))
        return (self + new).take(order)


NO_STRINGS = Strings.of([])
SINGLE_BYTES = Strings.of(bytes([byte]) for byte in range(256))
