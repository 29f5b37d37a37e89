"""The one BPE kernel. By rank, by score and by id pair all come down to a table from a pair to a rule."""

from mergescope.kernels import utf8
from mergescope.kernels.index import Index, look_up
from mergescope.kernels.intrinsics import choose, copy_bytes
from mergescope.kernels.jit import inline, routine, struct_kernel
from mergescope.kernels.output import (
    BYTE_FALLBACK,
    ERROR,
    MODEL,
    UNKNOWN,
    FallbackRule,
    emit,
    fall_back,
    has_all_bytes,
)
from mergescope.kernels.pairs import NO_SYMBOL, PairTable, find_pair
from mergescope.kernels.queue import NEVER, best, open_queue, put, refresh, settle
from mergescope.kernels.spans import Bytes, Ints
from mergescope.kernels.structs import Struct, reserve
from mergescope.kernels.work import Work, note

BY_BYTE, BY_CHARACTER, BY_LEAD, BY_CONTINUATION = range(4)
# Rows of `work.workings`: (SYMBOL, start, end, symbol), (OFFER, left, right, rule) and (MERGE, left, right, 0).
SYMBOL, OFFER, MERGE = range(3)
# A node of the linked list of symbols.
_SYMBOL, _PREVIOUS, _NEXT, _RESULT, _START, _END, _CAUSE, _NODE = 0, 1, 2, 3, 4, 5, 6, 8


class BpeModel(Struct):
    pairs: PairTable
    results: Ints  # By rule, with one spare at the end.
    priorities: Ints  # The same. Empty if no two rules tie, since a rule's number is then its priority.
    token_count: int
    unit: int
    byte_symbols: Ints
    character_symbols: Ints  # By code point, plus one.
    symbols: Index
    prefix: Bytes
    suffix: Bytes
    fallback: FallbackRule
    falls_back_first: bool


@inline
def unit_at(unit: int, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The first symbol's code point, or -1 if it is not a whole character, and its size."""
    if unit == BY_BYTE:
        return -1, 1
    code, size = utf8.decode(text, at, end)
    # The dummy space is a symbol before the text is read, so nothing continues it.
    if unit == BY_CONTINUATION and (at or code != 0x20):
        length = 1
        while length < 4 and at + length < end and text[at + length] & 0xC0 == 0x80:
            length += 1
        if length != size:
            return -1, length
    if not utf8.is_stray(code, size):
        return code, size
    claimed = 1 if unit != BY_LEAD or text[at] < 0xC0 else 2 if text[at] < 0xE0 else 3 if text[at] < 0xF0 else 4
    return -1, min(claimed, end - at)


@routine
def _add_node(work: Work, count: int, symbol: int, start: int, end: int, cause: int) -> int:
    nodes, node = reserve(work, "nodes", _NODE * (count + 2)), _NODE * count
    nodes[node + _SYMBOL], nodes[node + _START], nodes[node + _END], nodes[node + _CAUSE] = symbol, start, end, cause
    return count + 1


@routine
def _spell(model: BpeModel, work: Work, start: int, end: int, first: bool, last: bool) -> int:
    """Write a unit with its prefix and suffix to `work.spelling`, and return the size."""
    before, after = 0 if first else len(model.prefix), len(model.suffix) if last else 0
    spelling = reserve(work, "spelling", before + end - start + after)
    copy_bytes(spelling, 0, model.prefix, 0, before)
    copy_bytes(spelling, before, work.text.data, start, end - start)
    copy_bytes(spelling, before + end - start, model.suffix, 0, after)
    return before + end - start + after


@routine
def _first_symbols_with_care(model: BpeModel, work: Work, start: int, end: int) -> int:
    """With affixes, broken characters and early fallback. As in `tokenizers`, an unknown waits for the next token."""
    rule, at, count, unknown_start, unknown_end = model.fallback, start, 0, 0, 0
    while at < end:
        stop = at + unit_at(model.unit, work.text.data, at, end)[1]
        size = _spell(model, work, at, stop, at == start, stop == end)
        symbol = look_up(model.symbols, work.spelling, 0, size)
        missing = model.falls_back_first and not 0 <= symbol < model.token_count
        spelled_out = missing and has_all_bytes(rule, work.spelling, 0, size)
        if unknown_end and not spelled_out and not (missing and rule.fuses):
            count, unknown_end = _add_node(work, count, rule.unknown, unknown_start, unknown_end, UNKNOWN), 0
        if not missing:
            count = _add_node(work, count, NO_SYMBOL if symbol < 0 else symbol, at, stop, MODEL)
        elif spelled_out:
            for offset in range(size):
                first = min(at + offset, stop - 1)
                count = _add_node(work, count, rule.byte_ids[work.spelling[offset]], first, first + 1, BYTE_FALLBACK)
        elif rule.unknown >= 0:
            unknown_start, unknown_end = unknown_start if unknown_end else at, stop
        elif rule.otherwise == ERROR:
            fall_back(rule, work, at, stop, False)
        at = stop
    return _add_node(work, count, rule.unknown, unknown_start, unknown_end, UNKNOWN) if unknown_end else count


@inline
def _first_symbols(model: BpeModel, work: Work, start: int, end: int) -> int:
    if len(model.prefix) or len(model.suffix):
        return _first_symbols_with_care(model, work, start, end)
    text, nodes, unit = work.text.data, reserve(work, "nodes", _NODE * (end - start + 1)), model.unit
    at, node = start, 0
    while at < end:
        code, size = unit_at(unit, text, at, end)
        symbol = (
            model.byte_symbols[text[at]] if unit == BY_BYTE else model.character_symbols[code] - 1 if code >= 0 else -1
        )
        if not 0 <= symbol < model.token_count and (model.falls_back_first or (code < 0 and unit != BY_BYTE)):
            return _first_symbols_with_care(model, work, start, end)
        nodes[node + _SYMBOL], nodes[node + _CAUSE] = NO_SYMBOL if symbol < 0 else symbol, MODEL
        nodes[node + _START], nodes[node + _END] = at, at + size
        at, node = at + size, node + _NODE
    return node // _NODE


@inline
def _offer(model: BpeModel, work: Work, nodes: Ints, left: int, right: int) -> int:
    """Note what two neighbours would become, and return their priority."""
    rule = find_pair(model.pairs.entries, nodes[_NODE * left + _SYMBOL], nodes[_NODE * right + _SYMBOL])
    row = min(rule, len(model.results) - 1)
    nodes[_NODE * left + _RESULT] = model.results[row]
    if work.explaining and rule != NEVER:
        note(work.workings, OFFER, left, right, rule)
    return model.priorities[row] if len(model.priorities) else rule


@struct_kernel
def merge_pairs(model: BpeModel, work: Work, start: int, end: int) -> None:
    """With rules (l, o) and then (lo, w), `low` goes l·o·w, lo·w, low."""
    count = _first_symbols(model, work, start, end)
    if not count:
        return
    # A last node that pairs with nothing stands beyond both ends, so neither end needs a branch.
    nodes = work.nodes
    nodes[_NODE * count + _SYMBOL] = NO_SYMBOL
    tree, leaves = open_queue(work, count + 1)
    for left in range(count):
        node = _NODE * left
        if work.explaining:
            note(work.workings, SYMBOL, nodes[node + _START], nodes[node + _END], nodes[node + _SYMBOL])
        nodes[node + _PREVIOUS], nodes[node + _NEXT] = choose(left, left - 1, count), left + 1
        put(tree, leaves, left, _offer(model, work, nodes, left, left + 1))
    put(tree, leaves, count, NEVER)
    if leaves:
        settle(tree, leaves, count + 1)

    while True:
        left, priority = best(tree, leaves)
        if priority == NEVER:
            break
        node = _NODE * left
        before, right = nodes[node + _PREVIOUS], nodes[node + _NEXT]
        following = nodes[_NODE * right + _NEXT]
        if work.explaining:
            note(work.workings, MERGE, left, right, 0)
        nodes[node + _SYMBOL], nodes[node + _END] = nodes[node + _RESULT], nodes[_NODE * right + _END]
        nodes[node + _NEXT], nodes[node + _CAUSE], nodes[_NODE * following + _PREVIOUS] = following, MODEL, left
        put(tree, leaves, right, NEVER)
        put(tree, leaves, before, _offer(model, work, nodes, before, left))
        put(tree, leaves, left, _offer(model, work, nodes, left, following))
        if leaves:
            refresh(tree, leaves, left)
            for other in (before, right):
                if other >> 5 != left >> 5:
                    refresh(tree, leaves, other)

    node, unknown = 0, False
    while node < _NODE * count:
        symbol, first, last = nodes[node + _SYMBOL], nodes[node + _START], nodes[node + _END]
        if symbol < model.token_count:
            emit(work, symbol, first, last, nodes[node + _CAUSE])
        unknown = symbol >= model.token_count and fall_back(model.fallback, work, first, last, unknown)
        node = _NODE * nodes[node + _NEXT]
