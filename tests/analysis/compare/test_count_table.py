import random
from collections import Counter

import numpy as np

from mergescope.kernels.counting.table import CountTable
from mergescope.strings import Strings


def test_strings_of_any_size_are_counted_in_the_order_first_seen():
    chance = random.Random(0)
    # Long shared starts and trailing zeros are what a key of sixteen bytes could confuse.
    starts = [b"a" * size for size in (0, 6, 7, 13, 14, 15, 40)]
    strings = [chance.choice(starts) + bytes(chance.choices(b"\0a\xff", k=chance.randint(1, 7))) for _ in range(50_000)]
    table = CountTable.empty()
    table.add(Strings.of(strings), np.full(len(strings), 3))
    distinct, counts = table.result()
    assert list(zip(distinct, counts // 3, strict=True)) == list(Counter(strings).items())
