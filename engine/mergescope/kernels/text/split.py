"""Cut pieces with the two DFAs of `patterns.automaton`, a window at a time, with no branch that depends on the text."""

import numpy as np

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, copy_bytes, count_bits, lowest_bit, mask_at_least, widen
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, after, local_span
from mergescope.kernels.runtime.structs import Struct, call, reserve, run_python
from mergescope.kernels.runtime.work import PADDING, TEXT, Work, make_room, note
from mergescope.kernels.text import utf8

# A symbol is an ASCII byte, a continuation byte, or a class counted from FIRST_CLASS.
CONTINUATION, FIRST_CLASS = 128, 129

STRAY = 0xDC80  # A byte that is not UTF-8 is classed as `surrogateescape` would spell it.

_LANES, _LANE = 8, 248
_WINDOW = 2 * _LANES * _LANE
_MARGIN = 24


class Splitter(Struct):
    """A backward state is stored as the start of its row, in both tables, so a lookup needs only an addition."""

    classes: Bytes  # By code point.
    opening: Ints  # For each symbol, the one that also says "a piece starts here".
    backward: Ints  # [backward state, symbol]
    forward: Ints  # [backward state, forward state]. In the upper half of those, a cut precedes the character.
    row: int
    plain_states: int  # The backward states that are neither inside a character nor at a piece's start.
    drops: bool
    kept: Bytes
    branches: Ints


@inline
def _run(table: Ints, source: Ints, states: Ints, at: int, count: int, step: int, state: int) -> int:
    """Run a DFA over `count` items, and store each state.

    One lookup waits for the last, so eight stretches run at once, each from a guessed state. Each is then redone from
    the true state until the two agree, which takes a character or two.
    """
    lanes = local_span(_LANES)
    while count >= _LANES * _LANE:
        for lane in range(_LANES):
            lanes[lane] = state
        for offset in range(_LANE):
            for lane in range(_LANES):
                index = at + step * (lane * _LANE + offset)
                states[index] = lanes[lane] = table[np.uint32(source[index] + lanes[lane])]
        index, at, count = at + step * _LANE, at + step * _LANES * _LANE, count - _LANES * _LANE
        lane_start = index
        while step * index < step * at:
            state = table[source[index] + states[index - step]]
            if state == states[index]:
                index = lane_start = lane_start + step * _LANE * (1 + step * (index - lane_start) // _LANE)
            else:
                states[index] = state
                index += step
        state = states[at - step]
    for _ in range(count):
        states[at] = state = table[source[at] + state]
        at += step
    return state


@routine
def _classify(splitter: Splitter, work: Work, base: int, stop: int, piece: int) -> int:
    """Write the symbols from `base` up to a character's end at or after `stop`, and return that end."""
    text, size, classes = work.text.data, work.text.size, splitter.classes
    symbols, at = reserve(work, "symbols", stop - base + PADDING), base
    while at < stop:
        widen(symbols, at - base, text, at)
        beyond_ascii = mask_at_least(text, at, 0x80)
        block, at = at, min(at + MASK_WIDTH, stop)
        while beyond_ascii:
            lead = block + lowest_bit(beyond_ascii)
            if lead >= stop:
                break
            code, length = utf8.decode(text, lead, size)
            symbols[lead - base] = FIRST_CLASS + classes[code if length > 1 else STRAY]
            for offset in range(1, length):
                symbols[lead - base + offset] = CONTINUATION
                beyond_ascii &= beyond_ascii - 1
            beyond_ascii &= beyond_ascii - 1
            at = max(at, lead + length)
    pieces = work.pieces
    while piece < pieces.count and pieces.starts[piece] < at:
        for edge in (pieces.starts[piece], pieces.ends[piece]):
            if base <= edge < at:
                symbols[edge - base] = splitter.opening[symbols[edge - base]]
        piece += 1
    return at


@routine
def _state_whatever_follows(splitter: Splitter, symbols: Ints, first: int, last: int) -> int:
    """The backward state at `first`, if the symbols up to `last` decide it, else -1."""
    agreed = -1
    for guess in range(splitter.plain_states):
        state = guess * splitter.row
        for at in range(last - 1, first - 1, -1):
            state = splitter.backward[symbols[at] + state]
        if guess and state != agreed:
            return -1
        agreed = state
    return agreed


@routine
def _next_window(splitter: Splitter, work: Work, base: int, piece: int) -> tuple[int, int]:
    """Classify a window whose last backward state is certain. Returns its length and that state."""
    length, size = _WINDOW, work.text.size
    while True:
        classified = _classify(splitter, work, base, min(base + length + _MARGIN, size), piece) - base
        if base + classified == size:
            return classified, 0
        while work.symbols[length] == CONTINUATION:
            length += 1
        for last in (length + 2, length + 6, classified):
            state = _state_whatever_follows(splitter, work.symbols, length, last)
            if state >= 0:
                return length, state
        length *= 2


@inline
def _list_cuts(states: Ints, length: int, first_cut_state: int, base: int, cuts: Ints, count: int) -> int:
    for block in range(0, length, MASK_WIDTH):
        bits = mask_at_least(states, block + 1, first_cut_state)
        if length - block < MASK_WIDTH:
            bits &= (1 << length - block) - 1
        at, count = count, count + count_bits(bits)
        while bits:
            # Writing past the last cut costs less than a branch for each.
            for offset in range(8):
                cuts[at + offset] = base + block + lowest_bit(bits)
                bits &= bits - 1
            at += 8
    return count


@routine
def _add_chunks(splitter: Splitter, work: Work, base: int, count: int, piece: int) -> int:
    """Turn all cuts but the last into chunks. Returns the first piece that is not finished."""
    pieces, found, cuts, states, kept = work.pieces, work.found, work.cuts, work.forward, splitter.kept
    make_room(found, count + 1)
    starts, ends, tokens, made, cut = found.starts, found.ends, found.tokens, found.count, 0
    while piece < pieces.count:
        start, end, token = pieces.starts[piece], pieces.ends[piece], pieces.tokens[piece]
        while cut < count - 1 and cuts[cut] < start:
            cut += 1
        stop = min(end, cuts[count - 1])
        if token == TEXT and stop == cuts[count - 1] and not splitter.drops:
            copy_bytes(starts, made, cuts, cut, 4 * (count - 1 - cut))
            copy_bytes(ends, made, cuts, cut + 1, 4 * (count - 1 - cut))
            for index in range(made, made + count - 1 - cut):
                tokens[index] = TEXT
            made, cut = made + count - 1 - cut, count - 1
        while token == TEXT and cuts[cut] < stop:
            starts[made], ends[made], tokens[made] = cuts[cut], cuts[cut + 1], TEXT
            made += kept[states[max(cuts[cut] - base + 1, 0)]]
            cut += 1
        if stop < end:
            break
        if token != TEXT:
            found.count = made
            make_room(found, count - cut + 1)
            starts, ends, tokens = found.starts, found.ends, found.tokens
            starts[made], ends[made], tokens[made] = start, end, token
            made += 1
        piece += 1
    found.count = made
    for cut in range(count - 1 if work.tracing else 0):
        note(work.labels, cuts[cut], splitter.branches[states[max(cuts[cut] - base + 1, 0)]], 0, 0)
    return piece


@struct_kernel
def find_chunks(splitter: Splitter, work: Work) -> None:
    size, forward_states = work.text.size, len(splitter.kept)
    base = piece = marked = state = open_state = 0
    open_cut = -1
    while piece < work.pieces.count:
        while marked < work.pieces.count and work.pieces.ends[marked] < base:
            marked += 1
        length, last_state = _next_window(splitter, work, base, marked)
        backward, forward = reserve(work, "backward", length + 1), reserve(work, "forward", length + PADDING)
        cuts = reserve(work, "cuts", length + PADDING)
        _run(splitter.backward, work.symbols, backward, length - 1, length, -1, last_state)
        # The chunk that the last window left open comes first, so the forward states are stored one place on.
        cuts[0], forward[0] = open_cut, open_state
        state = _run(splitter.forward, backward, after(forward, 1), 0, length, 1, state)
        count = _list_cuts(forward, length, forward_states // 2, base, cuts, 1)
        if base + length == size:
            cuts[count] = size
            count += 1
        open_cut = cuts[count - 1]
        open_state = forward[max(open_cut - base + 1, 0)]
        piece = _add_chunks(splitter, work, base, count, piece)
        base += length
        if work.merge:
            call(work.merge, work.merger, work, work.found)
            work.found.count = 0


@struct_kernel
def find_in_python(finder: Struct, work: Work) -> None:
    run_python(finder, work)
