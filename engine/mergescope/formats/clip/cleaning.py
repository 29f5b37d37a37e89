"""What CLIP does to a text before it splits it: ftfy's repairs of single characters, and then lower case."""

import unicodedata
from functools import cache
from itertools import count

import numpy as np

from mergescope.spec import CharsMap, Lowercase, Pattern, Replace, Step, UnicodeForm

_LIGATURES = "ĲĳǄǅǆǇǈǉǊǋǌǱǲǳŉﬀﬁﬂﬃﬄﬅﬆ"
_WIDE_AND_NARROW = range(0xFF01, 0xFFF0)
_CONTROLS = r"[\x00-\x08\x0B\x0E-\x1F\x7F\x{206A}-\x{206F}\x{FEFF}\x{FFF9}-\x{FFFC}]"
_TERMINAL_ESCAPE = r"\x1B\[[\d;]*[a-zA-Z]"
# Python lowers a sigma at the end of a word to ς, and looks past marks and apostrophes to decide that.
_CASED = r"[\p{Lu}\p{Ll}\p{Lt}]"
_IGNORED = r"[\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:·]*"
_FINAL_SIGMA = rf"Σ(?<={_CASED}{_IGNORED}Σ)(?!{_IGNORED}{_CASED})"
# Punctuation just before a special token takes its `<|` along, and the rest is read as text. A space there has the same
# effect, and keeps the token from being found.
_SWALLOWED_SPECIAL = r"<\|(?=(?:start|end)oftext\|>)(?<=[^\s\p{L}\p{N}]<\|)(?<!oftext\|><\|)"
_BLOCK = 256  # The children of one node of a character map lie in one such block.


@cache
def cleaning_steps() -> tuple[Step, ...]:
    return (
        CharsMap(_compiled(_replacements()), "longest"),
        Replace(Pattern(f"{_TERMINAL_ESCAPE}|{_CONTROLS}", "oniguruma"), ""),
        UnicodeForm("NFC", "16.0"),
        Replace(Pattern(_FINAL_SIGMA), "ς"),
        Lowercase("16.0"),
        Replace(Pattern(_SWALLOWED_SPECIAL), "<| "),
    )


def _replacements() -> dict[str, str]:
    table = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in _WIDE_AND_NARROW}
    for ligature in _LIGATURES:
        _, *codes = unicodedata.decomposition(ligature).split()
        table[ligature] = "".join(chr(int(code, 16)) for code in codes)
    # A C1 control character is taken for the byte of Windows-1252 that has its number.
    for byte in range(0x80, 0xA0):
        table[chr(byte)] = bytes([byte]).decode("cp1252", "ignore") or chr(byte)
    straight = dict.fromkeys("\u02bc\u2018\u2019\u201a\u201b", "'") | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    table = {key: value.translate(str.maketrans(straight)) for key, value in table.items()} | straight
    return {key: value for key, value in table.items() if key != value}


def _compiled(table: dict[str, str]) -> bytes:
    """A character map in SentencePiece's layout: a trie in a double array, and a pool of replacements.

    A node's child for a byte is the unit at the node's base XOR that byte. Here each inner node has a block to itself,
    and the bases of the leaves, which hold places in the pool, come after those.
    """
    keys = {key.encode(): value.encode() for key, value in table.items()}
    inner = sorted({key[:length] for key in keys for length in range(len(key))})
    bases = {prefix: _BLOCK * (number + 1) for number, prefix in enumerate(inner)}
    bases |= zip(keys, count(_BLOCK * (len(inner) + 1)))
    units = np.zeros(_BLOCK * (len(inner) + 2 + len(keys) // _BLOCK), "<u4")
    units[0] = bases[b""] << 10
    pool = b""
    for prefix, base in list(bases.items())[1:]:
        place = bases[prefix[:-1]] ^ prefix[-1]
        units[place] = (place ^ base) << 10 | prefix[-1]
        if prefix in keys:
            units[place] |= 1 << 8
            units[base] = 1 << 31 | len(pool)
            pool += keys[prefix] + b"\0"
    return units.nbytes.to_bytes(4, "little") + units.tobytes() + pool
