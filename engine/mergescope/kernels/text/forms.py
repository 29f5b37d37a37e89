"""Unicode normalization forms. Text that passes the standard's quick check is copied as it is."""

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, lowest_bit, mask_at_least, same_bytes
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Shorts
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PADDING, Work, append, edited, watched_until
from mergescope.kernels.tables.pairs import PairTable, find_pair
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.text import utf8

SYLLABLE, LEADING, VOWEL, TRAILING = 0xAC00, 0x1100, 0x1161, 0x11A7
LEADINGS, VOWELS, TRAILINGS = 19, 21, 28
UNSTABLE = 255
_LONGEST_DECOMPOSITION = 18


class Form(Struct):
    checks: Bytes  # By code point: UNSTABLE if it may change, or else its combining class.
    orders: Bytes  # By code point: its combining class.
    decompositions: Shorts  # By code point: where its parts begin in `parts`, or 0.
    parts: Ints  # Each run ends with 0.
    composes: bool
    pairs: PairTable
    composites: Ints


@inline
def _is_syllable(code: int) -> bool:
    return 0 <= code - SYLLABLE < LEADINGS * VOWELS * TRAILINGS


@routine
def _decompose(form: Form, work: Work, start: int, end: int) -> int:
    count = 0
    while start < end:
        code, length = utf8.decode(work.text.data, start, end)
        codes, part = reserve(work, "nodes", count + _LONGEST_DECOMPOSITION), form.decompositions[code]
        start += length
        if _is_syllable(code):
            pair, trailing = (code - SYLLABLE) // TRAILINGS, (code - SYLLABLE) % TRAILINGS
            codes[count], codes[count + 1] = LEADING + pair // VOWELS, VOWEL + pair % VOWELS
            codes[count + 2] = TRAILING + trailing
            count += 3 if trailing else 2
        elif not part:
            codes[count] = code
            count += 1
        while form.parts[part]:
            codes[count] = form.parts[part]
            count, part = count + 1, part + 1
    return count


@routine
def _reorder(form: Form, work: Work, count: int) -> None:
    """Sort each run of marks by class. One pass for each class keeps a very long run linear."""
    codes, orders, first = work.nodes, form.orders, 0
    while first < count:
        last = first
        while last < count and orders[codes[last]]:
            last += 1
        if last - first > 1:
            marks, size, order = reserve(work, "tree", last - first), 0, 0
            while size < last - first:
                following = UNSTABLE
                for at in range(first, last):
                    if orders[codes[at]] == order:
                        marks[size] = codes[at]
                        size += 1
                    elif orders[codes[at]] > order:
                        following = min(following, orders[codes[at]])
                order = following
            for at in range(size):
                codes[first + at] = marks[at]
        first = last + 1


@inline
def _composite(form: Form, first: int, second: int) -> int:
    if 0 <= first - LEADING < LEADINGS and 0 <= second - VOWEL < VOWELS:
        return SYLLABLE + ((first - LEADING) * VOWELS + second - VOWEL) * TRAILINGS
    if _is_syllable(first) and (first - SYLLABLE) % TRAILINGS == 0 and 0 < second - TRAILING < TRAILINGS:
        return first + second - TRAILING
    rule = find_pair(form.pairs.entries, first, second)
    return 0 if rule == NEVER else form.composites[rule]


@routine
def _compose(form: Form, codes: Ints, count: int) -> int:
    size, starter = 0, -1
    for at in range(count):
        code, order = codes[at], form.orders[codes[at]]
        unblocked = starter >= 0 and (starter == size - 1 or form.orders[codes[size - 1]] < order)
        composite = _composite(form, codes[starter], code) if unblocked else 0
        if composite:
            codes[starter] = composite
        else:
            starter, codes[size] = starter if order else size, code
            size += 1
    return size


@routine
def _log_edits(form: Form, work: Work, start: int, end: int, first: int) -> None:
    """Give each character its own part of the result, unless that was composed with the next one's."""
    text, out, last = work.text.data, work.rewritten.data, work.rewritten.size
    sources, results = _decompose(form, work, start, end), 0
    for at in range(first, last):
        results += out[at] & 0xC0 != 0x80
    while start < end:
        stop, result_end = start + utf8.decode(text, start, end)[1], first
        sources -= _decompose(form, work, start, stop)
        while result_end == first or results > sources:
            result_end, results = result_end + utf8.decode(out, result_end, last)[1], results - 1
        stop = stop if results else end
        if stop - start != result_end - first or not same_bytes(out, first, text, start, stop - start):
            edited(work, start, stop, first, result_end)
        start, first = stop, result_end


@routine
def _normalize(form: Form, work: Work, start: int, end: int) -> None:
    count = _decompose(form, work, start, end)
    _reorder(form, work, count)
    count = _compose(form, work.nodes, count) if form.composes else count
    first = size = work.rewritten.size
    out = reserve(work.rewritten, "data", size + 4 * count + PADDING)
    for at in range(count):
        size = utf8.encode(work.nodes[at], out, size)
    work.rewritten.size = size
    if start < watched_until(work):
        _log_edits(form, work, start, end, first)


@inline
def _joins_on(form: Form, code: int) -> bool:
    """Whether a character may interact with the one before it."""
    first = form.parts[form.decompositions[code]] or code
    return bool(form.orders[first]) or (form.composes and form.checks[first] == UNSTABLE)


@struct_kernel
def apply_form(form: Form, work: Work, start: int, end: int) -> None:
    text, checks = work.text.data, form.checks
    at = segment = start
    order = 0
    while at < end:
        if text[at] < 0x80:
            at += lowest_bit(mask_at_least(text, at, 0x80) | 1 << MASK_WIDTH - 1)
            segment, order = at - 1, 0
            continue
        code, length = utf8.decode(text, at, end)
        check = checks[code]
        if not check:
            segment = at + utf8.is_stray(code, length)
        elif check == UNSTABLE or check < order:
            segment = segment if _joins_on(form, code) else at
            while at + length < end and _joins_on(form, utf8.decode(text, at + length, end)[0]):
                length += utf8.decode(text, at + length, end)[1]
            append(work.rewritten, text, start, segment)
            _normalize(form, work, segment, at + length)
            start = segment = at + length
            check = 0
        at, order = at + length, check
    append(work.rewritten, text, start, end)
