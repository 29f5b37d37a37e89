"""Sets of code points."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CODE_POINTS = 0x110000


class CharSet:
    """Held as sorted edges at which membership flips: `[48, 58]` is the digits."""

    def __init__(self, edges: ArrayLike = ()) -> None:
        self.edges = np.asarray(edges, np.int32)

    @classmethod
    def between(cls, first: int, last: int) -> "CharSet":
        return cls([first, last + 1])

    @classmethod
    def of(cls, characters: str) -> "CharSet":
        return cls.union(cls.between(ord(char), ord(char)) for char in characters)

    @classmethod
    def union(cls, sets: Iterable["CharSet"]) -> "CharSet":
        edges = np.concatenate([cls().edges, *(member.edges for member in sets)])
        starts = np.sort(edges[::2])
        ends = np.sort(edges[1::2])
        # A range that starts after all the earlier ones have ended opens a new run.
        opens = np.ones(len(starts), np.bool_)
        opens[1:] = starts[1:] > ends[:-1]
        return cls(np.stack([starts[opens], ends[np.roll(opens, -1)]], 1).ravel())

    def __or__(self, other: "CharSet") -> "CharSet":
        return CharSet.union([self, other])

    def __and__(self, other: "CharSet") -> "CharSet":
        return self._combined(other, np.logical_and)

    def __sub__(self, other: "CharSet") -> "CharSet":
        return self._combined(other, np.greater)

    def __invert__(self) -> "CharSet":
        return EVERYTHING - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CharSet) and np.array_equal(self.edges, other.edges)

    def __hash__(self) -> int:
        return hash(self.edges.tobytes())

    def __contains__(self, character: str) -> bool:
        return bool(self.holds(ord(character)))

    def holds(self, codes: ArrayLike) -> NDArray[np.bool_]:
        """Whether each of these code points is a member."""
        return np.searchsorted(self.edges, codes, "right") % 2 == 1

    def ranges(self) -> list[list[int]]:
        """The [start, end] of each run of members. The end is not a member."""
        return self.edges.reshape(-1, 2).tolist()

    def paint(self, table: NDArray[Any], value: int) -> None:
        """Set each member's entry in a table that is indexed by code point."""
        for start, end in self.ranges():
            table[start:end] = value

    def _combined(self, other: "CharSet", rule: Callable[..., Any]) -> "CharSet":
        edges = np.sort(np.concatenate([self.edges, other.edges]))
        return CharSet(edges[np.diff(rule(self.holds(edges), other.holds(edges)), prepend=False)])


EVERYTHING = CharSet([0, CODE_POINTS])
