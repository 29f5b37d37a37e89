"""Whether two split rules cut every text alike, decided on their automata."""

import dataclasses
from collections import deque

import numpy as np

from mergescope.patterns.automaton import END_OF_PIECE, Automaton, automaton
from mergescope.spec import Split

_MOST_STATES = 300_000
_PLAIN_CHARACTERS = "etaETA10 \n.,"
_BOTH_AT_END = (END_OF_PIECE, END_OF_PIECE)

_OneOfEach = tuple[int, int]  # A class, or a backward state, of each of the two automata.


class _Undecided(Exception):
    """A rule has no automaton, or the two together have too many states."""


def equivalent(a: Split, b: Split) -> bool:
    """True only if it is proved that the two cut every text alike. Both are read at the first one's Unicode version."""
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


def _shortest_difference(first: Split, second: Split) -> str | None:
    second = dataclasses.replace(second, pattern=dataclasses.replace(second.pattern, unicode=first.pattern.unicode))
    if first == second:
        return None
    a = automaton(first)
    b = automaton(second)
    if a is None or b is None:
        raise _Undecided
    return _search_forwards(a, b, *_search_backwards(a, b))


def _alphabet(a: Automaton, b: Automaton) -> dict[_OneOfEach, str]:
    """One character, the plainest, for each pair of classes."""
    plain = list(map(ord, _PLAIN_CHARACTERS))
    codes = np.concatenate([plain, np.arange(33, 127), np.union1d(a.edges, b.edges), [0xE000]]).astype(np.int32)
    codes = codes[(codes < 0xD800) | (codes > 0xDFFF)][::-1]  # Reversed, since the last entry for a key wins.
    classes = zip(a.class_of(codes).tolist(), b.class_of(codes).tolist(), strict=True)
    return dict(zip(classes, map(chr, codes.tolist()), strict=True))


def _search_backwards(
    a: Automaton, b: Automaton
) -> tuple[dict[_OneOfEach, str], dict[_OneOfEach, dict[_OneOfEach, str]]]:
    """For each pair of backward states: the shortest text that has it, and the pairs that can come next.

    Each next pair comes with a character that leads to it.
    """
    alphabet = _alphabet(a, b)
    endings = {_BOTH_AT_END: ""}
    successors: dict[_OneOfEach, dict[_OneOfEach, str]] = {}
    queue = deque(endings)
    while queue:
        later = queue.popleft()
        for (class_a, class_b), character in alphabet.items():
            here = (int(a.backward[later[0], class_a]), int(b.backward[later[1], class_b]))
            successors.setdefault(here, {}).setdefault(later, character)
            if here not in endings:
                endings[here] = character + endings[later]
                queue.append(here)
        if len(endings) * len(alphabet) > _MOST_STATES:
            raise _Undecided
    return endings, successors


def _search_forwards(
    a: Automaton, b: Automaton, endings: dict[_OneOfEach, str], successors: dict[_OneOfEach, dict[_OneOfEach, str]]
) -> str | None:
    """Follow both forward DFAs over every text, breadth first, until one cuts or keeps where the other does not."""
    queue = deque((here, int(a.opening[here[0]]), int(b.opening[here[1]]), "") for here in successors)
    seen = set()
    while queue:
        here, state_a, state_b, text = queue.popleft()
        cut_a, place_a = divmod(state_a, len(a.kept))
        cut_b, place_b = divmod(state_b, len(b.kept))
        if a.kept[place_a] != b.kept[place_b] or (a.kept[place_a] and cut_a != cut_b):
            return text + endings[here]
        for later, character in successors[here].items():
            states = (later, int(a.forward[place_a, later[0]]), int(b.forward[place_b, later[1]]))
            if later != _BOTH_AT_END and states not in seen:
                seen.add(states)
                queue.append((*states, text + character))
        if len(seen) > _MOST_STATES:
            raise _Undecided
    return None
