"""Character properties, as one version of Unicode had them."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mergescope.spec import UnicodeVersion
from mergescope.unicode.charset import CODE_POINTS, CharSet

WHITESPACE = CharSet.of("\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000") | CharSet.between(0x2000, 0x200A)
HANGUL_SYLLABLES = CharSet.between(0xAC00, 0xD7A3)
# Circled and squared letters, which are symbols by category and letters by property.
_LETTER_SYMBOLS = CharSet([0x24B6, 0x24EA, 0x1F130, 0x1F14A, 0x1F150, 0x1F16A, 0x1F170, 0x1F18A])


def table(name: str) -> Any:
    """The contents of one of the JSON files in `data/`."""
    return orjson.loads((Path(__file__).parent / "data" / f"{name}.json").read_bytes())


def code_points(text: str) -> NDArray[np.int32]:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


@cache
def _categories(version: UnicodeVersion) -> dict[str, CharSet]:
    return {name: CharSet(edges) for name, edges in table(f"categories-{version}").items()}


@cache
def _grapheme_properties() -> dict[str, CharSet]:
    return {name: CharSet(edges) for name, edges in table("graphemes").items()}


def assigned(version: UnicodeVersion) -> CharSet:
    """The characters that this version has."""
    return ~_categories(version)["Cn"]


def word_characters(version: UnicodeVersion) -> CharSet:
    r"""The set that `\w` means."""
    parts = [characters_with(name, version) for name in ("L", "M", "Nd", "Nl", "Pc")]
    return CharSet.union([*parts, _LETTER_SYMBOLS, CharSet.of("\u200c\u200d")])


@cache
def characters_with(name: str, version: UnicodeVersion) -> CharSet:
    r"""The set that `\p{name}` means. Raises KeyError if there is no such property."""
    categories = _categories(version)
    if len(name) in (1, 2) and (parts := [chars for key, chars in categories.items() if key.startswith(name.title())]):
        return CharSet.union(parts)
    if name in _grapheme_properties():
        # These two also cover code points that are set aside for them.
        reserves = name in ("GCB=Control", "Extended_Pictographic")
        return _grapheme_properties()[name] if reserves else _grapheme_properties()[name] & assigned(version)

    import regex

    try:
        runs = regex.compile(rf"\p{{{name}}}+").finditer(_all_characters())
    except regex.error:
        raise KeyError(name) from None
    found = CharSet([edge for run in runs for edge in run.span()])
    # `regex` follows a later version. A character that this one lacks has the property only if unassigned ones do.
    return found | categories["Cn"] if "\U0010ffff" in found else found & assigned(version)


def _all_characters() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def mapping(name: str, version: UnicodeVersion) -> dict[str, Any]:
    """A table keyed by character, without the characters that came after this version."""
    entries = table(name)
    known = assigned(version).holds(code_points("".join(entries))).tolist()
    return {char: value for (char, value), keep in zip(entries.items(), known, strict=True) if keep}


def _byte_alphabet() -> str:
    """GPT-2's letter for each byte: visible Latin-1 stands for itself, and the rest take U+0100 onward."""
    spares = iter(range(0x100, 0x200))
    return "".join(chr(byte if chr(byte).isprintable() and byte != 0x20 else next(spares)) for byte in range(256))


BYTE_ALPHABET = _byte_alphabet()
