"""Merges as files store them, pairs of texts, turned into the spec's rows of ids."""

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.spelling import first_place
from mergescope.kernels.tables.index import Index, joined, packed
from mergescope.strings import NO_STRINGS, Strings


def split_merges(texts: Strings) -> tuple[Strings, Strings]:
    """`Ġ t` -> `Ġ` and `t`, at the first space after the first byte. Without one, both parts are empty."""
    spaces = first_place(texts, b" ", skip=1)
    found = spaces < texts.ends
    return (
        Strings(texts.data, texts.starts, np.where(found, spaces, texts.starts)),
        Strings(texts.data, np.where(found, spaces + 1, texts.ends), texts.ends),
    )


def merge_rows(
    tokens: Index, token_count: int, left: Strings, right: Strings, results: Strings | None = None
) -> tuple[NDArray[np.int32], Strings]:
    """`Bpe.merges` and `Bpe.symbols`, the latter spelled as the merges are. A result is by default left + right.

    With tokens `a`, `b` and `ab`, the merges `a b` and `ab c` give [[0, 1, 2], [2, 3, 4]] and the symbols `c`, `abc`.
    """
    columns = left, right, joined(left, right) if results is None else results
    rows = np.stack([tokens.find(column) for column in columns], axis=1)
    absent = rows < 0
    if not absent.any():
        return rows, NO_STRINGS
    others = sum((packed(column.take(mask)) for column, mask in zip(columns, absent.T, strict=True)), NO_STRINGS)
    # An index never finds an empty string, so all of those share the first one's place.
    places = Index.of(others).find(others)
    distinct, numbers = np.unique(np.where(places < 0, np.argmin(places), places), return_inverse=True)
    rows.T[absent.T] = token_count + numbers
    return rows, packed(others.take(distinct))
