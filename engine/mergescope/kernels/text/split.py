"""Cut pieces with the two DFAs of `patterns.automaton`, a window of the text at a time.

A window goes through four loops, none of which has a branch that depends on the text:

    text              a  b  ␣  c      `_classify` gives each byte a symbol
    backward states   <-----------    what can still match from here, given all that follows
    forward states    ----------->    the place in the pattern that takes this byte
    cuts              0     2         `_list_cuts` finds the forward states that start a chunk
"""

import numpy as np

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, lowest_bit, mask_at_least, widen
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.lanes import LANES, lane_bits, load_lanes, store_lanes
from mergescope.kernels.runtime.places import list_at_least
from mergescope.kernels.runtime.spans import Bytes, Ints, after, local_span
from mergescope.kernels.runtime.structs import Struct, call, reserve, run_python
from mergescope.kernels.runtime.work import PADDING, TEXT, Work, make_room, spend
from mergescope.kernels.text import utf8

# A symbol is an ASCII byte, CONTINUATION for a later byte of a character, or FIRST_CLASS plus a character's class.
CONTINUATION = 128
FIRST_CLASS = 129

STRAY = 0xDC80  # A byte that is not UTF-8 is classed as `surrogateescape` would spell it.

_STRETCHES = 8
_STRETCH = 248  # Not a power of two, so that the stretches do not compete for the same lines of the CPU's cache.
_WINDOW = 2 * _STRETCHES * _STRETCH
_LOOKAHEAD = 24


class Splitter(Struct):
    """A backward state is stored as the start of its row, in both tables, so a lookup needs only an addition."""

    classes: Bytes  # By code point.
    opening_symbols: Ints  # For each symbol, the one that also says "a piece starts here".
    backward: Ints  # [backward state, symbol]
    forward: Ints  # [backward state, forward state]. In the upper half of the forward states, a chunk starts.
    row_length: int
    plain_states: int  # The number of backward states that are neither inside a character nor at a piece's start.
    drops: bool  # Some chunks are not kept.
    kept: Bytes  # By forward state: whether a chunk that starts in it is kept.
    branches: Ints  # By forward state: the pattern's alternative, or -1.


@inline
def _run_stretches(table: Ints, source: Ints, states: Ints, at: int, direction: int, state: int) -> None:
    """Run a DFA over several stretches at once, each from the same state. That is right only for the first."""
    current = local_span(_STRETCHES)
    for stretch in range(_STRETCHES):
        current[stretch] = state
    for offset in range(_STRETCH):
        for stretch in range(_STRETCHES):
            index = at + direction * (stretch * _STRETCH + offset)
            current[stretch] = table[np.uint32(source[index] + current[stretch])]
            states[index] = current[stretch]


@inline
def _correct_stretches(table: Ints, source: Ints, states: Ints, at: int, direction: int) -> None:
    """Redo each stretch from its true state until the two runs agree, which usually takes a character or two."""
    done = _STRETCH
    while done < _STRETCHES * _STRETCH:
        index = at + direction * done
        state = table[source[index] + states[index - direction]]
        if state == states[index]:
            done = (done // _STRETCH + 1) * _STRETCH
        else:
            states[index] = state
            done += 1


@inline
def _run(table: Ints, source: Ints, states: Ints, at: int, count: int, direction: int, state: int) -> int:
    """Run a DFA over `count` items from `at`, store each state, and return the last. `direction` is 1 or -1.

    Each lookup has to wait for the one before it, so several stretches run at once from a guessed state.
    """
    while count >= _STRETCHES * _STRETCH:
        _run_stretches(table, source, states, at, direction, state)
        _correct_stretches(table, source, states, at, direction)
        at += direction * _STRETCHES * _STRETCH
        count -= _STRETCHES * _STRETCH
        state = states[at - direction]
    for _ in range(count):
        state = table[source[at] + state]
        states[at] = state
        at += direction
    return state


@routine
def _classify(splitter: Splitter, work: Work, base: int, stop: int) -> int:
    """Write the symbols from `base` up to the first end of a character at or after `stop`, and return that end."""
    text = work.text.data
    size = work.text.size
    classes = splitter.classes
    symbols = reserve(work, "symbols", stop - base + PADDING)
    at = base
    while at < stop:
        # ASCII bytes are their own symbols, so a block is copied and then its other characters are corrected.
        block = at
        widen(symbols, block - base, text, block)
        beyond_ascii = mask_at_least(text, block, 0x80)
        at = min(block + MASK_WIDTH, stop)
        while beyond_ascii:
            lead = block + lowest_bit(beyond_ascii)
            if lead >= stop:
                break
            code, length = utf8.decode(text, lead, size)
            symbols[lead - base] = FIRST_CLASS + classes[code if length > 1 else STRAY]
            beyond_ascii &= beyond_ascii - 1
            for offset in range(1, length):
                symbols[lead - base + offset] = CONTINUATION
                beyond_ascii &= beyond_ascii - 1
            at = max(at, lead + length)
    return at


@inline
def _mark_piece_edges(splitter: Splitter, work: Work, base: int, end: int, piece: int) -> None:
    """Make both DFAs start afresh wherever a piece starts or ends. `piece` is the first that may reach `base`."""
    pieces = work.pieces
    symbols = work.symbols
    while piece < pieces.count and pieces.starts[piece] < end:
        for edge in (pieces.starts[piece], pieces.ends[piece]):
            if base <= edge < end:
                symbols[edge - base] = splitter.opening_symbols[symbols[edge - base]]
        piece += 1


@routine
def _certain_state(splitter: Splitter, symbols: Ints, first: int, last: int) -> int:
    """The backward state at `first`, if the symbols up to `last` decide it whatever follows them. Otherwise -1."""
    agreed = -1
    for guess in range(splitter.plain_states):
        state = guess * splitter.row_length
        for at in range(last - 1, first - 1, -1):
            state = splitter.backward[symbols[at] + state]
        if guess and state != agreed:
            return -1
        agreed = state
    return agreed


@routine
def _next_window(splitter: Splitter, work: Work, base: int, piece: int) -> tuple[int, int]:
    """Classify a window after which the backward state is certain. Returns its length and that state."""
    length = _WINDOW
    while True:
        end = _classify(splitter, work, base, min(base + length + _LOOKAHEAD, work.text.size))
        _mark_piece_edges(splitter, work, base, end, piece)
        if end == work.text.size:
            return end - base, 0
        while work.symbols[length] == CONTINUATION:
            length += 1
        for last in (length + 2, length + 6, end - base):
            state = _certain_state(splitter, work.symbols, length, last)
            if state >= 0:
                return length, state
        length *= 2


@inline
def _list_cuts(splitter: Splitter, work: Work, base: int, length: int) -> int:
    """Add the window's cuts to `work.cuts`, after the one that is there. Returns how many that makes."""
    first_cutting_state = len(splitter.kept) // 2
    return 1 + list_at_least(after(work.forward_states, 1), length, first_cutting_state, after(work.cuts, 1), base)


@inline
def _state_at(work: Work, base: int, cut: int) -> int:
    """The forward state at a cut. That of a cut in an earlier window is stored first."""
    return work.forward_states[max(cut - base + 1, 0)]


@inline
def _add_all_chunks(work: Work, cut: int, stop: int) -> int:
    """Add the chunks that start from this cut up to the position `stop`. Returns the next cut."""
    found = work.found
    count = found.count
    while True:
        starts = load_lanes(work.cuts, cut)
        store_lanes(found.starts, count, starts)
        store_lanes(found.ends, count, load_lanes(work.cuts, cut + 1))
        store_lanes(found.tokens, count, TEXT)
        before_stop = lowest_bit(~lane_bits(starts < stop))
        if before_stop < LANES:
            found.count = count + before_stop
            return cut + before_stop
        count += LANES
        cut += LANES


@inline
def _add_kept_chunks(splitter: Splitter, work: Work, base: int, cut: int, stop: int) -> int:
    """The same for a split that drops some chunks."""
    found = work.found
    cuts = work.cuts
    count = found.count
    while cuts[cut] < stop:
        found.starts[count] = cuts[cut]
        found.ends[count] = cuts[cut + 1]
        found.tokens[count] = TEXT
        count += splitter.kept[_state_at(work, base, cuts[cut])]
        cut += 1
    found.count = count
    return cut


@routine
def _add_chunks(splitter: Splitter, work: Work, base: int, last_cut: int, piece: int) -> int:
    """Add the chunks and added tokens that end by the last cut. Returns the first piece that is not finished."""
    pieces = work.pieces
    found = work.found
    cuts = work.cuts
    window_end = cuts[last_cut]
    next_window_piece = piece
    while next_window_piece < pieces.count and pieces.ends[next_window_piece] <= window_end:
        next_window_piece += 1
    make_room(found, last_cut + next_window_piece - piece + 1 + LANES)

    cut = 0
    for index in range(piece, min(next_window_piece + 1, pieces.count)):
        end = pieces.ends[index]
        while cut < last_cut and cuts[cut] < pieces.starts[index]:
            cut += 1
        if pieces.tokens[index] != TEXT:
            if end <= window_end:
                found.starts[found.count] = pieces.starts[index]
                found.ends[found.count] = end
                found.tokens[found.count] = pieces.tokens[index]
                found.count += 1
        elif splitter.drops:
            cut = _add_kept_chunks(splitter, work, base, cut, min(end, window_end))
        else:
            cut = _add_all_chunks(work, cut, min(end, window_end))
    return next_window_piece


@routine
def _label_branches(splitter: Splitter, work: Work, base: int, last_cut: int) -> None:
    labels = reserve(work, "branch_labels", work.branch_label_count + last_cut)
    for cut in range(last_cut):
        label = labels[work.branch_label_count + cut]
        label.start = work.cuts[cut]
        label.branch = splitter.branches[_state_at(work, base, work.cuts[cut])]
    work.branch_label_count += last_cut


@struct_kernel
def find_chunks(splitter: Splitter, work: Work) -> None:
    """Cut `work.pieces` into `work.found`, or hand each window's chunks to `work.merge_window`."""
    pieces = work.pieces
    base = 0  # Where the window starts.
    state = 0  # The forward state before it.
    unfinished_piece = 0
    piece_at_base = 0
    # A window's last chunk goes on into the next. This is where that chunk starts, and the forward state there.
    open_cut = -1
    open_state = 0
    while unfinished_piece < pieces.count:
        while piece_at_base < pieces.count and pieces.ends[piece_at_base] < base:
            piece_at_base += 1
        length, state_after = _next_window(splitter, work, base, piece_at_base)
        backward = reserve(work, "backward_states", length + 1)
        forward = reserve(work, "forward_states", length + PADDING)
        cuts = reserve(work, "cuts", length + PADDING)
        cuts[0] = open_cut
        forward[0] = open_state
        _run(splitter.backward, work.symbols, backward, length - 1, length, -1, state_after)
        state = _run(splitter.forward, backward, after(forward, 1), 0, length, 1, state)

        last_cut = _list_cuts(splitter, work, base, length) - 1
        if base + length == work.text.size:
            last_cut += 1
            cuts[last_cut] = work.text.size
        open_cut = cuts[last_cut]
        open_state = _state_at(work, base, open_cut)
        unfinished_piece = _add_chunks(splitter, work, base, last_cut, unfinished_piece)
        if work.tracing:
            _label_branches(splitter, work, base, last_cut)
        if work.merge_window:
            call(work.merge_window, work.merger, work, work.found)
            work.found.count = 0
        base += length
        spend(work, length)


@struct_kernel
def find_in_python(finder: Struct, work: Work) -> None:
    """For a pattern that has no automaton."""
    run_python(finder, work)
