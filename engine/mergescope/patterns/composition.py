"""Combine splits that run one after another into one automaton, so that the text is read once.

The second split starts afresh wherever the first one cuts. Where the first one cuts depends on its forward state, which
is not known yet while the text is read backwards. So a combined backward state holds the first's backward state, and
the second's for each place that the first may then be in. A combined place is a place of each.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mergescope.patterns.automaton import END_OF_PIECE, MOST_CLASSES, Automaton
from mergescope.patterns.minimizing import minimized, row_keys

Array = NDArray[np.int64]

# Past these sizes the tables would not stay in the CPU's cache, and two passes are quicker than one.
_MOST_STATES = 400
_MOST_PLACES = 2500


@lru_cache(maxsize=32)
def composed(first: Automaton, second: Automaton) -> Automaton | None:
    """The automaton that cuts as `first` does, and then cuts each chunk as `second` does. None if it is too large.

    It knows no branches, so a trace runs the two by themselves.
    """
    edges = np.union1d(first.edges, second.edges)
    class_pairs, classes = np.unique(
        first.class_of(edges) * np.int64(256) + second.class_of(edges), return_inverse=True
    )
    if len(class_pairs) > MOST_CLASSES or len(first.kept) * len(second.kept) > _MOST_PLACES:
        return None
    found = _backward_states(first, second, class_pairs // 256, class_pairs % 256)
    if found is None:
        return None
    states, backward = found
    forward, opening = _forward_tables(first, second, states)
    kept = np.outer(first.kept, second.kept).ravel()
    no_branches = np.full(len(kept), -1, np.int32)
    return minimized(Automaton(edges, classes.astype(np.uint8), backward, forward, opening, no_branches, kept))


def _backward_states(
    first: Automaton, second: Automaton, first_classes: Array, second_classes: Array
) -> tuple[Array, Array] | None:
    """Every combined backward state that some text leads to, and the table of steps between them.

    A state is a row: the second's state for each of the first's places, and last the first's own state.
    """
    cuts, next_places = np.divmod(first.forward.T, len(first.kept))  # [state, place]
    # The places that the first can be in at each state. The others are left at 0, so that they add no states.
    possible = np.zeros(next_places.shape, np.bool_)
    np.put_along_axis(possible, np.column_stack([next_places, first.opening % len(first.kept)]), True, axis=1)
    first_steps = first.backward[:, first_classes]
    second_steps = second.backward[:, second_classes]

    numbers = {np.full(len(first.kept) + 1, END_OF_PIECE, np.int64).tobytes(): END_OF_PIECE}
    states = list(numbers)
    backward = []
    earlier = np.empty((len(first_classes), len(first.kept) + 1), np.int64)
    for key in states:  # The list grows as new states are found.
        if len(states) > _MOST_STATES:
            return None
        state = np.frombuffer(key, np.int64)
        own = state[-1]
        second_states = np.where(cuts[own], END_OF_PIECE, state[next_places[own]])
        earlier[:, -1] = first_steps[own]
        earlier[:, :-1] = second_steps[second_states].T * possible[first_steps[own]]
        for earlier_key in row_keys(earlier):
            if earlier_key not in numbers:
                numbers[earlier_key] = len(states)
                states.append(earlier_key)
            backward.append(numbers[earlier_key])
    rows = np.frombuffer(b"".join(states), np.int64).reshape(len(states), -1)
    return rows, np.array(backward).reshape(len(states), -1)


def _forward_tables(first: Automaton, second: Automaton, states: Array) -> tuple[Array, Array]:
    """`forward` and `opening`, for every pair of places."""
    first_count = len(first.kept)
    second_count = len(second.kept)

    def after(first_moves: Array) -> Array:
        """The combined forward states, given the first's at each backward state: [second's place, backward state]."""
        first_cuts, first_places = np.divmod(first_moves, first_count)
        second_states = states[np.arange(len(states)), first_places]
        second_moves = np.where(first_cuts, second.opening[second_states], second.forward[:, second_states])
        cuts, second_places = np.divmod(second_moves, second_count)
        return (cuts * first_count + first_places) * second_count + second_places

    first_states = states[:, -1]
    forward = np.concatenate([after(moves) for moves in first.forward[:, first_states]])
    return forward, after(first.opening[first_states])[0]
