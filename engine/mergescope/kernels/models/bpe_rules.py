"""Work out BPE's tables from a vocabulary."""

from mergescope.kernels.models.bpe import BY_BYTE
from mergescope.kernels.runtime.jit import kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Longs, span_of
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.tables.index import Index, Texts, look_up
from mergescope.kernels.tables.pairs import PairTable, find_pair
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.text import utf8


class Rules(Struct):
    rows: Ints
    count: int


@kernel
def mark_characters(pieces: Texts, inside: Bytes, symbols: Ints) -> None:
    """By code point: set `inside` if some piece holds it, and put the piece that is just it, plus one, in `symbols`."""
    for position in range(len(pieces.starts)):
        at, end = pieces.starts[position], pieces.ends[position]
        while at < end:
            code, size = utf8.decode(pieces.data, at, end)
            if not utf8.is_stray(code, size):
                span_of(inside)[code] = 1
                if size == end - pieces.starts[position]:
                    span_of(symbols)[code] = position + 1
            at += size


@kernel
def list_splits(symbols: Index, order: Longs, unit: int, rules: Rules) -> None:
    """A rule for each way to cut each of these tokens into two symbols."""
    data = symbols.texts.data
    for turn in range(len(order)):
        token = span_of(order)[turn]
        start, end = symbols.texts.starts[token], symbols.texts.ends[token]
        for middle in range(start + 1, end):
            if unit != BY_BYTE and data[middle] & 0xC0 == 0x80:
                continue
            left = look_up(symbols, data, start, middle)
            right = look_up(symbols, data, middle, end) if left >= 0 else -1
            if right >= 0:
                rows, row = reserve(rules, "rows", 3 * rules.count + 3), 3 * rules.count
                rows[row], rows[row + 1], rows[row + 2] = left, right, token
                rules.count += 1


@kernel
def list_byte_rules(pairs: PairTable, byte_symbols: Ints, rules: Ints) -> None:
    for both in range(1 << 16):
        first, second = span_of(byte_symbols)[both & 0xFF], span_of(byte_symbols)[both >> 8]
        span_of(rules)[both] = find_pair(pairs.entries, first, second) if first | second >= 0 else NEVER
