"""Compile a split rule into two DFAs that together cut any text in linear time, with no backtracking.

The first reads the text backwards. Its state at a character is the set of places in the pattern from which a match
can still succeed there. The second reads those states forwards and, knowing the future, takes the choice that a
backtracking engine would end up with. Lookahead of any length is a question about the first one's state.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.patterns.instructions import AT_END, FAIL, GAP, InstructionGraph, NeedsBacktracking
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import can_be_empty
from mergescope.spec import Split
from mergescope.unicode.charset import CODE_POINTS, CharSet

END_OF_PIECE = 0  # The backward state after the last character.
MOST_CLASSES = 250
_MOST_STATES = 5_000
_MOST_OUTCOMES = 2_500_000  # States times instructions.


@dataclass(frozen=True, eq=False)
class Automaton:
    """A forward state is the place that takes a character, plus the number of places if a chunk starts there."""

    edges: NDArray[np.int32]  # Code points from `edges[i]` up to the next edge are of class `classes[i]`.
    classes: NDArray[np.uint8]
    backward: NDArray[np.int64]  # [backward state at the next character, class] is the backward state at this one.
    forward: NDArray[np.int64]  # [place at the last character, backward state] is the forward state at this one.
    opening: NDArray[np.int64]  # [backward state] is the forward state at the first character of a piece.
    branches: NDArray[np.int32]  # For each place: the pattern's alternative, or -1 for GAP.
    kept: NDArray[np.bool_]  # For each place: whether a chunk that starts there is kept.

    def class_of(self, codes: NDArray[np.int32] | int) -> NDArray[np.uint8]:
        return self.classes[np.searchsorted(self.edges, codes, "right") - 1]


class _Outcomes(NamedTuple):
    """For each backward state: the place that takes the character, or ACCEPT, or FAIL."""

    continuing: NDArray[np.int64]  # [place at the last character, state], for the match that is under way.
    starting: NDArray[np.int64]  # For a new match.
    opening: NDArray[np.int64]  # For a new match at the start of a piece.


@lru_cache(maxsize=64)
def automaton(split: Split) -> Automaton | None:
    """The automaton of a split, or None if the pattern looks behind, refers back, or would need too many states."""
    try:
        return _build(split)
    except NeedsBacktracking:
        return None


def cuts_between(split: Split, left_is_match: bool, right_is_match: bool) -> bool:
    """Whether two neighbours, each a match or the text between matches, end up in different chunks."""
    left_is_delimiter = left_is_match != split.invert
    right_is_delimiter = right_is_match != split.invert
    match split.behavior:
        case "merged_with_previous":
            return left_is_delimiter or not right_is_delimiter
        case "merged_with_next":
            return right_is_delimiter or not left_is_delimiter
        case "contiguous":
            return left_is_delimiter != right_is_delimiter
    return True


def keeps(split: Split, is_match: bool) -> bool:
    """Whether a chunk that is a match, or is not one, stays in the text."""
    return split.behavior != "removed" or is_match == split.invert


def _build(split: Split) -> Automaton:
    branches = parse(split.pattern).branches
    if any(map(can_be_empty, branches)) and split.behavior not in ("isolated", "removed"):
        raise NeedsBacktracking
    graph = InstructionGraph(branches)
    edges, classes, places_by_class = _character_classes(graph.sets)
    backward, outcomes = _backward_table(graph, places_by_class)
    is_match = np.arange(len(graph.sets)) != GAP
    return Automaton(
        edges,
        classes,
        backward,
        forward=_forward_table(split, outcomes, is_match),
        opening=outcomes.opening.clip(GAP) + len(graph.sets),
        branches=np.array(graph.branches, np.int32),
        kept=np.where(is_match, keeps(split, True), keeps(split, False)),
    )


def _character_classes(sets: list[CharSet]) -> tuple[NDArray[np.int32], NDArray[np.uint8], list[int]]:
    """Group the characters that the pattern cannot tell apart.

    Returns `Automaton.edges` and `Automaton.classes`, and for each class the set of places that take it.
    """
    places: dict[CharSet, int] = {}
    for place, chars in enumerate(sets):
        places[chars] = places.get(chars, 0) | 1 << place
    edges = np.sort(np.concatenate([np.zeros(1, np.int32), *(chars.edges for chars in places)]))
    edges = edges[np.diff(edges, append=CODE_POINTS) > 0]
    in_sets = np.stack([chars.holds(edges) for chars in places], 1)  # [range, set]
    keys = np.packbits(in_sets, axis=1)
    _, examples, classes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    if len(examples) > MOST_CLASSES:
        raise NeedsBacktracking
    places_by_class = [sum(compress(places.values(), in_sets[example])) for example in examples]
    return edges, classes.astype(np.uint8), places_by_class


def _backward_table(graph: InstructionGraph, places_by_class: list[int]) -> tuple[NDArray[np.int64], _Outcomes]:
    """Find every set of live places that some text leads to, going backwards from its end."""
    is_anchored = any(instruction.kind == "start" for instruction in graph.instructions)
    states = [AT_END]
    numbers = {AT_END: END_OF_PIECE}
    backward = []
    continuing = []
    starting = []
    opening = []
    for live_places in states:  # The list grows as new states are found.
        if len(states) > _MOST_STATES or len(states) * len(graph.instructions) > _MOST_OUTCOMES:
            raise NeedsBacktracking
        outcomes = graph.outcomes(live_places, at_start=False)
        continuing.append([outcomes[follow] for follow in graph.follows])
        starting.append(outcomes[graph.entry])
        opening.append(graph.outcomes(live_places, at_start=True)[graph.entry] if is_anchored else starting[-1])
        # A place is live one character earlier if it takes that character, and can go on from there.
        can_go_on = sum(1 << place for place, outcome in enumerate(continuing[-1]) if outcome != FAIL)
        for places in places_by_class:
            earlier = can_go_on & places
            if earlier not in numbers:
                numbers[earlier] = len(states)
                states.append(earlier)
            backward.append(numbers[earlier])
    table = np.array(backward).reshape(len(states), -1)
    return table, _Outcomes(np.array(continuing).T, np.array(starting), np.array(opening))


def _forward_table(split: Split, outcomes: _Outcomes, is_match: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A match goes on while it can. Then a new match starts, or unmatched text does."""
    cut_rule = np.array([[cuts_between(split, left, right) for right in (False, True)] for left in (False, True)])
    was_match = is_match[:, None]
    starts_match = outcomes.starting > GAP
    # Unmatched text runs on with no cut, unless a match starts inside it, even an empty one.
    is_border = was_match | (outcomes.starting != FAIL)
    cuts = is_border & cut_rule[was_match.astype(int), starts_match.astype(int)]
    after_match = outcomes.starting.clip(GAP) + len(is_match) * cuts
    return np.where(outcomes.continuing > GAP, outcomes.continuing, after_match)
