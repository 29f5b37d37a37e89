"""A table from a pair of numbers to a rule number. A bucket is one cache line, searched in one vector compare."""

from mergescope.kernels.runtime.intrinsics import find_among_8, prefetch, rarely, shift_down, times
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.spans import Ints, Longs, aligned_zeros
from mergescope.kernels.runtime.structs import Struct
from mergescope.kernels.tables.index import MIXER
from mergescope.kernels.tables.queue import NEVER

NO_SYMBOL = NEVER - 1  # In no pair. Symbols and rules are below it.
_BUCKET = 8
_AHEAD = 16


class PairTable(Struct):
    entries: Longs  # 21 bits each of left, right and rule, inverted so that an empty entry is 0.
    rows: Ints
    last_wins: bool

    @classmethod
    def of(cls, rows: Ints, last_wins: bool = False) -> "PairTable":
        """Each row is (left, right, anything), and its rule is its number."""
        table = cls(entries=aligned_zeros(_BUCKET * (len(rows) * 2 // 7 + 2)), rows=rows, last_wins=last_wins)
        _insert_all(table)
        return table


@inline
def _home(entries: Longs, left: int, right: int) -> int:
    return shift_down(times(~(left << 42 | right << 21), MIXER), 32) * len(entries) >> 32 & -_BUCKET


@inline
def expect_pair(entries: Longs, left: int, right: int) -> None:
    prefetch(entries, _home(entries, left, right))


@inline
def find_pair(entries: Longs, left: int, right: int) -> int:
    """The rule, or NEVER."""
    bucket = _home(entries, left, right)
    while True:
        rule = ~find_among_8(entries, bucket, ~(left << 42 | right << 21), NEVER) & NEVER
        if not rarely(entries[bucket + _BUCKET - 1]) or rule != NEVER:
            return rule
        bucket = bucket + _BUCKET if bucket + _BUCKET < len(entries) else 0


@struct_kernel
def _insert_all(table: PairTable) -> None:
    entries, rows = table.entries, table.rows
    count = len(rows) // 3
    for rule in range(count):
        left, right, ahead = rows[3 * rule], rows[3 * rule + 1], min(rule + _AHEAD, count - 1)
        expect_pair(entries, rows[3 * ahead], rows[3 * ahead + 1])
        slot, entry = _home(entries, left, right), ~(left << 42 | right << 21 | rule)
        while entries[slot] and entries[slot] | NEVER != entry | NEVER:
            slot = slot + 1 if slot + 1 < len(entries) else 0
        if table.last_wins or not entries[slot]:
            entries[slot] = entry
