"""Finding where two lists of ids differ, and cutting a text down to the part that matters."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer

_LOOKAHEAD = 200  # How far apart two lists may drift and still be lined up again.
_IN_STEP = 2  # After this many equal ids, they count as lined up.
_MARGINS = (0, 1, 4, 24, 200)
_SHORT = 48


class Mismatch(NamedTuple):
    """A stretch of one list of ids, and the stretch that another list has in its place."""

    ours: range
    theirs: range


def mismatches(ours: list[int], theirs: list[int]) -> Iterator[Mismatch]:
    """Where two lists differ, from left to right: [1, 2, 7, 8] and [1, 3, 4, 7, 8] give 1:2 against 1:3.

    Unlike `difflib`, this takes linear time on lists that differ in thousands of places.
    """
    i = 0
    j = 0
    while i < len(ours) or j < len(theirs):
        if i < len(ours) and j < len(theirs) and ours[i] == theirs[j]:
            i += 1
            j += 1
            continue
        our_end, their_end = _next_agreement(ours, theirs, i, j)
        yield Mismatch(range(i, our_end), range(j, their_end))
        i = our_end
        j = their_end


def _next_agreement(ours: list[int], theirs: list[int], i: int, j: int) -> tuple[int, int]:
    our_places: dict[tuple[int, ...], int] = {}
    their_places: dict[tuple[int, ...], int] = {}
    for step in range(_LOOKAHEAD):
        our_key = tuple(ours[i + step : i + step + _IN_STEP])
        their_key = tuple(theirs[j + step : j + step + _IN_STEP])
        our_places.setdefault(our_key, min(i + step, len(ours)))
        their_places.setdefault(their_key, min(j + step, len(theirs)))
        if our_key in their_places:
            return our_places[our_key], their_places[our_key]
        if their_key in our_places:
            return our_places[their_key], their_places[their_key]
    return len(ours), len(theirs)


def mismatched_spans(tokenizer: Tokenizer, text: str, ours: list[int], theirs: list[int]) -> Iterator[range]:
    """The characters of the text at each mismatch. `ours` may be a variant's ids, so this is only a good guess."""
    try:
        trace = tokenizer.trace(text)
    except MergescopeError:
        return
    offsets = trace.offsets
    if not len(offsets) or not ours:
        return
    scale = len(offsets) / len(ours)
    for mismatch in mismatches(ours, theirs):
        first = min(int(mismatch.ours.start * scale), len(offsets) - 1)
        last = min(max(int(mismatch.ours.stop * scale) - 1, first), len(offsets) - 1)
        yield range(int(offsets[first, 0]), int(offsets[last, 1]))


def shrink(text: str, fails: Callable[[str], bool], near: Iterable[range] = ()) -> str:
    """A short part of a failing text that still fails. Each try may start a process, so tries are few.

    `near` is where the fault is thought to be.
    """
    for span in near:
        windows = dict.fromkeys(text[max(span.start - margin, 0) : span.stop + margin] for margin in _MARGINS)
        if window := next((each for each in windows if 0 < len(each) < len(text) and fails(each)), None):
            text = window
            break
    text = text[: _least(len(text), lambda length: fails(text[:length]))]
    text = text[len(text) - _least(len(text), lambda length: fails(text[len(text) - length :])) :]
    return _without_middle_parts(text, fails)


def _least(most: int, is_enough: Callable[[int], bool]) -> int:
    """The least length that is enough, given that `most` is. Short lengths are tried first, since they are cheap."""
    too_little = 0
    enough = 1
    while enough < most and not is_enough(enough):
        too_little = enough
        enough *= 4 if most > _SHORT else 2
    enough = min(enough, most)
    while enough - too_little > 1:
        middle = (too_little + enough) // 2
        if is_enough(middle):
            enough = middle
        else:
            too_little = middle
    return enough


def _without_middle_parts(text: str, fails: Callable[[str], bool]) -> str:
    size = len(text) // 2
    while size and (len(text) <= _SHORT or size >= len(text) // 8):
        start = 0
        while start < len(text):
            shorter = text[:start] + text[start + size :]
            if shorter and fails(shorter):
                text = shorter
            else:
                start += size
        size //= 2
    return text
