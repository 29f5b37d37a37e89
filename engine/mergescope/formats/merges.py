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
    left_ends = np.where(found, spaces, texts.starts)
    right_starts = np.where(found, spaces + 1, texts.ends)
    return Strings(texts.data, texts.starts, left_ends), Strings(texts.data, right_starts, texts.ends)


def merge_rows(
    tokens: Index, token_count: int, left: Strings, right: Strings, results: Strings | None = None
) -> tuple[NDArray[np.int32], Strings]:
    """Return `Bpe.merges` and `Bpe.symbols` for merges given as texts. A result is by default left + right.

    A text that is not a token becomes a symbol, numbered from `token_count` up and spelled as the merges are.
    With tokens `a`, `b` and `ab`, the merges `a b` and `ab c` give [[0, 1, 2], [2, 3, 4]] and the symbols `c`, `abc`.
    """
    if results is None:
        results = joined(left, right)
    columns = (left, right, results)
    rows = np.stack([tokens.find(column) for column in columns], axis=1)
    absent = rows < 0
    if not absent.any():
        return rows, NO_STRINGS

    absent_texts = NO_STRINGS
    for column, is_absent in zip(columns, absent.T, strict=True):
        absent_texts += packed(column.take(is_absent))
    # Equal texts get the same place. An index never finds an empty text, so those all get the first one's place.
    places = Index.of(absent_texts).find(absent_texts)
    places = np.where(places < 0, np.argmin(places), places)
    distinct, symbol_numbers = np.unique(places, return_inverse=True)
    rows.T[absent.T] = token_count + symbol_numbers  # Transposed, since the texts were gathered column by column.
    return rows, packed(absent_texts.take(distinct))
