"""Turn a split rule into the step that runs it."""

from functools import lru_cache

import numpy as np

from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.text.split import CONTINUATION, FIRST_CLASS, STRAY, Splitter, find_chunks, find_in_python
from mergescope.kernels.text.steps import Step
from mergescope.patterns.automaton import Automaton, automaton
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import can_be_empty
from mergescope.spec import Pattern, Split
from mergescope.unicode.charset import CODE_POINTS


def split_step(split: Split) -> Step:
    machine = automaton(split)
    if machine is None:
        return Step(find=address_of(find_in_python), finder=_Backtracker(split))
    return Step(find=address_of(find_chunks), finder=_tables(machine))


def matches_of(pattern: Pattern) -> Split:
    """The split whose pieces are a pattern's matches."""
    return Split(pattern, "removed", invert=True)


def search_step(pattern: Pattern) -> Step:
    """A step that finds a pattern's matches, for a rewrite to use. The DFAs cannot report an empty one."""
    if any(map(can_be_empty, parse(pattern).branches)):
        return Step(find=address_of(find_in_python), finder=_Backtracker(matches_of(pattern), keeps_empty=True))
    return split_step(matches_of(pattern))


@lru_cache(maxsize=32)
def _tables(machine: Automaton) -> Splitter:
    """Extend the automaton from characters to bytes, and from one piece to many.

    Each backward state gets two copies. One marks a continuation byte, where the forward DFA stands still. The other
    marks a piece's first character: the forward DFA starts afresh there, and the backward one just before it.
    """
    (states, classes), places = machine.backward.shape, len(machine.kept)
    row = max(FIRST_CLASS + 2 * classes, 2 * places)
    onward = np.concatenate([machine.backward, machine.backward, np.tile(machine.backward[0], (states, 1))])
    inside = states + np.concatenate([np.arange(states), np.arange(states), np.zeros(states, np.int64)])
    ascii_classes = machine.class_of(np.arange(CONTINUATION, dtype=np.int32))
    backward, forward = np.zeros((2, 3 * states, row), np.int32)
    by_symbol = np.column_stack([onward[:, ascii_classes], inside, onward, 2 * states + onward])
    backward[:, : by_symbol.shape[1]] = row * by_symbol
    for half in forward[:, :places], forward[:, places : 2 * places]:
        half[:states], half[states:], half[2 * states :] = (
            machine.forward.T,
            np.arange(places),
            machine.opening[:, None],
        )
    symbol_classes = np.concatenate([ascii_classes, [machine.class_of(STRAY)], np.tile(np.arange(classes), 2)])
    return Splitter(
        classes=np.repeat(machine.classes, np.diff(machine.edges, append=CODE_POINTS)),
        opening=FIRST_CLASS + classes + symbol_classes,
        backward=backward,
        forward=forward,
        row=row,
        plain_states=states,
        drops=not machine.kept.all(),
        kept=np.tile(machine.kept, 2),
        branches=np.tile(machine.branches, 2),
    )


class _Backtracker(Struct):
    """A finder that runs in Python."""

    def __init__(self, split: Split, keeps_empty: bool = False) -> None:
        from mergescope.patterns import backtracking

        super().__init__()
        backtracking.compile_pattern(split.pattern)
        self._split, self._keeps_empty = split, keeps_empty

    def run_python(self, work: Work) -> None:
        from mergescope.patterns.backtracking import deadline_for, split_text

        pieces, data, deadline = work.pieces, work.text.data, deadline_for(work.text.size)
        rows = []
        for first, last, token in np.stack(pieces.columns(), 1).tolist():
            if token != TEXT:
                rows.append((first, last, token, -1))
            elif first < last:
                text = data[first:last].tobytes().decode("utf-8", "surrogateescape")
                at, done = first, 0
                for start, end, branch in split_text(self._split, text, deadline):
                    begin = at + len(text[done:start].encode("utf-8", "surrogateescape"))
                    at, done = begin + len(text[start:end].encode("utf-8", "surrogateescape")), end
                    if start < end or self._keeps_empty:
                        rows.append((begin, at, TEXT, branch))
        table = np.array(rows, np.int32).reshape(-1, 4)
        work.found.starts, work.found.ends, work.found.tokens = table[:, 0], table[:, 1], table[:, 2]
        work.labels.rows = table[:, [0, 3, 3, 3]].ravel()
        work.found.count = work.labels.count = len(rows)
