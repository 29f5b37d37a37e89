"""A hash table from a pair of numbers to a rule number. A bucket is one cache line, searched in one vector compare."""

from mergescope.kernels.runtime.intrinsics import choose, find_among_8, prefetch, rarely, shift_down, times
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.places import list_at_least
from mergescope.kernels.runtime.spans import Ints, Longs, aligned_zeros
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PADDING, Work
from mergescope.kernels.tables.index import MIXER
from mergescope.kernels.tables.queue import NEVER

NO_SYMBOL = NEVER - 1  # It is in no pair. Symbols and rules are below it.
_RULE_BITS = NEVER
_BUCKET = 8
_FETCHED_AHEAD = 16


class PairTable(Struct):
    entries: Longs  # 21 bits each of left, right and rule, inverted so that an empty entry is 0 and reads as NEVER.
    rows: Ints  # Three numbers for each rule.
    last_wins: bool  # Of two rules for one pair.

    @classmethod
    def of(cls, rows: Ints, last_wins: bool = False) -> "PairTable":
        """Each row is (left, right, anything), and its rule is its number."""
        buckets = len(rows) * 2 // 7 + 2  # So few are full that a search seldom needs a second one.
        table = cls(entries=aligned_zeros(_BUCKET * buckets), rows=rows, last_wins=last_wins)
        _insert_all(table)
        return table


@inline
def _entry(left: int, right: int, rule: int) -> int:
    return ~(left << 42 | right << 21 | rule)


@inline
def _first_bucket(entries: Longs, left: int, right: int) -> int:
    fraction = shift_down(times(_entry(left, right, 0), MIXER), 32)
    bucket = (fraction * len(entries) >> 32) & -_BUCKET
    # The ends of a chunk pair with NO_SYMBOL. All such searches go to one bucket, which stays in the CPU's cache.
    return choose(max(left, right) == NO_SYMBOL, 0, bucket)


@inline
def prefetch_pair(entries: Longs, left: int, right: int) -> None:
    """Start fetching what `find_pair` will read."""
    prefetch(entries, _first_bucket(entries, left, right))


@inline
def _search(entries: Longs, bucket: int, wanted: int) -> int:
    while True:
        rule = ~find_among_8(entries, bucket, wanted, _RULE_BITS) & _RULE_BITS
        is_full = rarely(entries[bucket + _BUCKET - 1])
        if not is_full or rule != NEVER:
            return rule
        bucket = bucket + _BUCKET if bucket + _BUCKET < len(entries) else 0


@inline
def find_pair(entries: Longs, left: int, right: int) -> int:
    """The pair's rule, or NEVER."""
    return _search(entries, _first_bucket(entries, left, right), _entry(left, right, 0))


@routine
def find_pairs(entries: Longs, work: Work, lefts: Ints, rights: Ints, rules: Ints, count: int) -> None:
    """`find_pair` for many pairs. Short loops that each do one thing let the CPU work on many of them at once."""
    wanted = reserve(work, "pair_entries", count)
    bucket_ends = reserve(work, "pair_buckets", count + PADDING)  # 0 for a pair that needs no search.
    for index in range(count):
        left = lefts[index]
        right = rights[index]
        wanted[index] = _entry(left, right, 0)
        bucket_ends[index] = 0 if max(left, right) == NO_SYMBOL else _first_bucket(entries, left, right) + _BUCKET
    for index in range(count):
        rules[index] = NEVER
    searched = reserve(work, "searched_pairs", count + PADDING)
    searched_count = list_at_least(bucket_ends, count, 1, searched, 0)
    for turn in range(searched_count):
        prefetch(entries, bucket_ends[searched[turn]] - _BUCKET)
    for turn in range(searched_count):
        index = searched[turn]
        rules[index] = _search(entries, bucket_ends[index] - _BUCKET, wanted[index])


@struct_kernel
def _insert_all(table: PairTable) -> None:
    entries = table.entries
    rows = table.rows
    count = len(rows) // 3
    for rule in range(count):
        ahead = min(rule + _FETCHED_AHEAD, count - 1)
        prefetch_pair(entries, rows[3 * ahead], rows[3 * ahead + 1])
        left = rows[3 * rule]
        right = rows[3 * rule + 1]
        entry = _entry(left, right, rule)
        slot = _first_bucket(entries, left, right)
        while entries[slot] and (entries[slot] | _RULE_BITS) != (entry | _RULE_BITS):
            slot = slot + 1 if slot + 1 < len(entries) else 0
        if table.last_wins or not entries[slot]:
            entries[slot] = entry
