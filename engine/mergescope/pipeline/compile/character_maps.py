"""Steps that rewrite one character at a time. Several in a row become one table, and so one pass over the text."""

import unicodedata
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.tables.index import Texts
from mergescope.kernels.text.rewrite import KEEP, PAD, CharacterMap
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Choice, one_character
from mergescope.spec import ByteAlphabet, Lowercase, Pad, Pattern, RepairUtf8, Replace, Step, UnicodeForm
from mergescope.strings import Strings
from mergescope.unicode import database
from mergescope.unicode.charset import CODE_POINTS, CharSet

_SHORT_CONTENT = 32
_MOST_FUSED = 3


class _Changes(NamedTuple):
    """What one step, or several, make of each character."""

    changes: NDArray[np.uint16]  # By code point: KEEP, PAD, or an index in `results`.
    results: list[str]

    def result(self, code: int) -> str:
        change = self.changes[code]
        if change == KEEP:
            return chr(code)
        return f" {chr(code)} " if change == PAD else self.results[change]


def characters_of(pattern: Pattern) -> CharSet | None:
    """The characters that a pattern matches, if it always matches exactly one."""
    return one_character(Choice(parse(pattern).branches))


def is_by_character(step: Step) -> bool:
    """Whether a step changes each character without regard to its neighbours."""
    match step:
        case Replace(pattern, content):
            return characters_of(pattern) is not None and len(content) <= _SHORT_CONTENT
        case Pad(pattern):
            return characters_of(pattern) is not None
        case UnicodeForm(form):
            return form == "NFD-first"
    return isinstance(step, RepairUtf8 | Lowercase | ByteAlphabet)


def can_follow(steps: list[Step], step: Step) -> bool:
    """Whether one table can do all of these and then this."""
    last = steps[-1]
    grows = isinstance(last, Pad) or (isinstance(last, Replace) and len(last.content) > 1)
    return len(steps) < _MOST_FUSED and not grows and _is_by_code_point(last) and _is_by_code_point(step)


def _is_by_code_point(step: Step) -> bool:
    return is_by_character(step) and not isinstance(step, RepairUtf8 | ByteAlphabet)


def _table(step: Step) -> _Changes:
    changes = np.zeros(CODE_POINTS, np.uint16)
    listed = _listed(step)
    changes[database.code_points("".join(listed))] = np.arange(1, len(listed) + 1)
    match step:
        case Replace(pattern, content) if (chars := characters_of(pattern)) is not None:
            chars.paint(changes, 1)
            return _Changes(changes, ["", content])
        case Pad(pattern) if (chars := characters_of(pattern)) is not None:
            chars.paint(changes, PAD)
        case RepairUtf8():
            return _Changes(changes, ["", "\ufffd"])
    return _Changes(changes, ["", *listed.values()])


def _listed(step: Step) -> Mapping[str, str]:
    """The results of a step that is given by a list of characters."""
    match step:
        case Lowercase(version, simple):
            lower = database.mapping("lowercase", version)
            exists = database.assigned(version).holds([ord(small[0]) for small in lower.values()])
            return {big: lower[big][: 1 if simple else None] for big, keep in zip(lower, exists, strict=True) if keep}
        case UnicodeForm(_, version):
            syllables = map(chr, range(*database.HANGUL_SYLLABLES.edges))
            firsts = {char: unicodedata.normalize("NFD", char)[0] for char in syllables}
            return firsts | {char: parts[0] for char, parts in database.mapping("canonical", version).items()}
        case ByteAlphabet():
            return {chr(byte): letter for byte, letter in enumerate(database.BYTE_ALPHABET)}
    return {}


def _composed(first: _Changes, second: _Changes) -> _Changes:
    """The first and then the second. This uses up the second's array."""
    by_second = {ord(char): second.result(ord(char)) for char in set("".join(first.results))}
    results = [*second.results, *(result.translate(by_second) for result in first.results)]
    np.add(first.changes, len(second.results), out=second.changes, where=first.changes != KEEP)
    return _Changes(second.changes, results)


@lru_cache(maxsize=32)
def character_map(steps: tuple[Step, ...]) -> CharacterMap:
    """The kernel's table for these steps, one after another."""
    table = reduce(_composed, map(_table, steps))
    results = Strings.of(result.encode("utf-8", "surrogatepass") for result in table.results)
    from_ascii = [table.result(code).encode("utf-8", "surrogatepass") for code in range(128)]
    words = [int.from_bytes(text, "little") | len(text) << 56 if len(text) < 8 else -1 for text in from_ascii]
    single_bytes = [text[0] if len(text) == 1 else 0x80 for text in from_ascii]
    return CharacterMap(
        changes=table.changes,
        results=Texts.of(results),
        ascii_words=words + [-1] * 128,
        ascii_bytes=single_bytes,
        one_to_one=max(single_bytes[0x20:0x7F]) < 0x80,
        widest=max(results.lengths.max(), 3),
        by_byte=isinstance(steps[0], ByteAlphabet),
        stray_change=isinstance(steps[0], RepairUtf8),
    )
