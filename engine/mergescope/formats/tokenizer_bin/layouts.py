"""Finds the records in a tokenizer.bin. A record is a token's length and bytes, perhaps with a score.

Most layouts have no magic and no count, so the right one is that whose records end where the file does.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.formats.files import File, check_limit
from mergescope.kernels.parsing.records import scan_records
from mergescope.strings import Strings

_SCORE_BYTES = 4


class Layout(NamedTuple):
    header_bytes: int
    score: Literal["before", "after"] | None  # Where a record has its score.
    length_bytes: int = 4


class Records(NamedTuple):
    tokens: Strings
    scores: NDArray[np.float64]  # Empty if the layout has none.
    whole: bool  # They end where the file does.

    @property
    def plausible(self) -> bool:
        """Any run of zeros reads as empty records, and any small number as one long record."""
        lengths = self.tokens.lengths
        few_are_empty = np.count_nonzero(lengths) > 0.75 * len(lengths)
        return bool(len(lengths) >= 3 and few_are_empty and np.median(lengths) < 64)


LLAMA2_C = Layout(4, "before")
QWEN3_C = Layout(12, "before")
# What ports and home-made exporters write. A header holds the count, the longest length, or both.
_OTHER_LAYOUTS = (
    Layout(8, "before"),
    Layout(0, "before"),
    *(Layout(header_bytes, None) for header_bytes in (0, 4, 8)),
    *(Layout(header_bytes, "after") for header_bytes in (4, 8)),
    *(Layout(header_bytes, None, length_bytes=2) for header_bytes in (0, 4)),
    QWEN3_C,
)


def records_in(file: File, data: bytes, layout: Layout) -> Records:
    """As many records as can be read in this layout."""
    array = np.frombuffer(data, np.uint8)
    gap = _SCORE_BYTES if layout.score else 0
    # A score after each token is read as one before the next.
    start = layout.header_bytes - (gap if layout.score == "after" else 0)
    end = len(data) - (gap if layout.score == "after" else 0)
    starts, ends = np.empty((2, min(len(data) // (gap + layout.length_bytes), limits.MAX_TOKENS + 1)), np.int64)
    count = scan_records(array[: max(end, 0)], start, gap, layout.length_bytes, False, starts, ends)
    tokens = Strings(array, starts[:count].copy(), ends[:count].copy())
    if tokens.lengths.all():
        check_limit(file, "tokens or more", count, limits.MAX_TOKENS)
    scores = np.empty(0)
    if layout.score:
        places = tokens.ends if layout.score == "after" else tokens.starts - layout.length_bytes - _SCORE_BYTES
        with np.errstate(invalid="ignore"):
            scores = array[places[:, None] + np.arange(_SCORE_BYTES)].view("<f4").ravel().astype(np.float64)
    return Records(tokens, scores, count > 0 and int(tokens.ends[-1]) == end)


def other_readings(file: File, data: bytes) -> Iterator[Records]:
    """The records in each layout of no well-known program, as far as they make sense."""
    for layout in _OTHER_LAYOUTS:
        records = records_in(file, data, layout)
        # With the score after, only a count tells the file from one of llama2.c's that was cut short.
        count = len(records.tokens).to_bytes(4, "little")
        if records.plausible and (layout.score != "after" or count in (data[:4], data[4 : layout.header_bytes])):
            yield records
