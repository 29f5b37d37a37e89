"""SentencePiece's character map: a double-array trie whose values point into a pool of NUL-ended replacements.

A node is an index in `units`, and its child for a byte is at its base XOR that byte. The file is not trusted to stay
within its own arrays.
"""

from mergescope.kernels.runtime.intrinsics import choose, load_word, store_word
from mergescope.kernels.runtime.jit import inline, kernel, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, span_of
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PADDING, STARTS_INPUT, Work, log_edit, logged_until, spend, take_match
from mergescope.kernels.tables.trie import ROOT, Trie, child, longest_match
from mergescope.kernels.text import utf8
from mergescope.kernels.text.steps import Overgrown

_SHORT_GRAPHEME = 6  # `tokenizers` looks a grapheme up whole only if it has fewer bytes than this.
_BLOCK = 4096
_SPACE = 0x20
_COPY = -1  # In place of a replacement: the text stays as it is.
_NOT_MET, _ALWAYS_COPIED, _NEEDS_LOOKUP = range(3)

# The bits of a unit.
_LABEL_BITS = 0x800000FF  # The byte that leads to it. The top bit marks a unit that holds a value.
_HAS_VALUE = 0x100
_HAS_FAR_OFFSET = 0x200
_VALUE_BITS = 0x7FFFFFFF


class CompiledMap(Struct):
    units: Ints
    pool: Bytes  # Ends with U+FFFD and a NUL.
    protected: Trie  # Texts that are copied unchanged.
    protects_partly: bool  # So is the start of one, as in llama.cpp.
    by_grapheme: bool  # As in `tokenizers`.
    squeeze: bool  # A replacement loses its leading spaces at the start, and after a space.
    treatments: Bytes  # By code point: _NOT_MET, _ALWAYS_COPIED or _NEEDS_LOOKUP. Filled in as characters are met.
    ascii: Ints  # The one byte that an ASCII byte becomes when ASCII follows it, or -1.


@inline
def _base(units: Ints, node: int) -> int:
    unit = units[node] & 0xFFFFFFFF
    return node ^ ((unit >> 10) << (8 if unit & _HAS_FAR_OFFSET else 0))


@inline
def _child(units: Ints, node: int, byte: int) -> int:
    """The node that a byte leads to, or -1."""
    found = _base(units, node) ^ byte
    return found if byte and found < len(units) and units[found] & _LABEL_BITS == byte else -1


@inline
def _replacement(rule: CompiledMap, node: int) -> int:
    """Where in the pool the replacement of the key that ends at this node is, or _COPY if no key ends there."""
    base = _base(rule.units, node)
    if not rule.units[node] & _HAS_VALUE or base >= len(rule.units):
        return _COPY
    return min(rule.units[base] & _VALUE_BITS, len(rule.pool) - 1)


@routine
def _look_up(rule: CompiledMap, text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The replacement for the key at `start`, and where that key ends. By grapheme the shortest key wins."""
    node = 0
    replacement = _COPY
    key_end = start
    for at in range(start, end):
        node = _child(rule.units, node, text[at])
        if node < 0:
            break
        if _replacement(rule, node) != _COPY:
            replacement = _replacement(rule, node)
            key_end = at + 1
            if rule.by_grapheme:
                break
    return replacement, key_end


@inline
def _ascii_result(rule: CompiledMap, byte: int) -> int:
    if child(rule.protected.edges, ROOT, byte)[0]:
        return -1
    node = _child(rule.units, 0, byte)
    if node < 0:
        return byte
    for following in range(128):
        if _child(rule.units, node, following) >= 0:
            return -1
    replacement = _replacement(rule, node)
    if replacement == _COPY:
        return byte
    is_one_byte = rule.pool[replacement] and not rule.pool[replacement + 1]
    return rule.pool[replacement] if is_one_byte else -1


@struct_kernel
def fill_ascii(rule: CompiledMap) -> None:
    for byte in range(128):
        rule.ascii[byte] = _ascii_result(rule, byte)


@routine
def _is_always_copied(rule: CompiledMap, text: Bytes, start: int, end: int) -> bool:
    """Whether a character beyond ASCII is copied whatever follows it."""
    if _look_up(rule, text, start, end)[0] != _COPY:
        return False
    if rule.by_grapheme:
        return True
    node = 0
    for at in range(start, end):
        if node >= 0:
            node = _child(rule.units, node, text[at])
    starts_key = node >= 0
    starts_protected = longest_match(rule.protected.edges, ROOT, text, start, end)[2] > start
    is_surrogate = text[start] == 0xED and text[start + 1] >= 0xA0
    return not (starts_key or starts_protected or is_surrogate)


@routine
def _read_one(rule: CompiledMap, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the next key, protected text or character ends, and its replacement."""
    code, length = utf8.decode(text, at, end)
    if length > 1 and rule.treatments[code] == _NOT_MET:
        rule.treatments[code] = _ALWAYS_COPIED if _is_always_copied(rule, text, at, at + length) else _NEEDS_LOOKUP
    if rule.by_grapheme:
        return at + length, _look_up(rule, text, at, at + length)[0]
    _, whole_end, partial_end = longest_match(rule.protected.edges, ROOT, text, at, end)
    protected_end = partial_end if rule.protects_partly else whole_end
    if protected_end > at:
        return protected_end, _COPY
    replacement, key_end = _look_up(rule, text, at, end)
    if replacement != _COPY:
        return key_end, replacement
    # SentencePiece, unlike llama.cpp, takes an encoded surrogate for stray bytes.
    if utf8.is_stray(code, length) or (0xD800 <= code <= 0xDFFF and not rule.protects_partly):
        return at + 1, len(rule.pool) - 4  # U+FFFD
    return at + length, _COPY


@routine
def _write_one(rule: CompiledMap, work: Work, start: int, end: int, replacement: int, squeezing: bool) -> bool:
    """Append a range of the text or its replacement. `squeezing` drops leading spaces. Returns its next value."""
    source = work.text.data
    first = start
    last = end
    if replacement != _COPY:
        source = rule.pool
        first = replacement
        last = replacement
        while source[last]:
            last += 1
    while squeezing and first < last and source[first] == _SPACE:
        first += 1
    size = work.rewritten.size
    if size > work.most_bytes:
        raise Overgrown
    out = reserve(work.rewritten, "data", size + last - first + PADDING)
    for offset in range(last - first):
        out[size + offset] = source[first + offset]
    work.rewritten.size = size + last - first
    if replacement != _COPY or first > start:
        log_edit(work, start, end, size, work.rewritten.size)
    return rule.squeeze and (source[last - 1] == _SPACE if first < last else squeezing)


@inline
def _map_simple_run(rule: CompiledMap, work: Work, at: int, end: int, squeezing: bool) -> tuple[int, bool]:
    """Append the ASCII from `at`, and then the characters that are always copied. Returns their end and `squeezing`."""
    text = work.text.data
    size = work.rewritten.size
    out = reserve(work.rewritten, "data", size + _BLOCK + PADDING)
    stop = min(at + _BLOCK, end - 1)
    # Unless graphemes were found beforehand, a byte may form a key with a mark that follows it.
    next_byte_mask = 0 if rule.by_grapheme else 0x80
    logged = logged_until(work)
    while logged <= at < stop and (text[at] | text[at + 1] & next_byte_mask) < 0x80 and rule.ascii[text[at]] >= 0:
        byte = rule.ascii[text[at]]
        is_space = bool(rule.squeeze & (byte == _SPACE))
        out[size] = byte
        size += choose(squeezing & is_space, 0, 1)
        squeezing = is_space
        at += 1
    while at < stop and text[at] >= 0x80:
        code, length = utf8.decode(text, at, end)
        if rule.treatments[code] != _ALWAYS_COPIED or length == 1:
            break
        store_word(out, size, load_word(text, at))
        size += length
        squeezing = False
        at += length
    work.rewritten.size = size
    return at, squeezing


@routine
def _map_range(rule: CompiledMap, work: Work, at: int, end: int) -> None:
    squeezing = bool(rule.squeeze) and (at > 0 or work.continuation == STARTS_INPUT)
    while at < end:
        stop, squeezing = _map_simple_run(rule, work, at, end, squeezing)
        if stop == at:
            stop, replacement = _read_one(rule, work.text.data, at, end)
            squeezing = _write_one(rule, work, at, stop, replacement, squeezing)
        spend(work, stop - at)
        at = stop


@struct_kernel
def apply_map(rule: CompiledMap, work: Work, start: int, end: int) -> None:
    """Append one piece, mapped. By grapheme, `work.found` holds the graphemes of more than one character."""
    while rule.by_grapheme:
        index = take_match(work, start, end)
        if index < 0:
            break
        first = work.found.starts[index]
        last = work.found.ends[index]
        replacement = _look_up(rule, work.text.data, first, last)[0] if last - first < _SHORT_GRAPHEME else _COPY
        if replacement != _COPY:
            _map_range(rule, work, start, first)
            _write_one(rule, work, first, last, replacement, False)
            start = last
    _map_range(rule, work, start, end)


@kernel
def list_inner_nodes(rule: CompiledMap, seen: Bytes, nodes: Ints) -> int:
    """List the nodes that the start of some key leads to, and return their number. `seen` starts as zeros."""
    count = 0
    done = 0
    parent = 0
    while True:
        for byte in range(256):
            node = _child(rule.units, parent, byte)
            if node >= 0 and not seen[node]:
                seen[node] = 1
                nodes[count] = node
                count += 1
        if done == count:
            return count
        parent = nodes[done]
        done += 1


@kernel
def continues_a_key(rule: CompiledMap, inner_nodes: Ints, character: Bytes) -> bool:
    """Whether some key holds this character, or ends inside it, after other text."""
    for index in range(len(inner_nodes)):
        node = span_of(inner_nodes)[index]
        for at in range(len(character)):
            node = _child(rule.units, node, span_of(character)[at])
            if node < 0:
                break
            if at == len(character) - 1 or _replacement(rule, node) != _COPY:
                return True
    return False
