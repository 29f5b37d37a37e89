"""The simple normalizers. Each appends one piece of `work.text`, rewritten, to `work.rewritten`."""

from mergescope.kernels.runtime.intrinsics import (
    copy_bytes,
    load_word,
    lowest_bit,
    mask_at_least,
    same_bytes,
    store_word,
)
from mergescope.kernels.runtime.jit import inline, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Longs, Shorts, after
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import (
    CONTINUES_CHUNK,
    CONTINUES_INPUT,
    PADDING,
    Work,
    append,
    append_padded,
    log_edit,
    logged_until,
    spend,
    take_match,
)
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.text import utf8
from mergescope.kernels.text.steps import Overgrown

KEEP = 0
PAD = 0xFFFF  # Put a space on each side.
UNLESS_EMPTY, UNLESS_PRESENT, UNLESS_BLANK, ALWAYS = range(4)
_BLOCK = 4096
_SPACE = 0x20


class CharacterMap(Struct):
    """What each character becomes, whatever stands beside it."""

    changes: Shorts  # By code point: KEEP, PAD, or an index in `results`.
    results: Texts
    ascii_words: Longs  # By byte: the result in the low seven bytes, its size in the top one. -1 if there is none.
    ascii_bytes: Bytes  # The one byte that an ASCII byte becomes, or 0x80.
    one_to_one: bool  # Every printable ASCII byte becomes one byte.
    widest: int  # The most bytes that one byte can become.
    by_byte: bool  # It maps bytes, and not characters.
    stray_change: int  # The change for a byte that is not UTF-8.


@inline
def _translate(table: Bytes, source: Bytes, target: Bytes, count: int) -> bool:
    """Map some ASCII bytes. Returns False if one of them does not become exactly one byte."""
    seen = 0
    for at in range(count):
        byte = table[source[at]]
        target[at] = byte
        seen |= byte
    return seen < 0x80


@inline
def _write_change(rule: CharacterMap, change: int, text: Bytes, at: int, length: int, out: Bytes, size: int) -> int:
    """Write what the character at `at` becomes, and return the new size of the output."""
    if change == KEEP:
        store_word(out, size, load_word(text, at))
        return size + length
    if change == PAD:
        store_word(out, size, load_word(text, at) << 8 | _SPACE)
        out[size + length + 1] = _SPACE
        return size + length + 2
    results = rule.results
    result_size = results.ends[change] - results.starts[change]
    copy_bytes(out, size, results.data, results.starts[change], result_size)
    return size + result_size


@struct_kernel
def map_characters(rule: CharacterMap, work: Work, start: int, end: int) -> None:
    """ASCII takes one of two quick paths, unless its edits must be logged."""
    text = work.text.data
    size = work.rewritten.size
    logged = logged_until(work)
    at = start
    while at < end:
        stop = min(at + _BLOCK, end)
        spend(work, stop - at)
        out = reserve(work.rewritten, "data", size + (stop - at) * rule.widest + PADDING)
        while at < stop:
            if rule.one_to_one and at >= logged and text[at] < 0x80:
                count = min(lowest_bit(mask_at_least(text, at, 0x80)), stop - at)
                if _translate(rule.ascii_bytes, after(text, at), after(out, size), count):
                    at += count
                    size += count
                    continue
            word = rule.ascii_words[text[at]]
            if word >= 0 and at >= logged:
                store_word(out, size, word)
                at += 1
                size += word >> 56
                continue
            code, length = (text[at], 1) if rule.by_byte else utf8.decode(text, at, end)
            change = rule.stray_change if utf8.is_stray(code, length) else rule.changes[code]
            new_size = _write_change(rule, change, text, at, length, out, size)
            if change != KEEP:
                log_edit(work, at, at + length, size, new_size)
            at += length
            size = new_size
    work.rewritten.size = size


class Replacement(Struct):
    contents: Texts
    one_for_each: bool  # Each match has a content of its own. Otherwise all get the first.


@struct_kernel
def replace_matches(rule: Replacement, work: Work, start: int, end: int) -> None:
    """The step's finder has put the matches in `work.found`."""
    matches = work.found
    contents = rule.contents
    out = work.rewritten
    index = take_match(work, start, end)
    while index >= 0:
        append(out, work.text.data, start, matches.starts[index])
        new_start = out.size
        content = index if rule.one_for_each else 0
        append(out, contents.data, contents.starts[content], contents.ends[content])
        log_edit(work, matches.starts[index], matches.ends[index], new_start, out.size)
        if out.size > work.most_bytes:
            raise Overgrown
        start = matches.ends[index]
        index = take_match(work, start, end)
    append(out, work.text.data, start, end)


class Prefix(Struct):
    text: Bytes  # With PADDING.
    size: int
    unless: int
    first_only: bool  # Only for the piece that starts with the input's first character.
    before_any_split: bool


@inline
def _gets_prefix(rule: Prefix, work: Work, start: int, end: int) -> bool:
    if rule.first_only and start >= work.head_size:
        return False
    # The first piece of a continued text may be the rest of one that has had its prefix.
    if start == 0 and work.continuation == CONTINUES_CHUNK:
        return False
    if start == 0 and work.continuation == CONTINUES_INPUT and rule.before_any_split:
        return False
    if rule.unless == ALWAYS:
        return True
    text = work.text.data
    while rule.unless == UNLESS_BLANK and start < end and text[start] == _SPACE:
        start += 1
    if rule.unless == UNLESS_PRESENT and end - start >= rule.size and text[start] == rule.text[0]:
        return not same_bytes(text, start, rule.text, 0, rule.size)
    return start < end


@struct_kernel
def prepend(rule: Prefix, work: Work, start: int, end: int) -> None:
    """Put the dummy space before a piece."""
    out = work.rewritten
    if _gets_prefix(rule, work, start, end):
        log_edit(work, start, start, out.size, out.size + rule.size)
        append_padded(out, rule.text, 0, rule.size)
    append_padded(out, work.text.data, start, end)
