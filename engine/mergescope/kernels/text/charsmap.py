"""SentencePiece's character map: a double-array trie whose values point into a pool of NUL-ended replacements."""

from mergescope.kernels.runtime.intrinsics import choose, load_word, store_word
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PADDING, Work, edited, next_match, watched_until
from mergescope.kernels.tables.trie import Trie, child, longest_match
from mergescope.kernels.text import utf8
from mergescope.kernels.text.steps import Overgrown

_SHORT_GRAPHEME = 6
_BLOCK = 4096
_PASSES, _STOPS = 1, 2


class CompiledMap(Struct):
    units: Ints
    pool: Bytes  # Ends with U+FFFD and a NUL.
    protected: Trie
    protects_partly: bool
    by_grapheme: bool
    squeeze: bool
    passes: Bytes  # By code point, filled in as characters are met.
    ascii: Ints  # The one byte that an ASCII byte becomes when ASCII follows it, or -1.


@inline
def _base(units: Ints, node: int) -> int:
    unit = units[node] & 0xFFFFFFFF
    return node ^ (unit >> 10) << (8 if unit & 0x200 else 0)


@inline
def _step(units: Ints, base: int, byte: int) -> int:
    """The child node, or -1. The file is not trusted to stay within its own arrays."""
    node = base ^ byte
    return node if byte and node < len(units) and units[node] & 0x800000FF == byte else -1


@inline
def _value(rule: CompiledMap, node: int) -> int:
    base = _base(rule.units, node)
    if not rule.units[node] & 0x100 or base >= len(rule.units):
        return -1
    return min(rule.units[base] & 0x7FFFFFFF, len(rule.pool) - 1)


@routine
def _look_up(rule: CompiledMap, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """A position in the pool, or -1, and where the key ends. By grapheme the shortest key wins, else the longest."""
    node, value, key_end = 0, -1, start
    for at in range(start, end):
        node = _step(rule.units, _base(rule.units, node), text[at])
        if node < 0:
            break
        if _value(rule, node) >= 0:
            value, key_end = _value(rule, node), at + 1
            if rule.by_grapheme:
                break
    return value, key_end


@struct_kernel
def fill_ascii(rule: CompiledMap) -> None:
    for byte in range(128):
        node, result = _step(rule.units, _base(rule.units, 0), byte), byte
        if node >= 0:
            value = _value(rule, node)
            if value >= 0:
                result = rule.pool[value] if rule.pool[value] and not rule.pool[value + 1] else -1
            for following in range(128):
                if _step(rule.units, _base(rule.units, node), following) >= 0:
                    result = -1
        rule.ascii[byte] = -1 if child(rule.protected.edges, 0, byte)[0] else result


@routine
def _always_passes(rule: CompiledMap, text: Bytes, start: int, end: int) -> bool:
    """Whether a character is copied whatever follows it."""
    node = 0
    for at in range(start, end):
        node = _step(rule.units, _base(rule.units, node), text[at]) if node >= 0 else -1
    is_surrogate = text[start] == 0xED and text[start + 1] >= 0xA0
    may_start_more = node >= 0 or longest_match(rule.protected.edges, 0, text, start, end)[2] > start or is_surrogate
    return _look_up(rule, text, start, end)[0] < 0 and (bool(rule.by_grapheme) or not may_start_more)


@routine
def _read_one(rule: CompiledMap, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the next unit ends, and its replacement in the pool, or -1 if it is copied."""
    code, length = utf8.decode(text, at, end)
    if length > 1 and not rule.passes[code]:
        rule.passes[code] = _PASSES if _always_passes(rule, text, at, at + length) else _STOPS
    if rule.by_grapheme:
        return at + length, _look_up(rule, text, at, at + length)[0]
    _, whole_end, partial_end = longest_match(rule.protected.edges, 0, text, at, end)
    protected_end = partial_end if rule.protects_partly else whole_end
    if protected_end > at:
        return protected_end, -1
    value, key_end = _look_up(rule, text, at, end)
    if value >= 0:
        return key_end, value
    # SentencePiece, unlike llama.cpp, takes an encoded surrogate for stray bytes.
    if utf8.is_stray(code, length) or (0xD800 <= code <= 0xDFFF and not rule.protects_partly):
        return at + 1, len(rule.pool) - 4
    return at + length, -1


@routine
def _write_one(rule: CompiledMap, work: Work, start: int, end: int, value: int, after_space: bool) -> bool:
    source, first, last = work.text.data, start, end
    if value >= 0:
        source, first, last = rule.pool, value, value
        while source[last]:
            last += 1
    while after_space and first < last and source[first] == 0x20:
        first += 1
    size = work.rewritten.size
    if size > work.most_bytes:
        raise Overgrown
    out = reserve(work.rewritten, "data", size + last - first + PADDING)
    for offset in range(last - first):
        out[size + offset] = source[first + offset]
    work.rewritten.size = size + last - first
    if value >= 0 or first > start:
        edited(work, start, end, size, work.rewritten.size)
    return rule.squeeze and (source[last - 1] == 0x20 if first < last else after_space)


@routine
def _map_stretch(rule: CompiledMap, work: Work, at: int, end: int) -> None:
    text, ascii, squeeze, watched = work.text.data, rule.ascii, rule.squeeze, watched_until(work)
    after_space = bool(squeeze) and not (work.continued and at == 0)
    lookahead = 0 if rule.by_grapheme else 0x80
    while at < end:
        size, stop = work.rewritten.size, min(at + _BLOCK, end - 1)
        out, first_at = reserve(work.rewritten, "data", size + _BLOCK + PADDING), at
        while watched <= at < stop and text[at] | text[at + 1] & lookahead < 0x80 and ascii[text[at]] >= 0:
            byte = ascii[text[at]]
            is_space = bool(squeeze & (byte == 0x20))
            out[size] = byte
            at, size, after_space = at + 1, size + choose(after_space & is_space, 0, 1), is_space
        while at < stop and text[at] >= 0x80:
            code, length = utf8.decode(text, at, end)
            if rule.passes[code] != _PASSES or length == 1:
                break
            store_word(out, size, load_word(text, at))
            at, size, after_space = at + length, size + length, False
        work.rewritten.size = size
        if at > first_at:
            continue
        unit_end, value = _read_one(rule, text, at, end)
        after_space = _write_one(rule, work, at, unit_end, value, after_space)
        at = unit_end


@struct_kernel
def apply_map(rule: CompiledMap, work: Work, start: int, end: int) -> None:
    """By grapheme, `work.found` holds the graphemes of more than one character."""
    while rule.by_grapheme:
        index = next_match(work, start, end)
        if index < 0:
            break
        first, last = work.found.starts[index], work.found.ends[index]
        value = _look_up(rule, work.text.data, first, last)[0] if last - first < _SHORT_GRAPHEME else -1
        if value >= 0:
            _map_stretch(rule, work, start, first)
            _write_one(rule, work, first, last, value, False)
            start = last
    _map_stretch(rule, work, start, end)


@kernel
def inner_bytes(rule: CompiledMap, found: Bytes, seen: Bytes, queue: Ints) -> None:
    """Mark each byte that some key holds after its first."""
    done, count = 0, 1
    while done < count:
        for byte in range(256):
            node = _step(rule.units, _base(rule.units, queue[done]), byte)
            if node >= 0:
                found[byte] |= done > 0
                if not seen[node]:
                    seen[node], queue[count] = 1, node
                    count += 1
        done += 1
