"""Compile a split rule into two DFAs that together cut any text in linear time, with no backtracking.

The first reads the text backwards. Its state at a character is the set of places in the pattern from which a match
can still succeed there. The second reads those states forwards and, knowing the future, takes the choice that a
backtracking engine would end up with. Lookahead of any length is a question about the first one's state.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Anchor, Chain, Choice, Group, Look, Node, Repeat, can_be_empty, one_character
from mergescope.spec import Split
from mergescope.unicode.charset import CODE_POINTS, CharSet

_MOST_NODES = 5_000
_MOST_CELLS = 2_500_000
_MOST_STATES = 5_000
_MOST_CLASSES = 250
_ACCEPT, _FAIL = 0, -1
_AT_END = 1  # The backward state past the last character. Bit 0 is free, because places count from 1.
GAP = 0  # The forward place of text that no branch matched.


class _Unsuited(Exception):
    """The pattern needs a backtracking engine."""


class _Instruction(NamedTuple):
    kind: Literal["accept", "character", "either", "if", "unless", "start", "end"]
    then: int = _FAIL
    other: int = _FAIL  # The second choice, the body of a lookahead, or a character's place.


@dataclass(frozen=True, eq=False)
class Automaton:
    """A *place* is a character of the pattern. A forward state is a place, plus `len(branches)` if a cut precedes."""

    edges: NDArray[np.int32]  # Code points from `edges[i]` up to the next edge are of class `classes[i]`.
    classes: NDArray[np.uint8]
    backward: NDArray[np.int64]  # [state, class]; state 0 is the end of a piece.
    forward: NDArray[np.int64]  # [place, backward state]
    opening: NDArray[np.int64]  # [backward state], for the first character of a piece.
    branches: NDArray[np.int32]  # For each place; -1 for the gap.
    kept: NDArray[np.bool_]  # For each place: whether a chunk that starts there is kept.

    def class_of(self, codes: NDArray[np.int32] | int) -> NDArray[np.uint8]:
        return self.classes[np.searchsorted(self.edges, codes, "right") - 1]


def cuts_between(split: Split, left_is_match: bool, right_is_match: bool) -> bool:
    left, right = left_is_match != split.invert, right_is_match != split.invert
    joined = {
        "merged_with_previous": right and not left,
        "merged_with_next": left and not right,
        "contiguous": left == right,
    }
    return not joined.get(split.behavior, False)


def keeps(split: Split, is_match: bool) -> bool:
    return split.behavior != "removed" or is_match == split.invert


class _Program:
    """The pattern as instructions, built from its end so that each knows what follows it."""

    def __init__(self, branches: tuple[Node, ...]) -> None:
        self.code = [_Instruction("accept")]
        self.sets, self.follows, self.branches = [CharSet()], [_ACCEPT], [-1]
        entries = []
        for branch, node in enumerate(branches):
            entries.append(self._compile(node, _ACCEPT))
            self.branches += [branch] * (len(self.sets) - len(self.branches))
        self.entry = self._first_of(entries)

    def _add(self, instruction: _Instruction) -> int:
        if len(self.code) > _MOST_NODES:
            raise _Unsuited
        self.code.append(instruction)
        return len(self.code) - 1

    def _first_of(self, entries: list[int]) -> int:
        rest = entries.pop()
        while entries:
            rest = self._add(_Instruction("either", entries.pop(), rest))
        return rest

    def _compile(self, node: Node, then: int) -> int:
        if (chars := one_character(node)) is not None:
            self.sets.append(chars)
            self.follows.append(then)
            return self._add(_Instruction("character", then, len(self.sets) - 1))
        match node:
            case Chain(parts):
                for part in reversed(parts):
                    then = self._compile(part, then)
                return then
            case Choice(options):
                return self._first_of([self._compile(option, then) for option in options])
            case Repeat(body) if not can_be_empty(body):
                return self._repeat(node, then, then)
            case Group(Repeat(body, lazy=False) as repeat, None) if one_character(body) is not None:
                # Possessive: it may stop early only where it cannot go on.
                return self._repeat(repeat, then, self._compile(Look(body, negated=True), then))
            case Group(body, int()):
                return self._compile(body, then)
            case Look(body, negated, behind=False):
                return self._add(_Instruction("unless" if negated else "if", then, self._compile(body, _ACCEPT)))
            case Anchor(at):
                return self._add(_Instruction(at, then))
        raise _Unsuited

    def _repeat(self, repeat: Repeat, then: int, early: int) -> int:
        def optional(more: int) -> _Instruction:
            return _Instruction("either", early, more) if repeat.lazy else _Instruction("either", more, early)

        required = repeat.least
        if repeat.most is None:
            loop = self._add(_Instruction("either"))
            body = self._compile(repeat.body, loop)
            self.code[loop] = optional(body)
            then, required = body if required else loop, required - 1
        for _ in range((repeat.most or repeat.least) - repeat.least):
            then = self._add(optional(self._compile(repeat.body, then)))
        for _ in range(required):
            then = self._compile(repeat.body, then)
        return then

    def outcomes(self, live: int, at_start: bool) -> list[int]:
        """From each instruction: the place that takes the next character, or accept, or fail."""
        results = [_ACCEPT] * len(self.code)
        for index in self._order:
            kind, then, other = self.code[index]
            if kind == "character":
                results[index] = other if live >> other & 1 else _FAIL
            elif kind == "either":
                results[index] = results[other] if results[then] == _FAIL else results[then]
            else:
                holds = {"start": at_start, "end": live == _AT_END}.get(
                    kind, (results[other] == _FAIL) != (kind == "if")
                )
                results[index] = results[then] if holds else _FAIL
        return results

    @cached_property
    def _order(self) -> list[int]:
        """Each instruction comes after those that it reaches without taking a character."""
        needs = {
            index: set() if kind == "character" else {then, other} - {_ACCEPT, _FAIL}
            for index, (kind, then, other) in enumerate(self.code[1:], 1)
        }
        return list(TopologicalSorter(needs).static_order())


def _partition(sets: list[CharSet]) -> tuple[NDArray[np.int32], NDArray[np.uint8], list[int]]:
    """Classes of characters that the pattern cannot tell apart, and for each class the places that take it."""
    places: dict[CharSet, int] = {}
    for place, chars in enumerate(sets):
        places[chars] = places.get(chars, 0) | 1 << place
    edges = np.sort(np.concatenate([np.zeros(1, np.int32), *(chars.edges for chars in places)]))
    edges = edges[np.diff(edges, append=CODE_POINTS) > 0]
    members = np.stack([chars.holds(edges) for chars in places], 1)
    keys = np.packbits(members, axis=1)
    _, firsts, classes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    if len(firsts) > _MOST_CLASSES:
        raise _Unsuited
    return edges, classes.astype(np.uint8), [sum(compress(places.values(), members[first])) for first in firsts]


def _build(split: Split) -> Automaton:
    branches = parse(split.pattern).branches
    if any(map(can_be_empty, branches)) and split.behavior not in ("isolated", "removed"):
        raise _Unsuited
    program = _Program(branches)
    edges, classes, takers = _partition(program.sets)
    anchored = any(instruction.kind == "start" for instruction in program.code)

    states, numbers, backward, continuing, starting, opening = [_AT_END], {_AT_END: 0}, [], [], [], []
    for live in states:
        if len(states) > _MOST_STATES or len(states) * len(program.code) > _MOST_CELLS:
            raise _Unsuited
        outcomes = program.outcomes(live, at_start=False)
        continuing.append([outcomes[follow] for follow in program.follows])
        starting.append(outcomes[program.entry])
        opening.append(program.outcomes(live, at_start=True)[program.entry] if anchored else starting[-1])
        viable = sum(1 << place for place, outcome in enumerate(continuing[-1]) if outcome != _FAIL)
        for before in (viable & taker for taker in takers):
            if numbers.setdefault(before, len(states)) == len(states):
                states.append(before)
            backward.append(numbers[before])

    count, within, fresh = len(program.sets), np.array(continuing).T, np.array(starting)
    was_match = (np.arange(count) != GAP)[:, None]
    rule = np.array([[cuts_between(split, left, right) for right in (False, True)] for left in (False, True)])
    # Unmatched text runs on, unless an empty match falls inside it.
    cut = np.where(was_match | (fresh != _FAIL), rule[was_match * 1, (fresh > 0) * 1], False)
    return Automaton(
        edges,
        classes,
        np.array(backward).reshape(len(states), -1),
        np.where(within > 0, within, fresh.clip(GAP) + count * cut),
        np.array(opening).clip(GAP) + count,
        np.array(program.branches, np.int32),
        np.where(was_match.ravel(), keeps(split, True), keeps(split, False)),
    )


@lru_cache(maxsize=64)
def automaton(split: Split) -> Automaton | None:
    """None if the pattern looks behind, refers back, or would need too many states."""
    try:
        return _build(split)
    except _Unsuited:
        return None
