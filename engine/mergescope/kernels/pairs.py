"""A table from a pair of numbers to a rule number. Cuckoo hashing: a lookup is two reads and no branch."""

import numpy as np

from mergescope.kernels.index import MIXER
from mergescope.kernels.intrinsics import prefetch, shift_down, times
from mergescope.kernels.jit import inline, struct_kernel
from mergescope.kernels.queue import NEVER
from mergescope.kernels.spans import Ints, Longs
from mergescope.kernels.structs import Struct

NO_SYMBOL = NEVER - 1  # In no pair. Symbols and rules are below it.
_EMPTY = (1 << 63) - 1
_MOST_KICKS = 200
_AHEAD = 16


class PairTable(Struct):
    entries: Longs  # 21 bits each of left, right and rule.
    rows: Ints
    last_wins: bool

    @classmethod
    def of(cls, rows: Ints, last_wins: bool = False) -> "PairTable":
        """Each row is (left, right, anything), and its rule is its number."""
        table, size = cls(rows=rows, last_wins=last_wins), len(rows) * 5 // 2 + 64
        while True:
            table.entries = np.full(size, _EMPTY)
            if _insert_all(table):
                return table
            size += size // 4


@inline
def _slots(entries: Longs, key: int) -> tuple[int, int]:
    code = times(key, MIXER)
    code = times(code ^ shift_down(code, 32), MIXER)
    return shift_down(code, 32) * len(entries) >> 32, (code & 0xFFFFFFFF) * len(entries) >> 32


@inline
def find_pair(entries: Longs, left: int, right: int) -> int:
    """The rule, or NEVER."""
    key = left << 21 | right
    first, second = _slots(entries, key)
    return min(min(entries[first] ^ key << 21, entries[second] ^ key << 21), NEVER)


@struct_kernel
def _insert_all(table: PairTable) -> bool:
    entries, rows = table.entries, table.rows
    count = len(rows) // 3
    for turn in range(count):
        rule = count - 1 - turn if table.last_wins else turn
        ahead = max(rule - _AHEAD, 0) if table.last_wins else min(rule + _AHEAD, count - 1)
        first, second = _slots(entries, rows[3 * ahead] << 21 | rows[3 * ahead + 1])
        prefetch(entries, first)
        prefetch(entries, second)
        if find_pair(entries, rows[3 * rule], rows[3 * rule + 1]) != NEVER:
            continue
        entry, slot, kicks = rows[3 * rule] << 42 | rows[3 * rule + 1] << 21 | rule, -1, 0
        while entry != _EMPTY:
            first, second = _slots(entries, entry >> 21)
            slot = second if slot == first or entries[second] == _EMPTY else first
            entry, entries[slot] = entries[slot], entry
            kicks += 1
            if kicks > _MOST_KICKS:
                return False
    return True
