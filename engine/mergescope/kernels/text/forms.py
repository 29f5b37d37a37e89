"""Unicode normalization forms. Text that passes the standard's quick check is copied as it is.

The rest is normalized a few characters at a time, as UAX #15 describes: decompose, sort the marks, and for NFC and NFKC
compose again. So `é` and a dot below become `e`, dot, acute, and then `ẹ`, acute.
"""

from mergescope.kernels.runtime.intrinsics import MASK_WIDTH, lowest_bit, mask_at_least, same_bytes
from mergescope.kernels.runtime.jit import inline, routine, struct_kernel
from mergescope.kernels.runtime.spans import Bytes, Ints, Shorts
from mergescope.kernels.runtime.structs import Struct, reserve
from mergescope.kernels.runtime.work import PADDING, Work, append, log_edit, logged_until, spend
from mergescope.kernels.tables.pairs import PairTable, find_pair
from mergescope.kernels.tables.queue import NEVER
from mergescope.kernels.text import utf8

# A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant, and composes by arithmetic.
FIRST_SYLLABLE = 0xAC00
FIRST_LEADING = 0x1100
FIRST_VOWEL = 0x1161
NO_TRAILING = 0x11A7  # The code point before the first trailing consonant.
LEADING_COUNT = 19
VOWEL_COUNT = 21
TRAILING_COUNT = 28  # Having none counts as one.

UNSTABLE = 255  # Higher than any combining class.
_LONGEST_DECOMPOSITION = 18


class Form(Struct):
    quick_checks: Bytes  # By code point: UNSTABLE if it may change, or else its combining class.
    combining_classes: Bytes  # By code point. 0 unless it is a mark.
    decompositions: Shorts  # By code point: where its parts begin in `parts`, or 0.
    parts: Ints  # Each run ends with 0, and so does the empty one at the start.
    composes: bool
    pairs: PairTable  # The pairs that compose.
    composites: Ints  # By the rule in `pairs`.


@inline
def _is_syllable(code: int) -> bool:
    return 0 <= code - FIRST_SYLLABLE < LEADING_COUNT * VOWEL_COUNT * TRAILING_COUNT


@inline
def _decompose_syllable(code: int, codes: Ints, count: int) -> int:
    leading_and_vowel = (code - FIRST_SYLLABLE) // TRAILING_COUNT
    trailing = (code - FIRST_SYLLABLE) % TRAILING_COUNT
    codes[count] = FIRST_LEADING + leading_and_vowel // VOWEL_COUNT
    codes[count + 1] = FIRST_VOWEL + leading_and_vowel % VOWEL_COUNT
    codes[count + 2] = NO_TRAILING + trailing
    return count + (3 if trailing else 2)


@routine
def _decompose(form: Form, work: Work, start: int, end: int) -> int:
    """Decompose a range of the text into `work.code_points`, and return their number."""
    count = 0
    while start < end:
        code, length = utf8.decode(work.text.data, start, end)
        start += length
        codes = reserve(work, "code_points", count + _LONGEST_DECOMPOSITION)
        part = form.decompositions[code]
        if _is_syllable(code):
            count = _decompose_syllable(code, codes, count)
        elif not part:
            codes[count] = code
            count += 1
        while form.parts[part]:
            codes[count] = form.parts[part]
            count += 1
            part += 1
    return count


@inline
def _sort_marks(form: Form, work: Work, first: int, last: int) -> None:
    """A stable sort by combining class. One pass for each class that occurs keeps a very long run linear."""
    codes = work.code_points
    marks = reserve(work, "sorted_marks", last - first)
    count = 0
    wanted_class = 0
    while count < last - first:
        next_class = UNSTABLE
        for at in range(first, last):
            combining_class = form.combining_classes[codes[at]]
            if combining_class == wanted_class:
                marks[count] = codes[at]
                count += 1
            elif combining_class > wanted_class:
                next_class = min(next_class, combining_class)
        wanted_class = next_class
    for at in range(count):
        codes[first + at] = marks[at]


@routine
def _reorder(form: Form, work: Work, count: int) -> None:
    """Sort each run of marks in `work.code_points`."""
    first = 0
    while first < count:
        last = first
        while last < count and form.combining_classes[work.code_points[last]]:
            last += 1
        if last - first > 1:
            _sort_marks(form, work, first, last)
        first = last + 1


@inline
def _composite(form: Form, first: int, second: int) -> int:
    """The character that two compose into, or 0."""
    leading = first - FIRST_LEADING
    vowel = second - FIRST_VOWEL
    if 0 <= leading < LEADING_COUNT and 0 <= vowel < VOWEL_COUNT:
        return FIRST_SYLLABLE + (leading * VOWEL_COUNT + vowel) * TRAILING_COUNT
    trailing = second - NO_TRAILING
    if _is_syllable(first) and (first - FIRST_SYLLABLE) % TRAILING_COUNT == 0 and 0 < trailing < TRAILING_COUNT:
        return first + trailing
    rule = find_pair(form.pairs.entries, first, second)
    return 0 if rule == NEVER else form.composites[rule]


@routine
def _compose(form: Form, codes: Ints, count: int) -> int:
    """Compose in place, and return the new count."""
    size = 0
    starter = -1  # The index of the last character that is not a mark.
    for at in range(count):
        code = codes[at]
        combining_class = form.combining_classes[code]
        composite = 0
        # A mark of the same class or a higher one blocks the way to the starter.
        if starter >= 0 and (starter == size - 1 or form.combining_classes[codes[size - 1]] < combining_class):
            composite = _composite(form, codes[starter], code)
        if composite:
            codes[starter] = composite
            continue
        if not combining_class:
            starter = size
        codes[size] = code
        size += 1
    return size


@routine
def _log_edits(form: Form, work: Work, start: int, end: int, new_start: int) -> None:
    """Give each character its own part of the result, unless that was composed with the next one's."""
    text = work.text.data
    out = work.rewritten.data
    out_end = work.rewritten.size
    # Each character takes results for as long as more of those are left than decomposed sources.
    sources_left = _decompose(form, work, start, end)
    results_left = 0
    for at in range(new_start, out_end):
        results_left += not utf8.is_continuation(out[at])
    while start < end:
        stop = start + utf8.decode(text, start, end)[1]
        sources_left -= _decompose(form, work, start, stop)
        new_stop = new_start
        while new_stop == new_start or results_left > sources_left:
            new_stop += utf8.decode(out, new_stop, out_end)[1]
            results_left -= 1
        if not results_left:
            stop = end
        if stop - start != new_stop - new_start or not same_bytes(out, new_start, text, start, stop - start):
            log_edit(work, start, stop, new_start, new_stop)
        start = stop
        new_start = new_stop


@routine
def _normalize(form: Form, work: Work, start: int, end: int) -> None:
    """Append the normal form of a range of the text."""
    count = _decompose(form, work, start, end)
    _reorder(form, work, count)
    if form.composes:
        count = _compose(form, work.code_points, count)
    new_start = work.rewritten.size
    out = reserve(work.rewritten, "data", new_start + 4 * count + PADDING)
    for at in range(count):
        work.rewritten.size = utf8.encode(work.code_points[at], out, work.rewritten.size)
    if start < logged_until(work):
        _log_edits(form, work, start, end, new_start)
    spend(work, end - start)


@inline
def _attaches(form: Form, code: int) -> bool:
    """Whether a character may interact with the one before it."""
    first = form.parts[form.decompositions[code]] or code
    return bool(form.combining_classes[first]) or (form.composes and form.quick_checks[first] == UNSTABLE)


@inline
def _segment_end(form: Form, text: Bytes, at: int, end: int) -> int:
    """Where the characters from `at` on stop attaching to what is before them."""
    while at < end:
        code, length = utf8.decode(text, at, end)
        if not _attaches(form, code):
            break
        at += length
    return at


@struct_kernel
def apply_form(form: Form, work: Work, start: int, end: int) -> None:
    """Append the normal form of one piece."""
    text = work.text.data
    copied = start  # The text before this has been written.
    segment = start  # Where the last character that is not a mark starts.
    last_class = 0
    at = start
    while at < end:
        if text[at] < 0x80:
            at += lowest_bit(mask_at_least(text, at, 0x80) | 1 << (MASK_WIDTH - 1))
            segment = at - 1
            last_class = 0
            continue
        code, length = utf8.decode(text, at, end)
        check = form.quick_checks[code]
        if check == UNSTABLE or 0 < check < last_class:
            if not _attaches(form, code):
                segment = at
            at = _segment_end(form, text, at + length, end)
            append(work.rewritten, text, copied, segment)
            _normalize(form, work, segment, at)
            copied = at
            segment = at
            last_class = 0
            continue
        if not check:
            segment = at + 1 if utf8.is_stray(code, length) else at
        at += length
        last_class = check
    append(work.rewritten, text, copied, end)
