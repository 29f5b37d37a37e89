"""Short texts that are likely to show a mistake, drawn from a tokenizer's own spec."""

import unicodedata
from collections.abc import Iterator
from itertools import product

import numpy as np

from mergescope.analysis.diagnose.probes import ORDINARY, valid_texts
from mergescope.analysis.vocabulary import is_marker
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Chain, Choice, Group, Look, Node, Repeat
from mergescope.spec import Pad, Pattern, Replace, Spec, Split, UnicodeVersion
from mergescope.unicode.charset import CharSet
from mergescope.unicode.database import WHITESPACE, assigned, characters_with

GREETING = "Hello world"

# Each of these is sent by itself, since what it tests is the start or the end of a text.
EDGES = (
    *(GREETING, "a", " a", "a ", "a\n", "", " ", "  a", "\n", "\na", "a\r\n", "a\t", "\ta", "a  ", "a\n\n"),
    *("\ufeffa", "a\0b", "1", ".", "é", "中", "🦙", "\u00a0a\u00a0", "▁a", "A"),
)
# One character of each class that patterns tell apart.
_CLASSES = "aA1 \n\r\t.'_é中\u0301"
_PUNCTUATION = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
_CONTRACTIONS = ("s", "t", "re", "ve", "m", "ll", "d")
# A JavaScript object has these keys from the start. After a newline, each is a chunk without a space before it.
OBJECT_PROPERTIES = ("__proto__", "constructor", "toString", "valueOf", "hasOwnProperty")
_TRAPS = (
    *("a\\nb", "a\\tb \\\" \\' \\\\ \\x41 \\u00e9 \\0", "<0x41> <0x0A>", "Ġa Ċ ĠĠ", "a▁b ▁▁", "##ing a##b", "a</w>"),
    *("\n".join(OBJECT_PROPERTIES), "%s %d {} $1 $&", "&amp; &lt; &#39;", "null None nan", "#version: 0.2"),
    *("ΟΔΟΣ Σ ς", "İ ı I ſ K ß ẞ ǅ", "e\u0301\u0323 e\u0323\u0301", "\u1112\u1161\u11ab", "👩‍👩‍👧 🇫🇷 1️⃣"),
    *("café's José's", "naïveté über-größer", "accomplishments understandably overqualified bookkeepers rainforests"),
    *("a🦙b", "🦙🦙", "a🦙🦙b 🦙", "ab\U00020000cd", "\U0001d400\U0001d401's \U0001d7ce\U0001d7cf's", "½²Ⅷ's ١٢٣٤"),
)
_MOST_SMALL_CLASS = 40
_CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"


def split_cases() -> list[str]:
    """Every way for up to three kinds of character to meet, and the usual branches: contractions, digits, spaces."""
    texts = []
    for apostrophe, ending in product("'’", _CONTRACTIONS):
        for cased in dict.fromkeys((ending, ending.upper(), ending.title())):
            texts += [f"I{apostrophe}{cased}", f"we{apostrophe}{cased}e", f"a {apostrophe}{cased}t"]
            texts += [f"O{apostrophe}{cased}ON", f"it{apostrophe}{cased}ay"]
    for length in range(1, 11):
        texts += ["1234567890"[:length], "a " + "2000000000"[:length], "x" + "9" * length + "x"]
    for space, length, after in product(" \n\t", range(2, 6), ("b", "1", ".")):
        texts.append("a" + space * length + after)
    for mark in _PUNCTUATION:
        texts += [f"a{mark}b", f"a {mark}{mark}\n\nb", f"x{mark}name{mark}1", f"a{mark}\r\n"]
    for length in 2, 3:
        texts += map("".join, product(_CLASSES, repeat=length))
    return texts


def ordinary_texts() -> list[str]:
    """Sentences in many scripts, and strings that programs mistake for markup of their own."""
    return [*ORDINARY, *_TRAPS]


def runs() -> list[str]:
    """Repeats, in which equal pairs tie."""
    units = [*"a0.-=*#_ \n\t!oelszx1~/é中ー🙂", "ab", "ha", " a", "\r\n", ". ", "abc"]
    lengths = (3, 4, 5, 6, 7, 9, 11, 13, 17, 33, 65)
    return [f"{unit * length}{after}" for length in lengths for unit in units for after in ("", "b")]


def each_byte() -> list[str]:
    """Texts that between them hold every byte that UTF-8 uses."""
    codes = [*range(0x100), *range(0x100, 0x800, 0x40), 0x800, *range(0x1000, 0x10000, 0x1000)]
    codes += [0x10000, 0x4FFFF, 0x8FFFF, 0xE0041, 0x100000]
    return [f"a{chr(code)}b" for code in codes]


def added_token_texts(spec: Spec) -> list[str]:
    """The text of each added token, and of each marker that the reference does not look for."""
    markers = spec.vocabulary.contents.take(np.flatnonzero(is_marker(spec.vocabulary)))
    return list(dict.fromkeys(valid_texts([*(token.text for token in spec.special.tokens), *markers])))


def in_and_out_of_context(token: str) -> list[str]:
    """An added token beside words, whitespace and itself, and near misses of it."""
    return [
        f"a{token}b",
        f"a {token} b",
        f"a\n{token}\nb",
        f"a  {token}  b",
        f"{token}{token}a",
        f"a{token[:-1]} {token[1:]} {token.swapcase()}",
        f"{token[0]}{token}{token[-1]}",
    ]


def class_borders(spec: Spec, version: UnicodeVersion) -> list[str]:
    """The characters on both sides of each border of each class in the patterns, each in a text that shows its class.

    Characters that `version` lacks are left out, since a program with newer tables is not wrong about them.
    """
    classes = [WHITESPACE, *(found for pattern in _patterns(spec) for found in _classes_in(pattern))]
    codes = [edge + side for chars in set(classes) for edge in chars.edges.tolist() for side in (-1, 0)]
    for chars in classes:
        if sum(end - start for start, end in chars.ranges()) <= _MOST_SMALL_CLASS:
            codes += [code for start, end in chars.ranges() for code in range(start, end)]
    for category in _CATEGORIES.split():
        starts = [start for start, _ in characters_with(category, version).ranges()]
        codes += [*starts[:3], starts[-1]]
    codes += [0x1C, 0x1F, 0x180E, 0x200B, 0x200D, 0xFEFF, 0xFFFD]
    usable = assigned(version) - characters_with("Cs", version)
    characters = [chr(code) for code in sorted(set(codes)) if code >= 0 and usable.holds(code)]
    return [f"a{each}'s {each}1234  {each}.a{each}{each}b" for each in characters]


def normalizer_cases(spec: Spec) -> list[str]:
    """Characters that some normalizer changes, composed and decomposed. Without a normalizer, a sample will do."""
    changed = []
    known = assigned("8.0")
    for code in (*range(0x80, 0x3400), *range(0xF900, 0xFFF0), *range(0x1D400, 0x1D800)):
        character = chr(code)
        if unicodedata.normalize("NFKD", character).lower() != character and character in known:
            changed.append(character)
    if not spec.normalize:
        changed = changed[::16]
    return [f"a{character} {unicodedata.normalize('NFD', character)}" for character in changed]


def unicode_version(spec: Spec) -> UnicodeVersion:
    """The version by which the reference splits text."""
    versions = [step.pattern.unicode for step in spec.split if isinstance(step, Split)]
    return min(versions, key=float, default="16.0")


def _patterns(spec: Spec) -> Iterator[Pattern]:
    for step in (*spec.normalize, *spec.split):
        if isinstance(step, Split | Replace):
            yield step.pattern
        elif isinstance(step, Pad):
            yield step.characters


def _classes_in(pattern: Pattern) -> Iterator[CharSet]:
    pending: list[Node] = list(parse(pattern).branches)
    while pending:
        match pending.pop():
            case CharSet() as chars:
                yield chars
            case Chain(nodes) | Choice(nodes):
                pending += nodes
            case Repeat(body) | Look(body) | Group(body):
                pending.append(body)
