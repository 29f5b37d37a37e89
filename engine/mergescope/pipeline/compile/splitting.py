"""Turn a split rule into the step that runs it."""

from functools import lru_cache

import numpy as np

from mergescope.kernels.runtime.records import BranchLabel
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import TEXT, Work
from mergescope.kernels.text.split import CONTINUATION, FIRST_CLASS, STRAY, Splitter, find_chunks, find_in_python
from mergescope.kernels.text.steps import CompiledStep
from mergescope.patterns.automaton import END_OF_PIECE, Automaton, automaton
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import can_be_empty
from mergescope.spec import Pattern, Split
from mergescope.unicode.charset import CODE_POINTS


def split_step(split: Split) -> CompiledStep:
    machine = automaton(split)
    if machine is None:
        return CompiledStep(find=address_of(find_in_python), finder=_Backtracker(split))
    return automaton_step(machine)


def automaton_step(machine: Automaton) -> CompiledStep:
    return CompiledStep(find=address_of(find_chunks), finder=_splitter(machine))


def matches_of(pattern: Pattern) -> Split:
    """The split whose pieces are a pattern's matches."""
    return Split(pattern, "removed", invert=True)


def search_step(pattern: Pattern) -> CompiledStep:
    """A step that finds a pattern's matches, for a rewrite to use. The DFAs cannot report an empty one."""
    if any(map(can_be_empty, parse(pattern).branches)):
        finder = _Backtracker(matches_of(pattern), keeps_empty=True)
        return CompiledStep(find=address_of(find_in_python), finder=finder)
    return split_step(matches_of(pattern))


@lru_cache(maxsize=32)
def _splitter(machine: Automaton) -> Splitter:
    """Extend the automaton from characters to bytes, and from one piece to many.

    Each backward state gets two copies. The first marks a continuation byte, where the forward DFA stands still. The
    second marks a piece's first character: the forward DFA starts afresh there, and the backward one just before it.
    """
    state_count, class_count = machine.backward.shape
    place_count = len(machine.kept)
    row_length = max(FIRST_CLASS + 2 * class_count, 2 * place_count)
    ascii_classes = machine.class_of(np.arange(CONTINUATION, dtype=np.int32))

    # The state that each row stands for, when the character before it is read.
    states = np.arange(state_count)
    following = np.concatenate([states, states, np.full(state_count, END_OF_PIECE)])
    by_class = machine.backward[following]
    # The columns are the symbols: ASCII, a continuation byte, the classes, and the classes at the start of a piece.
    by_symbol = np.column_stack(
        [by_class[:, ascii_classes], state_count + following, by_class, 2 * state_count + by_class]
    )
    backward = np.zeros((3 * state_count, row_length), np.int32)
    backward[:, : by_symbol.shape[1]] = row_length * by_symbol

    standing_still = np.tile(np.arange(place_count), (state_count, 1))
    starting_afresh = np.tile(machine.opening[:, None], (1, place_count))
    by_place = np.concatenate([machine.forward.T, standing_still, starting_afresh])
    forward = np.zeros((3 * state_count, row_length), np.int32)
    forward[:, : 2 * place_count] = np.tile(by_place, 2)  # Whether a chunk started at the last byte does not matter.

    symbol_classes = np.concatenate([ascii_classes, [machine.class_of(STRAY)], np.tile(np.arange(class_count), 2)])
    # Many patterns say that they drop what they do not match, and match everything.
    is_character = states != END_OF_PIECE
    entered = np.append(machine.forward[:, is_character], machine.opening[is_character]) % place_count
    return Splitter(
        classes=np.repeat(machine.classes, np.diff(machine.edges, append=CODE_POINTS)),
        opening_symbols=FIRST_CLASS + class_count + symbol_classes,
        backward=backward,
        forward=forward,
        row_length=row_length,
        plain_states=state_count,
        drops=not machine.kept[entered].all(),
        kept=np.tile(machine.kept, 2),
        branches=np.tile(machine.branches, 2),
    )


class _Backtracker(Struct):
    """A finder that runs in Python, on the `regex` package. That is slow to import, and is seldom needed."""

    def __init__(self, split: Split, keeps_empty: bool = False) -> None:
        from mergescope.patterns import backtracking

        super().__init__()
        backtracking.compile_pattern(split.pattern)
        self._split = split
        self._keeps_empty = keeps_empty

    def run_python(self, work: Work) -> None:
        from mergescope.patterns.backtracking import deadline_for

        deadline = deadline_for(work.text.size)
        rows = []
        for start, end, token in np.stack(work.pieces.columns(), 1).tolist():
            if token != TEXT:
                rows.append((start, end, token, -1))
            elif start < end:
                rows += self._chunks(work.text.data[start:end].tobytes(), start, deadline)
        starts, ends, tokens, branches = np.array(rows, np.int32).reshape(-1, 4).T
        work.found.starts = starts
        work.found.ends = ends
        work.found.tokens = tokens
        work.found.count = len(rows)
        work.branch_labels = np.rec.fromarrays([starts, branches], dtype=BranchLabel.dtype)
        work.branch_label_count = len(rows)

    def _chunks(self, piece: bytes, position: int, deadline: float) -> list[tuple[int, int, int, int]]:
        """The (start, end, TEXT, branch) of each chunk of the piece that starts at `position`, in bytes."""
        from mergescope.patterns.backtracking import split_text

        text = piece.decode("utf-8", "surrogateescape")
        rows = []
        done = 0  # In characters. `position` is the same place in bytes.
        for start, end, branch in split_text(self._split, text, deadline):
            byte_start = position + len(text[done:start].encode("utf-8", "surrogateescape"))
            position = byte_start + len(text[start:end].encode("utf-8", "surrogateescape"))
            done = end
            if start < end or self._keeps_empty:
                rows.append((byte_start, position, TEXT, branch))
        return rows
