"""Work out BPE's tables from a vocabulary."""

from mergescope.kernels.models.bpe_symbols import BY_BYTE
from mergescope.kernels.runtime.jit import kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, span_of
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.tables.index import Index, Texts, look_up
from mergescope.kernels.tables.pairs import PairTable, find_pair
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.text import utf8


class MergeRule(Row):
    left: int
    right: int
    result: int


class RuleList(Struct):
    rules: Rows[MergeRule]
    count: int


@kernel
def mark_characters(pieces: Texts, occurs: Bytes, symbols: Ints) -> None:
    """By code point: set `occurs` if some piece holds it, and put the piece that is just it, plus one, in `symbols`."""
    for position in range(len(pieces.starts)):
        start = pieces.starts[position]
        end = pieces.ends[position]
        at = start
        while at < end:
            code, size = utf8.decode(pieces.data, at, end)
            if not utf8.is_stray(code, size):
                span_of(occurs)[code] = 1
                if size == end - start:
                    span_of(symbols)[code] = position + 1
            at += size


@kernel
def list_splits(symbols: Index, tokens: Longs, unit: int, found: RuleList) -> None:
    """Add a rule for each way to cut each of these tokens into two symbols: for `low`, perhaps l·ow and lo·w."""
    data = symbols.texts.data
    for index in range(len(tokens)):
        token = span_of(tokens)[index]
        start = symbols.texts.starts[token]
        end = symbols.texts.ends[token]
        for middle in range(start + 1, end):
            if unit != BY_BYTE and utf8.is_continuation(data[middle]):
                continue
            left = look_up(symbols, data, start, middle)
            right = look_up(symbols, data, middle, end) if left >= 0 else -1
            if right >= 0:
                rule = reserve(found, "rules", found.count + 1)[found.count]
                rule.left = left
                rule.right = right
                rule.result = token
                found.count += 1


@kernel
def list_byte_rules(pairs: PairTable, byte_symbols: Ints, rules: Ints) -> None:
    """Fill `BpeModel.byte_rules`."""
    for two_bytes in range(1 << 16):
        first = span_of(byte_symbols)[two_bytes & 0xFF]
        second = span_of(byte_symbols)[two_bytes >> 8]
        span_of(rules)[two_bytes] = find_pair(pairs.entries, first, second) if min(first, second) >= 0 else NEVER
