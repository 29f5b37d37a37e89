"""The one BPE kernel. By rank, by score and by id pair all come down to a table from a pair to a rule."""

from mergescope.kernels.models.output import (
    BYTE_FALLBACK,
    ERROR,
    MODEL,
    UNKNOWN,
    FallbackRule,
    emit,
    fall_back,
    has_all_bytes,
)
from mergescope.kernels.runtime.intrinsics import choose, copy_bytes, load_word, move_bytes, rarely
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, after
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import Pieces, Work, note
from mergescope.kernels.tables.index import Index, look_up
from mergescope.kernels.tables.pairs import NO_SYMBOL, PairTable, expect_pair, find_pair
from mergescope.kernels.tables.queue import NEVER, best, open_queue, put, refresh, settle
from mergescope.kernels.text import utf8

BY_BYTE, BY_CHARACTER, BY_LEAD, BY_CONTINUATION = range(4)
# Rows of `work.workings`: (SYMBOL, start, end, symbol), (OFFER, left, right, rule) and (MERGE, left, right, 0).
SYMBOL, OFFER, MERGE = range(3)
# A node of the linked list of symbols.
_SYMBOL, _PREVIOUS, _NEXT, _RULE, _START, _END, _CAUSE, _NODE = 0, 1, 2, 3, 4, 5, 6, 8


class BpeModel(Struct):
    pairs: PairTable
    results: Ints  # By rule.
    priorities: (
        Ints  # By rule, and NEVER at the end. Empty if no two rules tie, since a rule's number is then its priority.
    )
    token_count: int
    unit: int
    byte_symbols: Ints
    byte_rules: Ints  # [second, first], if the first symbols are plain bytes. Far smaller than `pairs`.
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
    before, behind = 0 if first else len(model.prefix), len(model.suffix) if last else 0
    spelling = reserve(work, "spelling", before + end - start + behind)
    copy_bytes(spelling, 0, model.prefix, 0, before)
    copy_bytes(spelling, before, work.text.data, start, end - start)
    copy_bytes(spelling, before + end - start, model.suffix, 0, behind)
    return before + end - start + behind


@routine
def _first_symbols_with_care(model: BpeModel, work: Work, count: int, start: int, end: int) -> int:
    """With affixes, broken characters and early fallback. As in `tokenizers`, an unknown waits for the next token."""
    rule, at, unknown_start, unknown_end = model.fallback, start, 0, 0
    while at < end:
        code, length = unit_at(model.unit, work.text.data, at, end)
        stop, size = at + length, _spell(model, work, at, at + length, at == start, at + length == end)
        plain = code >= 0 and size == length
        symbol = model.character_symbols[code] - 1 if plain else look_up(model.symbols, work.spelling, 0, size)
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
def _first_symbols(model: BpeModel, work: Work, count: int, start: int, end: int) -> int:
    """Add a chunk's nodes after the first `count`, and return the new count."""
    if len(model.prefix) or len(model.suffix):
        return _first_symbols_with_care(model, work, count, start, end)
    text, nodes, unit = work.text.data, reserve(work, "nodes", _NODE * (count + end - start + 1)), model.unit
    at, node = start, _NODE * count
    while at < end:
        code, size = unit_at(unit, text, at, end)
        symbol = model.character_symbols[code] - 1 if code >= 0 else model.byte_symbols[text[at]]
        if (code < 0 and unit != BY_BYTE) or (model.falls_back_first and not 0 <= symbol < model.token_count):
            return _first_symbols_with_care(model, work, count, start, end)
        nodes[node + _SYMBOL], nodes[node + _CAUSE] = NO_SYMBOL if symbol < 0 else symbol, MODEL
        nodes[node + _START], nodes[node + _END] = at, at + size
        at, node = at + size, node + _NODE
    return node // _NODE


@inline
def _rule_between(model: BpeModel, nodes: Ints, left: int, right: int) -> int:
    return find_pair(model.pairs.entries, nodes[_NODE * left + _SYMBOL], nodes[_NODE * right + _SYMBOL])


@inline
def _offer(model: BpeModel, work: Work, nodes: Ints, left: int, right: int, rule: int) -> int:
    """Note the rule that joins two neighbours, and return its priority."""
    nodes[_NODE * left + _RULE] = rule
    if rarely(work.explaining) and rule != NEVER:
        note(work.workings, OFFER, left, right, rule)
    return model.priorities[min(rule, len(model.priorities) - 1)] if len(model.priorities) else rule


@inline
def _open(model: BpeModel, work: Work, nodes: Ints, tree: Ints, leaves: int, count: int) -> None:
    """Link a chunk's nodes. One more, which pairs with nothing, stands beyond both ends so neither needs a branch."""
    nodes[_NODE * count + _SYMBOL] = NO_SYMBOL
    for left in range(count):
        node = _NODE * left
        if rarely(work.explaining):
            note(work.workings, SYMBOL, nodes[node + _START], nodes[node + _END], nodes[node + _SYMBOL])
        nodes[node + _PREVIOUS], nodes[node + _NEXT] = choose(left, left - 1, count), left + 1
        if len(model.byte_rules) and nodes[node + _END] == nodes[node + _NODE + _START] and left + 1 < count:
            rule = model.byte_rules[load_word(work.text.data, nodes[node + _START]) & 0xFFFF]
        else:
            rule = _rule_between(model, nodes, left, left + 1) if left + 1 < count else NEVER
        put(tree, leaves, left, _offer(model, work, nodes, left, left + 1, rule))
    if rarely(leaves):
        settle(tree, leaves, count + 1)


@inline
def _merge_best(model: BpeModel, work: Work, nodes: Ints, tree: Ints, leaves: int) -> int:
    """Returns the new symbol's node, or -1 if no pair is left."""
    left, priority = best(tree, leaves)
    if priority == NEVER:
        return -1
    node = _NODE * left
    right, symbol = nodes[node + _NEXT], model.results[nodes[node + _RULE]]
    following = nodes[_NODE * right + _NEXT]
    if rarely(work.explaining):
        note(work.workings, MERGE, left, right, 0)
    nodes[node + _SYMBOL], nodes[node + _NEXT], nodes[_NODE * following + _PREVIOUS] = symbol, following, left
    expect_pair(model.pairs.entries, nodes[_NODE * nodes[node + _PREVIOUS] + _SYMBOL], symbol)
    expect_pair(model.pairs.entries, symbol, nodes[_NODE * following + _SYMBOL])
    put(tree, leaves, right, NEVER)
    if rarely(leaves) and right >> 5 != left >> 5:
        refresh(tree, leaves, right)
    return left


@inline
def _offer_neighbours(model: BpeModel, work: Work, nodes: Ints, tree: Ints, leaves: int, merged: int) -> None:
    before, following = nodes[_NODE * merged + _PREVIOUS], nodes[_NODE * merged + _NEXT]
    first_rule, second_rule = (
        _rule_between(model, nodes, before, merged),
        _rule_between(model, nodes, merged, following),
    )
    put(tree, leaves, before, _offer(model, work, nodes, before, merged, first_rule))
    put(tree, leaves, merged, _offer(model, work, nodes, merged, following, second_rule))
    if rarely(leaves):
        refresh(tree, leaves, merged)
        if before >> 5 != merged >> 5:
            refresh(tree, leaves, before)


@inline
def _emit_symbols(model: BpeModel, work: Work, nodes: Ints, count: int) -> None:
    node, unknown = 0, False
    while node < _NODE * count:
        symbol, following = nodes[node + _SYMBOL], _NODE * nodes[node + _NEXT]
        first, last = nodes[node + _START], nodes[following - _NODE + _END]
        if symbol < model.token_count:
            emit(work, symbol, first, last, choose(following - node > _NODE, MODEL, nodes[node + _CAUSE]))
        unknown = symbol >= model.token_count and fall_back(model.fallback, work, first, last, unknown)
        node = following


@struct_kernel
def merge_pairs(model: BpeModel, work: Work, chunks: Pieces) -> None:
    """With rules (l, o) and then (lo, w), `low` goes l·o·w, lo·w, low.

    Each merge waits on memory for the one before it, so the chunks take turns: all merge once, then all look up.
    """
    turns, first_node, base = reserve(work, "turns", 4 * chunks.count), 0, 0
    for chunk in range(chunks.count):
        count = _first_symbols(model, work, first_node, chunks.starts[chunk], chunks.ends[chunk]) - first_node
        leaves, size = open_queue(work, base, count + 1)
        nodes = reserve(work, "nodes", _NODE * (first_node + count + 1))
        fetched = 0 if len(model.byte_rules) else min(count, 32)
        for node in range(_NODE * (first_node + 1), _NODE * (first_node + fetched), _NODE):
            expect_pair(model.pairs.entries, nodes[node - _NODE + _SYMBOL], nodes[node + _SYMBOL])
        turns[4 * chunk], turns[4 * chunk + 1], turns[4 * chunk + 2] = _NODE * first_node, base, leaves
        chunks.tokens[chunk], first_node, base = count, first_node + count + 1, base + size

    nodes, trees, waiting = work.nodes, work.tree, 4 * chunks.count
    for turn in range(0, waiting, 4):
        own_nodes, tree = after(nodes, turns[turn]), after(trees, turns[turn + 1])
        _open(model, work, own_nodes, tree, turns[turn + 2], chunks.tokens[turn // 4])
    while waiting:
        turn_count, waiting = waiting, 0
        for turn in range(0, turn_count, 4):
            merged = _merge_best(model, work, after(nodes, turns[turn]), after(trees, turns[turn + 1]), turns[turn + 2])
            move_bytes(turns, waiting, turn, 16)
            turns[waiting + 3], waiting = merged, waiting + 4 * (merged >= 0)
        for turn in range(0, waiting, 4):
            own_nodes, tree = after(nodes, turns[turn]), after(trees, turns[turn + 1])
            _offer_neighbours(model, work, own_nodes, tree, turns[turn + 2], turns[turn + 3])

    for chunk in range(chunks.count):
        count = chunks.tokens[chunk]
        _emit_symbols(model, work, nodes, count)
        chunks.tokens[chunk], nodes = work.id_count, after(nodes, _NODE * (count + 1))
