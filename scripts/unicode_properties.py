"""Write the normalization, case and grapheme data to engine/mergescope/unicode/data/.

These are stable across Unicode versions, so the newest data serves an older version once its later characters are
masked. Graphemes, and case pairs newer than Python's, come from `regex`.

    pip install regex unicodedata2==18.0.0 && python scripts/unicode_properties.py
"""

import json
from pathlib import Path

import regex
import unicodedata2

DATA = Path(__file__).parent.parent / "engine/mergescope/unicode/data"
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
EVERYTHING = "".join(map(chr, range(0x110000)))
ASSIGNED = [char for char in EVERYTHING if unicodedata2.category(char) not in ("Cn", "Cs", "Co")]
GRAPHEME_PROPERTIES = [
    *(f"GCB={value}" for value in ("Control", "Extend", "Prepend", "SpacingMark", "L", "V", "T", "LV", "LVT", "RI")),
    *(f"InCB={value}" for value in ("Consonant", "Extend", "Linker")),
    "Extended_Pictographic",
]


def decompositions(form: str) -> dict[str, str]:
    pairs = ((char, unicodedata2.normalize(form, char)) for char in ASSIGNED if ord(char) not in HANGUL_SYLLABLES)
    return {char: parts for char, parts in pairs if parts != char}


def compositions() -> str:
    """Triples of first, second and composite."""
    triples = []
    for char in decompositions("NFD"):
        if unicodedata2.normalize("NFC", char) == char:
            triples += [chr(int(code, 16)) for code in unicodedata2.decomposition(char).split()] + [char]
    return "".join(triples)


def lowercase() -> dict[str, str]:
    small = "".join(char for char in ASSIGNED if unicodedata2.category(char) == "Ll")
    lower = {char: char.lower() for char in ASSIGNED if char.lower() != char}
    for char in ASSIGNED:
        if unicodedata2.category(char) == "Lu" and char not in lower and (pair := regex.search(f"(?i){char}", small)):
            lower[char] = pair[0]
    return lower


def edges(name: str) -> list[int]:
    return [edge for run in regex.finditer(rf"\p{{{name}}}+", EVERYTHING) for edge in run.span()]


def main() -> None:
    canonical = decompositions("NFD")
    files = {
        "canonical": canonical,
        "compatible": {char: parts for char, parts in decompositions("NFKD").items() if canonical.get(char) != parts},
        "combining": {char: order for char in ASSIGNED if (order := unicodedata2.combining(char))},
        "compositions": compositions(),
        "lowercase": lowercase(),
        "graphemes": {name: edges(name) for name in GRAPHEME_PROPERTIES},
    }
    for name, content in files.items():
        (DATA / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
