"""BPE's tables, and the symbols that a chunk starts as: one for each byte, or for each character."""

from mergescope.kernels.models.output import (
    BYTE_FALLBACK,
    ERROR,
    MODEL,
    UNKNOWN,
    FallbackRule,
    fall_back,
    has_all_bytes,
)
from mergescope.kernels.runtime.intrinsics import copy_bytes
from mergescope.kernels.runtime.jit import inline, routine
from mergescope.kernels.runtime.records import BpeNode
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import Work
from mergescope.kernels.tables.index import Index, look_up
from mergescope.kernels.tables.pairs import NO_SYMBOL, PairTable
from mergescope.kernels.text import utf8

# What a unit is. The last three are all characters, and differ only on invalid UTF-8: see `spec.Bpe.broken_utf8`.
BY_BYTE, BY_CHARACTER, BY_LEAD, BY_CONTINUATION = range(4)

_BROKEN = -2  # For a unit that should be a character, and is not valid UTF-8.


class BpeModel(Struct):
    """A symbol below `token_count` is a token's id. The others are parts and results of merges that are not tokens."""

    pairs: PairTable
    results: Ints  # By rule: the symbol that it makes, with NO_SYMBOL at the end.
    # By rule, with NEVER at the end. Empty if no two rules tie, since a rule's number is then its priority.
    priorities: Ints
    token_count: int
    unit: int
    byte_symbols: Ints  # By byte, or -1.
    byte_rules: Ints  # [second byte, first byte], if all first symbols are plain bytes. Far smaller than `pairs`.
    has_short_path: bool  # It has no affixes, and every rule makes a token.
    character_symbols: Ints  # By code point: its symbol plus one, or 0.
    symbols: Index  # By their bytes.
    prefix: Bytes  # For every unit of a chunk but the first.
    suffix: Bytes  # For the last unit of a chunk.
    fallback: FallbackRule
    falls_back_first: bool  # Before merging, and not after it.


@inline
def _unit_at(unit: int, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """A unit's code point, or -1 if it is not a whole character; and its size."""
    if unit == BY_BYTE:
        return -1, 1
    code, size = utf8.decode(text, at, end)
    # The dummy space is a symbol before the text is read, so nothing continues it.
    if unit == BY_CONTINUATION and (at or code != 0x20):
        length = 1
        while length < 4 and at + length < end and utf8.is_continuation(text[at + length]):
            length += 1
        if length != size:
            return -1, length
    if not utf8.is_stray(code, size):
        return code, size
    if unit == BY_LEAD:
        promised_size = 1 + (text[at] >= 0xC0) + (text[at] >= 0xE0) + (text[at] >= 0xF0)
        return -1, min(promised_size, end - at)
    return -1, 1


@inline
def plain_symbol_at(model: BpeModel, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The symbol of a unit with no affixes, and the unit's size. In place of a symbol it may give -1 or _BROKEN."""
    code, size = _unit_at(model.unit, text, at, end)
    if code >= 0:
        return model.character_symbols[code] - 1, size
    return (model.byte_symbols[text[at]] if model.unit == BY_BYTE else _BROKEN), size


@inline
def priority_of(model: BpeModel, rule: int) -> int:
    """The priority of a rule, which may be NEVER."""
    if len(model.priorities):
        return model.priorities[min(rule, len(model.priorities) - 1)]
    return rule


@inline
def _fill_node(node: BpeNode, symbol: int, start: int, end: int, cause: int) -> None:
    node.symbol = NO_SYMBOL if symbol < 0 else symbol
    node.start = start
    node.end = end
    node.cause = cause


@routine
def _add_node(work: Work, count: int, symbol: int, start: int, end: int, cause: int) -> int:
    _fill_node(reserve(work, "bpe_nodes", count + 1)[count], symbol, start, end, cause)
    return count + 1


@routine
def _spell(model: BpeModel, work: Work, start: int, end: int, is_first: bool, is_last: bool) -> int:
    """Write a unit with its prefix and suffix to `work.spelling`, and return the size."""
    prefix_size = 0 if is_first else len(model.prefix)
    suffix_size = len(model.suffix) if is_last else 0
    size = prefix_size + end - start + suffix_size
    spelling = reserve(work, "spelling", size)
    copy_bytes(spelling, 0, model.prefix, 0, prefix_size)
    copy_bytes(spelling, prefix_size, work.text.data, start, end - start)
    copy_bytes(spelling, size - suffix_size, model.suffix, 0, suffix_size)
    return size


@routine
def _add_unusual_symbols(model: BpeModel, work: Work, count: int, start: int, end: int) -> int:
    """`add_first_symbols` with affixes, broken characters, and fallback before merging.

    As in `tokenizers`, an unknown token waits for the next real one, so byte tokens may overtake it.
    """
    rule = model.fallback
    unknown_start = 0
    unknown_end = 0  # 0 if no unknown token is waiting.
    at = start
    while at < end:
        code, length = _unit_at(model.unit, work.text.data, at, end)
        stop = at + length
        size = _spell(model, work, at, stop, at == start, stop == end)
        if code >= 0 and size == length:
            symbol = model.character_symbols[code] - 1
        else:
            symbol = look_up(model.symbols, work.spelling, 0, size)
        falls_back = model.falls_back_first and not 0 <= symbol < model.token_count
        becomes_bytes = falls_back and has_all_bytes(rule, work.spelling, 0, size)
        if unknown_end and not becomes_bytes and not (falls_back and rule.fuses):
            count = _add_node(work, count, rule.unknown, unknown_start, unknown_end, UNKNOWN)
            unknown_end = 0
        if not falls_back:
            count = _add_node(work, count, symbol, at, stop, MODEL)
        elif becomes_bytes:
            for offset in range(size):
                place = min(at + offset, stop - 1)  # An affix has no place of its own in the text.
                count = _add_node(work, count, rule.byte_ids[work.spelling[offset]], place, place + 1, BYTE_FALLBACK)
        elif rule.unknown >= 0:
            if not unknown_end:
                unknown_start = at
            unknown_end = stop
        elif rule.otherwise == ERROR:
            fall_back(rule, work, at, stop, False)
        at = stop
    if unknown_end:
        count = _add_node(work, count, rule.unknown, unknown_start, unknown_end, UNKNOWN)
    return count


@inline
def add_first_symbols(model: BpeModel, work: Work, count: int, start: int, end: int) -> int:
    """Add a chunk's nodes to `work.bpe_nodes`, after the first `count`, and return the new count."""
    if len(model.prefix) or len(model.suffix):
        return _add_unusual_symbols(model, work, count, start, end)
    text = work.text.data
    nodes = reserve(work, "bpe_nodes", count + end - start + 1)  # With the node that will mark the end.
    new_count = count
    at = start
    while at < end:
        symbol, size = plain_symbol_at(model, text, at, end)
        if symbol == _BROKEN or (model.falls_back_first and not 0 <= symbol < model.token_count):
            return _add_unusual_symbols(model, work, count, start, end)
        _fill_node(nodes[new_count], symbol, at, at + size, MODEL)
        new_count += 1
        at += size
    return new_count
