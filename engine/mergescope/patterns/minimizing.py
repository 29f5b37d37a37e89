"""Make an automaton as small as it can be, if only its cuts matter."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mergescope.patterns.automaton import END_OF_PIECE, Automaton

Array = NDArray[np.int64]


@lru_cache(maxsize=32)
def minimized(machine: Automaton) -> Automaton:
    """An automaton that cuts and keeps the same text. Its places no longer stand for GAP or for a branch."""
    forward, opening, kept = _merge_equal_places(machine.forward, machine.opening, machine.kept)
    backward, forward, opening = _merge_equal_states(machine.backward, forward, opening)
    no_branches = np.full(len(kept), -1, np.int32)
    return Automaton(machine.edges, machine.classes, backward, forward, opening, no_branches, kept)


def _merge_equal_places(
    forward: Array, opening: Array, kept: NDArray[np.bool_]
) -> tuple[Array, Array, NDArray[np.bool_]]:
    """Drop the places that are never entered, and merge those from which every text is cut alike."""
    count = len(kept)
    entered = np.union1d(forward % count, opening % count)
    renumbered = np.zeros(count, np.int64)
    renumbered[entered] = np.arange(len(entered))
    cuts, places = np.divmod(forward[entered], count)
    groups, members = _equal_rows(np.column_stack([kept[entered], cuts]), renumbered[places])
    new_places = groups[renumbered]
    new_states = np.concatenate([new_places, new_places + len(members)])
    return new_states[forward[entered[members]]], new_states[opening], kept[entered[members]]


def _merge_equal_states(backward: Array, forward: Array, opening: Array) -> tuple[Array, Array, Array]:
    """Merge the backward states that the forward DFA cannot tell apart, here or further left."""
    is_end = np.arange(len(backward)) == END_OF_PIECE
    groups, members = _equal_rows(np.column_stack([is_end, opening, forward.T]), backward)
    return groups[backward[members]], forward[:, members], opening[members]


def _equal_rows(outputs: Array, steps: Array) -> tuple[Array, Array]:
    """Minimize a DFA as Moore does: group its states by their outputs, and split groups until their steps agree.

    Returns each state's group, and the first state in each group. State 0 is in group 0.
    """
    groups = _number_rows(outputs)
    while True:
        finer = _number_rows(np.column_stack([groups, groups[steps]]))
        if finer.max() == groups.max():
            return groups, np.unique(groups, return_index=True)[1]
        groups = finer


def _number_rows(rows: Array) -> Array:
    """A number for each distinct row, in order of first appearance."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in row_keys(rows)])


def row_keys(rows: Array) -> list[bytes]:
    """The bytes of each row, to be used as keys in a dict."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
