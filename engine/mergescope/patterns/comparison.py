"""Whether two split rules cut every text alike, decided on their automata."""

import dataclasses
from collections import deque
from collections.abc import Iterator

import numpy as np

from mergescope.patterns.automaton import Automaton, automaton
from mergescope.spec import Split

_MOST_STATES = 300_000
_Pair = tuple[int, int]


class _Undecided(Exception):
    pass


def equivalent(a: Split, b: Split) -> bool:
    """True only if it is proved. Both are read at the first one's Unicode version."""
    try:
        return _shortest_difference(a, b) is None
    except _Undecided:
        return False


def distinguishing_text(a: Split, b: Split) -> str | None:
    """A short text that the two cut differently, or None if none is found."""
    try:
        return _shortest_difference(a, b)
    except _Undecided:
        return None


def _alphabet(a: Automaton, b: Automaton) -> dict[_Pair, str]:
    """One character, the plainest, for each pair of classes."""
    plain = np.frombuffer(b"etaETA10 \n.,", np.uint8)
    codes = np.concatenate([plain, np.arange(33, 127), np.union1d(a.edges, b.edges), [0xE000]]).astype(np.int32)
    codes = codes[(codes < 0xD800) | (codes > 0xDFFF)][::-1]
    classes = zip(a.class_of(codes).tolist(), b.class_of(codes).tolist(), strict=True)
    return dict(zip(classes, map(chr, codes.tolist()), strict=True))


def _shortest_difference(first: Split, second: Split) -> str | None:
    second = dataclasses.replace(second, pattern=dataclasses.replace(second.pattern, unicode=first.pattern.unicode))
    if first == second:
        return None
    a, b = automaton(first), automaton(second)
    if a is None or b is None:
        raise _Undecided

    # Backwards: the shortest ending for each pair of states, and the steps that can lead on from it.
    alphabet = _alphabet(a, b)
    endings: dict[_Pair, str] = {(0, 0): ""}
    onward: dict[_Pair, dict[_Pair, str]] = {}
    queue = deque(endings)
    while queue:
        after = queue.popleft()
        for (class_a, class_b), char in alphabet.items():
            here = int(a.backward[after[0], class_a]), int(b.backward[after[1], class_b])
            onward.setdefault(here, {}).setdefault(after, char)
            if here not in endings:
                endings[here] = char + endings[after]
                queue.append(here)
        if len(endings) * len(alphabet) > _MOST_STATES:
            raise _Undecided
    return next(_differences(a, b, endings, onward), None)


def _differences(
    a: Automaton, b: Automaton, endings: dict[_Pair, str], onward: dict[_Pair, dict[_Pair, str]]
) -> Iterator[str]:
    """Forwards, breadth first, over every pair of runs that some text allows."""
    queue = deque((here, int(a.opening[here[0]]), int(b.opening[here[1]]), "") for here in onward)
    seen = set()
    while queue:
        here, state_a, state_b, text = queue.popleft()
        (cut_a, place_a), (cut_b, place_b) = divmod(state_a, len(a.kept)), divmod(state_b, len(b.kept))
        if a.kept[place_a] != b.kept[place_b] or (a.kept[place_a] and cut_a != cut_b):
            yield text + endings[here]
        for after, char in onward[here].items():
            if after != (0, 0):
                step = after, int(a.forward[place_a, after[0]]), int(b.forward[place_b, after[1]])
                if step not in seen:
                    seen.add(step)
                    queue.append((*step, text + char))
        if len(seen) > _MOST_STATES:
            raise _Undecided
