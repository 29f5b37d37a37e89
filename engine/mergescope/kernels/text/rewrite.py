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
from mergescope.kernels.runtime.work import PADDING, Work, append, append_padded, edited, next_match, watched_until
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.text import utf8
from mergescope.kernels.text.steps import Overgrown

PAD = 0xFFFF
UNLESS_EMPTY, UNLESS_PRESENT, UNLESS_BLANK, ALWAYS = range(4)
_BLOCK = 4096


class CharacterMap(Struct):
    changes: Shorts  # By code point: 0 to keep it, PAD, or which of `results` it becomes.
    results: Texts
    ascii: Longs  # By byte, ready to store: up to seven bytes under their count. -1 beyond ASCII, or if too long.
    ascii_bytes: Bytes  # The one byte that an ASCII byte becomes, or 0x80.
    one_to_one: bool  # For all printable ASCII.
    widest: int
    by_byte: bool
    stray_change: int  # For a byte that is not UTF-8.


@inline
def _translate(table: Bytes, source: Bytes, target: Bytes, count: int) -> bool:
    """False if some byte has no one byte to become."""
    seen = 0
    for at in range(count):
        target[at] = byte = table[source[at]]
        seen |= byte
    return seen < 0x80


@struct_kernel
def map_characters(rule: CharacterMap, work: Work, start: int, end: int) -> None:
    text, changes, ascii, results = work.text.data, rule.changes, rule.ascii, rule.results
    at, size, watched = start, work.rewritten.size, watched_until(work)
    while at < end:
        stop = min(at + _BLOCK, end)
        out = reserve(work.rewritten, "data", size + (stop - at) * rule.widest + PADDING)
        while at < stop:
            if rule.one_to_one and at >= watched and text[at] < 0x80:
                count = min(lowest_bit(mask_at_least(text, at, 0x80)), stop - at)
                if _translate(rule.ascii_bytes, after(text, at), after(out, size), count):
                    at, size = at + count, size + count
                    continue
            ready = ascii[text[at]]
            if ready >= 0 and at >= watched:
                store_word(out, size, ready)
                at, size = at + 1, size + (ready >> 56)
                continue
            code, length = (text[at], 1) if rule.by_byte else utf8.decode(text, at, end)
            change, first = rule.stray_change if utf8.is_stray(code, length) else changes[code], size
            if not change:
                store_word(out, size, load_word(text, at))
                size += length
            elif change == PAD:
                store_word(out, size, load_word(text, at) << 8 | 0x20)
                out[size + length + 1] = 0x20
                size += length + 2
            else:
                size += results.ends[change] - results.starts[change]
                copy_bytes(out, first, results.data, results.starts[change], size - first)
            if change:
                edited(work, at, at + length, first, size)
            at += length
    work.rewritten.size = size


class Replacement(Struct):
    content: Bytes


@struct_kernel
def replace_matches(rule: Replacement, work: Work, start: int, end: int) -> None:
    matches, out = work.found, work.rewritten
    while True:
        index = next_match(work, start, end)
        if index < 0:
            break
        append(out, work.text.data, start, matches.starts[index])
        start = matches.ends[index]
        edited(work, matches.starts[index], start, out.size, out.size + len(rule.content))
        append(out, rule.content, 0, len(rule.content))
        if out.size > work.most_bytes:
            raise Overgrown
    append(out, work.text.data, start, end)


class Prefix(Struct):
    text: Bytes  # With PADDING.
    size: int
    unless: int
    first_only: bool
    before_any_split: bool  # If so, a continued input has had its prefix already.


@struct_kernel
def prepend(rule: Prefix, work: Work, start: int, end: int) -> None:
    text, size, out = work.text.data, rule.size, work.rewritten
    filled = start
    while rule.unless == UNLESS_BLANK and filled < end and text[filled] == 0x20:
        filled += 1
    present = text[start] == rule.text[0] and end - start >= size and same_bytes(text, start, rule.text, 0, size) > 0
    if not (
        (filled == end and rule.unless != ALWAYS)
        or (rule.unless == UNLESS_PRESENT and present)
        or (rule.first_only and start >= work.head)
        or (rule.before_any_split and work.continued and start == 0)
    ):
        edited(work, start, start, out.size, out.size + size)
        append_padded(out, rule.text, 0, size)
    append_padded(out, text, start, end)
