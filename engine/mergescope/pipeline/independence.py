"""Whether one step treats the text on the two sides of a place independently, whatever lies further out.

If it does, the result is what is then known to stand on each side. That may be fewer characters than before, since the
outermost ones could have been changed by their unknown neighbours.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.charsmap import continues_a_key, list_inner_nodes
from mergescope.patterns.automaton import END_OF_PIECE, Automaton, automaton
from mergescope.patterns.instructions import GAP
from mergescope.patterns.minimizing import minimized
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import can_be_empty
from mergescope.pipeline.compile.character_maps import is_by_character
from mergescope.pipeline.compile.normalizing import compiled_map, form_tables
from mergescope.pipeline.compile.program import Stage, rewritten
from mergescope.pipeline.compile.splitting import matches_of
from mergescope.spec import CharsMap, Prepend, PythonRewrite, Replace, Split, UnicodeForm


class Sides(NamedTuple):
    """What is known to stand before and after the place, inside one piece."""

    left: str
    right: str


SEPARATED = Sides("", "")  # A split has put the sides in different pieces. Test for it with `is`.


def sides_after(stage: Stage, sides: Sides, work: Work) -> Sides | None:
    """The sides after one step, or SEPARATED, or None if the step might not treat them independently."""
    both = sides.left + sides.right
    match stage.source:
        case None:
            # An added token may strip the whitespace beside it, however long that is.
            is_clear = not _could_overlap(stage.texts, both.encode()) and not any(map(str.isspace, sides.left))
            return sides if is_clear else None
        case Prepend(text):
            return sides if sides.left.strip() and len(sides.left) >= len(text) else None
        case Split() as split:
            return _after_split(split, sides)
        case Replace() as step if not is_by_character(step):
            return _after_replacing(step, sides)
        case UnicodeForm(form, version) if form != "NFD-first":
            is_stable = not form_tables(form, version).quick_checks[list(map(ord, both))].any()
            return Sides(sides.left, sides.right[:-1]) if is_stable else None
        case CharsMap() as step:
            return _after_map(stage, step, sides, work)
        case PythonRewrite():
            return None  # Its function may look at the whole piece.
    return Sides(_rewrite(stage, sides.left, work), _rewrite(stage, sides.right, work))


def _rewrite(stage: Stage, text: str, work: Work) -> str:
    return rewritten([stage], work, text.encode()).decode("utf-8", "replace")


# Added tokens and protected texts.


def _could_overlap(texts: tuple[bytes, ...], context: bytes) -> bool:
    """Whether one of these texts could share a byte with the context, given anything around it."""
    joined, first_bytes, last_bytes = _searchable(texts)
    starts = [at for at in range(len(context)) if context[at : at + 1] in first_bytes]
    ends = [at + 1 for at in range(len(context)) if context[at : at + 1] in last_bytes]
    # A text may hold all of the context, start in it, end in it, or lie inside it.
    shapes = [context]
    shapes += [b"\0" + context[start:] for start in starts]
    shapes += [context[:end] + b"\0" for end in ends]
    shapes += [b"\0" + context[start:end] + b"\0" for start in starts for end in ends if start < end]
    return any(shape in joined for shape in shapes)


@lru_cache(maxsize=16)
def _searchable(texts: tuple[bytes, ...]) -> tuple[bytes, set[bytes], set[bytes]]:
    """The texts between NULs, and the bytes that they start and end with."""
    return b"\0" + b"\0".join(texts) + b"\0", {text[:1] for text in texts}, {text[-1:] for text in texts}


# SentencePiece's character map.


def _after_map(stage: Stage, step: CharsMap, sides: Sides, work: Work) -> Sides | None:
    if _could_overlap(step.protected, (sides.left + sides.right).encode()):
        return None
    whole = _whole_graphemes(stage, sides, work) if step.match == "grapheme" else _whole_keys(step, sides)
    if whole is None:
        return None
    left = _rewrite(stage, whole.left, work)
    if step.squeeze and left.endswith(" "):
        return None  # The right side would lose its spaces only if the two were mapped together.
    return Sides(left, _rewrite(stage, whole.left + whole.right, work)[len(left) :])


def _whole_graphemes(stage: Stage, sides: Sides, work: Work) -> Sides | None:
    """The parts of the sides that are whole graphemes whatever surrounds them, if each on the left is one character."""
    # The letter shows whether the first character could attach to one before it.
    left = ("a" + sides.left).encode()
    text = left + sides.right.encode()
    rewritten([stage], work, text)
    starts, ends, _ = work.found.columns()  # The graphemes of more than one character.
    if len(starts) and starts[0] < len(left):
        return None
    if len(ends) and ends[-1] == len(text):
        return Sides(sides.left[1:], text[len(left) : starts[-1]].decode())
    return Sides(sides.left[1:], sides.right[:-1])


def _whole_keys(step: CharsMap, sides: Sides) -> Sides | None:
    """The parts of the sides in which each character is looked up alone, whatever surrounds them."""
    if any(_continues_a_key(step, character) for character in sides.left):
        return None
    alone = 0
    while alone < len(sides.right) and not _continues_a_key(step, sides.right[alone]):
        alone += 1
    # The last of those may start a key that goes on.
    return Sides(sides.left, sides.right[: alone - 1]) if alone else None


@lru_cache(maxsize=1 << 14)
def _continues_a_key(step: CharsMap, character: str) -> bool:
    return continues_a_key(compiled_map(step), _inner_nodes(step), np.frombuffer(character.encode(), np.uint8))


@lru_cache(maxsize=8)
def _inner_nodes(step: CharsMap) -> NDArray[np.int32]:
    rule = compiled_map(step)
    nodes = np.zeros(len(rule.units), np.int32)
    return nodes[: list_inner_nodes(rule, np.zeros(len(rule.units), np.uint8), nodes)]


# Patterns.


class _ForwardStates(NamedTuple):
    """An automaton's forward states around the place."""

    left: list[NDArray[np.int64]]  # For each character: all that are possible, whatever came before.
    right: list[int]  # For each character, if the right side were a text by itself.
    cuts: bool  # In the whole text too, the right side starts that way, with a cut.
    runs_on: bool  # In the whole text it starts at the same place in the pattern, but with no cut.


def _forward_states(machine: Automaton, sides: Sides) -> _ForwardStates | None:
    """None if the states at the place depend on text further out, or the left side's on the right side."""
    place_count = len(machine.kept)
    at = len(sides.left)
    classes = machine.class_of(np.array(list(map(ord, sides.left + sides.right)), np.int32))

    # Going left from every possible state, keep the backward states from where they all agree.
    possible = np.arange(len(machine.backward))
    states: list[int] = []
    for character_class in classes[::-1]:
        possible = machine.backward[possible, character_class]
        states = [int(possible[0]), *states] if (possible == possible[0]).all() else []
    if len(states) <= at or states[at - 1] != machine.backward[END_OF_PIECE, classes[at - 1]]:
        return None

    left = [np.append(machine.forward[:, states[0]], machine.opening[states[0]])]
    for state in states[1:at]:
        left.append(machine.forward[left[-1] % place_count, state])
    right = [int(machine.opening[states[at]])]
    for state in states[at + 1 :]:
        right.append(int(machine.forward[right[-1] % place_count, state]))
    across = machine.forward[left[-1] % place_count, states[at]]
    return _ForwardStates(left, right, bool((across == right[0]).all()), bool((across == right[0] - place_count).all()))


def _after_split(split: Split, sides: Sides) -> Sides | None:
    machine = automaton(split)
    if machine is None:
        return None
    machine = minimized(machine)  # So that it does not matter which of two like branches has matched.
    states = _forward_states(machine, sides)
    if states is None:
        return None
    if not states.runs_on:
        return SEPARATED if states.cuts else None
    place_count = len(machine.kept)
    if split.behavior == "removed" and not machine.kept[states.right[0] - place_count]:
        return SEPARATED  # Both sides are dropped.
    # Keep the characters that are surely in the same chunk as the place.
    may_start_chunk = [index for index, choices in enumerate(states.left) if (choices >= place_count).any()]
    starts_chunk = [index for index, state in enumerate(states.right) if index and state >= place_count]
    first = max(may_start_chunk, default=0)
    last = min(starts_chunk, default=len(states.right))
    return Sides(sides.left[first:], sides.right[:last])


def _after_replacing(step: Replace, sides: Sides) -> Sides | None:
    if any(map(can_be_empty, parse(step.pattern).branches)):
        return None
    machine = automaton(matches_of(step.pattern))
    states = _forward_states(machine, sides) if machine else None
    if machine is None or states is None:
        return None
    place_count = len(machine.kept)
    if not (states.cuts or (states.runs_on and states.right[0] % place_count == GAP)):
        return None
    may_be_replaced = [index for index, choices in enumerate(states.left) if (choices % place_count != GAP).any()]
    right = ""
    for character, state in zip(sides.right, states.right, strict=False):
        if state % place_count == GAP:
            right += character
        elif state >= place_count:  # A match starts here.
            right += step.content
    return Sides(sides.left[max(may_be_replaced, default=-1) + 1 :], right)
