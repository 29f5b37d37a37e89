"""Find places at which a long text can be cut without changing an id, so that it streams and runs on many cores.

A candidate is a few characters on each side of a place. Each step in turn must be shown to treat the two sides
independently, whatever surrounds them. That holds for good once a split cuts there; failing that, no token may span it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mergescope.kernels.models.joins import Joins, cut_pieces
from mergescope.kernels.models.merge import ALL_CHUNKS
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.text.charsmap import inner_bytes
from mergescope.limits import MAX_GROWTH
from mergescope.patterns.automaton import GAP, automaton
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Chain, can_be_empty
from mergescope.pipeline.compile.character_maps import is_by_character
from mergescope.pipeline.compile.merger import UNLIMITED
from mergescope.pipeline.compile.normalizing import compiled_map, form_tables
from mergescope.pipeline.compile.program import Stage, rewritten
from mergescope.pipeline.compile.splitting import matches_of
from mergescope.pipeline.encoder import Encoder
from mergescope.spec import CharsMap, Prepend, Replace, Split, UnicodeForm
from mergescope.unicode.charset import CharSet

Characters = str | bytes | bytearray | memoryview

_SEARCHED = 4096
_SOLID = "[^\\s\ud800-\udfff]"
_CANDIDATES = [
    re.compile(f"(?<=({_SOLID}{{4}}))(?=({opening}{_SOLID}{{3}}))")
    for opening in ("[ \n]", "[^\\w\\s\ud800-\udfff]", _SOLID)
]
_MOST_TRIES = 12


class _Sides(NamedTuple):
    """What is known to stand before and after the place, inside one piece."""

    left: str
    right: str


_CUT = _Sides("cut", "cut")


def safe_cuts(
    encoder: Encoder, text: Characters, ends: Sequence[int], complete: bool, earlier: Iterable[Characters] = ()
) -> Iterator[int]:
    """A place shortly before each of `ends`, where there is one. Unless `complete`, the text may go on for ever.

    `earlier` is whatever lies between the last cut and this text.
    """
    if not ends:
        return
    stages, merger = _acting_stages(encoder.stages(True), chain(earlier, [text])), encoder.tables().merger
    longest_chunk = MAX_GROWTH * len(text) if complete else UNLIMITED
    joins = merger.joins if merger.looks_up != ALL_CHUNKS and longest_chunk <= merger.joins.longest else None
    if joins is None and not any(isinstance(stage.source, Split) for stage in stages):
        return
    with encoder.working() as work:
        is_safe = cache(partial(_is_safe, stages=stages, joins=joins, work=work))
        for end in ends:
            start = max(end - _SEARCHED, 0)
            window = text[start:end]
            characters = window if isinstance(window, str) else str(window, "utf-8", "surrogateescape")
            if cut := _last_cut(characters, is_safe):
                head = characters[:cut]
                yield start + len(head if isinstance(text, str) else head.encode("utf-8", "surrogateescape"))


def _last_cut(text: str, is_safe: Callable[[_Sides], bool]) -> int:
    """A position near the end of the text, or 0."""
    for shape in _CANDIDATES:
        for start in (len(text) - _SEARCHED // 16, len(text) - _SEARCHED):
            for found in islice(shape.finditer(text, max(start, 0)), _MOST_TRIES):
                if is_safe(_Sides(*found.groups())):
                    return found.start()
    return 0


def _is_safe(sides: _Sides, stages: list[Stage], joins: Joins | None, work: Work) -> bool:
    """`joins` is given if the merge stage may itself be cut."""
    after_a_split = False
    for stage in stages:
        if isinstance(stage.source, Prepend) and after_a_split:
            return False
        after_a_split |= isinstance(stage.source, Split)
        known = _through(stage, sides, work)
        if known is _CUT:
            return True
        if known is None or not known.left or not known.right:
            return False
        sides = known
    # A broken character may swallow three bytes after it.
    if joins is None or (joins.checks_neighbours and len(sides.left[:-1].encode()) < 3):
        return False
    rewritten([], work, "".join(sides).encode())
    cut_pieces(joins, work)
    return len(sides.left.encode()) in work.found.columns()[0]


def _through(stage: Stage, sides: _Sides, work: Work) -> _Sides | None:
    """The sides after one step, or None if it might not treat them independently."""
    both = "".join(sides)
    match stage.source:
        case None:
            return None if _could_overlap(stage.texts, both.encode()) or any(map(str.isspace, sides.left)) else sides
        case Prepend(text):
            return sides if sides.left.strip() and len(sides.left) >= len(text) else None
        case Split() as split:
            return _through_automaton(split, sides, None)
        case Replace(pattern, content) as step if not is_by_character(step):
            nullable = any(map(can_be_empty, parse(pattern).branches))
            return None if nullable else _through_automaton(matches_of(pattern), sides, content)
        case UnicodeForm(form, version) if form != "NFD-first":
            stable = not form_tables(form, version).checks[list(map(ord, both))].any()
            return _Sides(sides.left, sides.right[:-1]) if stable else None
        case CharsMap(protected=protected) as step:
            untouched = set(both.encode()) <= _untouched_bytes(step) and " " not in sides.left + sides.right[1:]
            plain = untouched and not _could_overlap(protected, both.encode())
            # A grapheme or a key may reach the outermost characters.
            return _Sides(sides.left[1:], sides.right[:-1]) if plain else None
    return _Sides(*(rewritten([stage], work, side.encode()).decode() for side in sides))


@lru_cache(maxsize=8)
def _untouched_bytes(step: CharsMap) -> set[int]:
    """The ASCII bytes that stay as they are, and that no key holds after its first byte."""
    rule, inner = compiled_map(step), np.zeros(256, np.uint8)
    inner_bytes(rule, inner, np.zeros(len(rule.units), np.uint8), np.zeros(len(rule.units) + 1, np.int32))
    return {byte for byte in range(128) if rule.ascii[byte] == byte and not inner[byte]} - {0x0D}


@lru_cache(maxsize=16)
def _searchable(texts: tuple[bytes, ...]) -> tuple[bytes, set[bytes], set[bytes]]:
    """The texts between NULs, and the bytes that they start and end with."""
    return b"\0%b\0" % b"\0".join(texts), {text[:1] for text in texts}, {text[-1:] for text in texts}


def _could_overlap(texts: tuple[bytes, ...], context: bytes) -> bool:
    """Whether one of these texts could share a byte with the context, given anything around it."""
    joined, firsts, lasts = _searchable(texts)
    starts = [at for at in range(len(context)) if context[at : at + 1] in firsts]
    ends = [at + 1 for at in range(len(context)) if context[at : at + 1] in lasts]
    shapes = [context, *(b"\0" + context[start:] for start in starts), *(context[:end] + b"\0" for end in ends)]
    shapes += [b"\0%b\0" % context[start:end] for start in starts for end in ends if start < end]
    return any(shape in joined for shape in shapes)


def _acting_stages(stages: list[Stage], texts: Iterable[Characters]) -> list[Stage]:
    """Leave out a first step that needs a NUL, if the text has none. llama2.c drops all that follows one."""
    first = stages[0].source if stages else None
    if isinstance(first, Replace) and len(branches := parse(first.pattern).branches) == 1:
        opening = branches[0].parts[0] if isinstance(branches[0], Chain) and branches[0].parts else None
        if opening == CharSet.of("\0") and not any(map(_has_nul, texts)):
            return stages[1:]
    return stages


def _has_nul(text: Characters) -> bool:
    return "\0" in text if isinstance(text, str) else not np.frombuffer(text, np.uint8).all()


def _through_automaton(split: Split, sides: _Sides, content: str | None) -> _Sides | None:
    """A split, or with `content` the replacement of its matches."""
    machine = automaton(split)
    if machine is None:
        return None
    places, at = len(machine.kept), len(sides.left)
    classes = machine.class_of(np.array(list(map(ord, "".join(sides))), np.int32))

    # The backward states that are possible at each character. The head must not miss the text that follows it.
    possible, states = np.arange(len(machine.backward)), list[int]()
    for kind in classes[::-1]:
        possible = machine.backward[possible, kind]
        states = [int(possible[0]), *states] if (possible == possible[0]).all() else []
    if len(states) <= at or states[at - 1] != machine.backward[0, classes[at - 1]]:
        return None

    # The forward states that are possible on the left, and the ones that the tail gets on its own.
    left = [np.append(machine.forward[:, states[0]], machine.opening[states[0]])]
    for state in states[1:at]:
        left.append(machine.forward[left[-1] % places, state])
    right = [int(machine.opening[states[at]])]
    for state in states[at + 1 :]:
        right.append(int(machine.forward[right[-1] % places, state]))
    across = machine.forward[left[-1] % places, states[at]]
    cuts, runs_on = (across == right[0]).all(), (across == right[0] - places).all()

    if content is None:
        if not runs_on:
            return _CUT if cuts else None
        if split.behavior == "removed" and not machine.kept[right[0] - places]:
            return _CUT  # Both sides are dropped.
        first = max(index for index, choices in enumerate(left) if index == 0 or (choices >= places).any())
        last = next((index for index, state in enumerate(right) if index and state >= places), len(right))
        return _Sides(sides.left[first:], sides.right[:last])
    if not (cuts or (runs_on and right[0] % places == GAP)):
        return None
    first = max((index + 1 for index, choices in enumerate(left) if (choices % places != GAP).any()), default=0)
    replaced = (
        char if state % places == GAP else content * (state >= places)
        for char, state in zip(sides.right, right, strict=False)
    )
    return _Sides(sides.left[first:], "".join(replaced))
