"""Writing and reading the prose of a report, in which what stands between backticks is code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mergescope.display import safe, visible


def quoted(text: bytes | str, longest: int = 80) -> str:
    """A token or a short text for use in prose: b" the" -> `␣the`."""
    shown = visible(text[: 4 * longest]).replace("`", "‹60›")
    if len(shown) > longest:
        shown = f"{shown[:longest]}…"
    return f"`{shown}`" if text else "the empty text"


def listed(items: Iterable[str], most: int = 5, total: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`. `total` counts items that were not passed."""
    names = list(items)
    more = (total or len(names)) - min(most, len(names))
    names = names[:most]
    if more > 0:
        names.append(f"{more:,} more")
    *first, last = names or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def spaced(ids: Iterable[int]) -> str:
    """Ids as the command takes them: `1 15043`."""
    return " ".join(map(str, ids)) or "nothing"


def parting(a: Sequence[Any], b: Sequence[Any]) -> tuple[range, range]:
    """What is left of each list without their common start and end: [1, 2, 9], [1, 3, 4, 9] -> 1:2, 1:3."""
    shorter = min(len(a), len(b))
    start = next((i for i in range(shorter) if a[i] != b[i]), shorter)
    tail = next((i for i in range(shorter - start) if a[-1 - i] != b[-1 - i]), shorter - start)
    return range(start, len(a) - tail), range(start, len(b) - tail)


def runs(prose: str) -> Iterator[tuple[str, bool]]:
    """The parts of some prose, and whether each is code."""
    return ((part, bool(index % 2)) for index, part in enumerate(re.split("`([^`\n]+)`", safe(prose))))
