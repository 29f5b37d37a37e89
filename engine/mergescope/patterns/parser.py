"""Read a pattern as its runtime's regular expression engine does."""

import re
from functools import cache, lru_cache
from string import ascii_lowercase
from typing import NoReturn

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.limits import MAX_NESTING, MAX_PATTERN_CHARS
from mergescope.patterns.tree import Anchor, Backreference, Chain, Choice, Group, Look, Node, Parsed, Repeat
from mergescope.spec import Pattern, UnicodeVersion
from mergescope.unicode.charset import CODE_POINTS, EVERYTHING, CharSet
from mergescope.unicode.database import WHITESPACE, characters_with, word_characters

_NEWLINE = CharSet.of("\n")
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "a": "\a", "e": "\x1b"}
_ODD_CASES = {"s": "\u017f", "k": "\u212a"}
_CASE_FAMILIES = np.array([list(map(ord, low + low.upper() + _ODD_CASES.get(low, low))) for low in ascii_lowercase])
_POSIX_CLASSES = {
    "alnum": "Alphabetic Nd",
    "alpha": "Alphabetic",
    "cntrl": "Cc",
    "digit": "Nd",
    "lower": "Lowercase",
    "punct": "P S",
    "space": "White_Space",
    "upper": "Uppercase",
}
_MOST_REPEATS = 100_000


@lru_cache(maxsize=256)
def parse(pattern: Pattern) -> Parsed:
    """`a|b+` gives two branches: the set {a}, and a repeat of the set {b}."""
    if len(pattern.source) > MAX_PATTERN_CHARS:
        raise MergescopeError(f"a pattern has {len(pattern.source):,} characters; the limit is {MAX_PATTERN_CHARS:,}")
    if pattern.syntax == "literal":
        return Parsed((Chain(tuple(map(CharSet.of, pattern.source))),), (pattern.source,))
    parser = _Parser(pattern)
    parsed = parser.alternatives()
    if parser.at < len(pattern.source):
        parser.fail("a ) has no (")
    return parsed


class _Parser:
    def __init__(self, pattern: Pattern) -> None:
        self.source, self.syntax, self.unicode = pattern.source, pattern.syntax, pattern.unicode
        self.at = self.depth = self.groups = 0
        self.flags: frozenset[str] = frozenset()

    def fail(self, cause: str) -> NoReturn:
        raise MergescopeError(f"the pattern {self.source[:200]!r} cannot be run: {cause} (at character {self.at})")

    def take(self, shape: str) -> re.Match[str] | None:
        if found := re.compile(shape, re.DOTALL).match(self.source, self.at):
            self.at = found.end()
        return found

    def expect(self, shape: str, cause: str) -> re.Match[str]:
        return self.take(shape) or self.fail(cause)

    def descend(self, levels: int) -> None:
        self.depth += levels
        if self.depth > MAX_NESTING:
            self.fail(f"it nests more than {MAX_NESTING} deep")

    def alternatives(self) -> Parsed:
        branches, names = [], []
        while True:
            start, parts = self.at, []
            while self.source[self.at : self.at + 1] not in ("", "|", ")"):
                parts.append(self.repeated(self.atom()))
            branches.append(Chain(tuple(parts)))
            names.append(self.source[start : self.at])
            if not self.take(r"\|"):
                return Parsed(tuple(branches), tuple(names))

    def repeated(self, node: Node) -> Node:
        depth = self.depth
        while count := self.take(r"[?*+]|\{(?=,?\d)(\d{0,9})(,?)(\d{0,9})\}"):
            self.descend(1)
            braces = count[0][0] == "{"
            least = int(count[1] or 0) if braces else int(count[0] == "+")
            most = (int(count[3]) if count[3] else None if count[2] else least) if braces else {"?": 1}.get(count[0])
            if max(least, most or 0) > _MOST_REPEATS or (most is not None and most < least):
                self.fail(f"{count[0]} is not a usable count")
            # Oniguruma reads {n}? and {n,m}+ as a second repeat, where the others read lazy and possessive.
            ruby = braces and self.syntax == "oniguruma"
            lazy = not (ruby and not count[2]) and bool(self.take(r"\?"))
            node = Repeat(node, least, most, lazy)
            if not lazy and not ruby and self.take(r"\+"):
                node = Group(node, None)
        self.depth = depth
        return node

    def atom(self) -> Node:
        char = self.expect(".", "it ends too soon")[0]
        lines = self.syntax == "oniguruma" or "m" in self.flags
        match char:
            case "(":
                return self.group()
            case "[":
                return self.bracket()
            case ".":
                return EVERYTHING if ("m" if self.syntax == "oniguruma" else "s") in self.flags else ~_NEWLINE
            case "^":
                return Choice((Anchor("start"), self.line_start())) if lines else Anchor("start")
            case "$":
                return Choice((Anchor("end"), Look(_NEWLINE))) if lines else self.end(self.syntax == "python")
            case "?" | "*" | "+":
                self.fail(f"{char} has nothing to repeat")
            case "\\" if found := self.take("[AzZbB1-9]"):
                return self.assertion(found[0])
            case "\\" if found := self.take("[wW]"):
                return self.bare_word() if found[0] == "w" else ~self.bare_word()
        item = self.escape() if char == "\\" else char
        return self.folded(CharSet.of(item)) if isinstance(item, str) else item

    def line_start(self) -> Node:
        after_newline = Look(_NEWLINE, behind=True)
        return Chain((after_newline, Look(EVERYTHING))) if self.syntax == "oniguruma" else after_newline

    def end(self, before_last_newline: bool) -> Node:
        return Look(Chain((Repeat(_NEWLINE, 0, 1), Anchor("end")))) if before_last_newline else Anchor("end")

    def assertion(self, letter: str) -> Node:
        if letter in "bB":
            word = self.bare_word()
            sides = [(before, before != (letter == "b")) for before in (False, True)]
            return Choice(tuple(Chain((Look(word, left, behind=True), Look(word, right))) for left, right in sides))
        if letter.isdigit():
            if int(letter) > self.groups or "i" in self.flags:
                self.fail(f"\\{letter} is not supported here")
            return Backreference(int(letter))
        return Anchor("start") if letter == "A" else self.end(letter == "Z" and self.syntax != "python")

    def group(self) -> Node:
        outer_flags, number = self.flags, None
        opening = self.take(r"\?(?:<?[=!]|>|([ismu]*)(?:-([ism]+))?([:)]))")
        if opening is None:
            if not self.take(r"\?P?<\w+>") and self.take(r"\?"):
                self.fail("this kind of group is not supported")
            number = self.groups = self.groups + 1
        elif opening[3]:
            self.flags = (self.flags | set(opening[1])) - set(opening[2] or "")
            if opening[3] == ")" and (self.syntax != "oniguruma" or opening.start() == 1):
                return Chain(())
        self.descend(1)
        body = Choice(self.alternatives().branches)
        # In Oniguruma a bare (?i) opens a group that runs to the end of the one around it.
        if opening is None or opening[3] != ")":
            self.expect(r"\)", "a ( has no )")
        self.descend(-1)
        self.flags = outer_flags
        if opening is None or opening[0] == "?>":
            return Group(body, number)
        return body if opening[3] else Look(body, opening[0][-1] == "!", "<" in opening[0])

    def bracket(self) -> CharSet:
        self.descend(1)
        negated, nests = self.take(r"\^"), self.syntax != "python"
        allowed, members, first = EVERYTHING, [], self.at
        while self.at == first or not self.take(r"\]"):
            if posix := self.take(r"\[:(\^?)(\w+):\]"):
                members.append(~self.posix_class(posix[2]) if posix[1] else self.posix_class(posix[2]))
            elif self.syntax == "rust" and self.take("--|~~"):
                self.fail("set differences are not supported")
            elif nests and self.take(r"\["):
                members.append(self.bracket())
            elif self.take("&&"):
                allowed, members = allowed & CharSet.union(members), []
            else:
                members.append(self.range())
        self.descend(-1)
        chars = self.folded(allowed & CharSet.union(members))
        return ~chars if negated else chars

    def posix_class(self, name: str) -> CharSet:
        if name not in _POSIX_CLASSES or self.syntax == "python":
            self.fail(f"[:{name}:] is not supported")
        chars = CharSet.union(characters_with(part, self.unicode) for part in _POSIX_CLASSES[name].split())
        return chars if self.syntax == "oniguruma" else chars & CharSet.between(0, 127)

    def range(self) -> CharSet:
        low = self.member()
        if not isinstance(low, str):
            return low
        high = self.member() if self.take(r"-(?!\])") else low
        if not isinstance(high, str) or high < low:
            self.fail("a range runs backwards or ends in a class")
        return CharSet.between(ord(low), ord(high))

    def member(self) -> str | CharSet:
        char = self.expect(".", "a [ has no ]")[0]
        return char if char != "\\" else "\b" if self.take("b") else self.escape()

    def escape(self) -> str | CharSet:
        digit = "[0-9a-fA-F]"
        if found := self.take(rf"[xuU]\{{({digit}{{1,8}})\}}|x({digit}{{2}})|u({digit}{{4}})|U({digit}{{8}})"):
            code = int(next(filter(None, found.groups())), 16)
            if code >= CODE_POINTS or (found[2] and code >= 0x80 and self.syntax == "oniguruma"):
                self.fail(f"\\{found[0]} is not a character")
            return chr(code)
        if found := self.take("0[0-7]{0,2}"):
            return chr(int(found[0], 8))
        if found := self.take(r"([pP])(?:\{(\^?)([\w =&-]+)\}|([A-Z]))"):
            try:
                chars = characters_with(found[3] or found[4], self.unicode)
            except KeyError:
                self.fail(f"there is no property {found[3] or found[4]}")
            return ~chars if (found[1] == "P") != bool(found[2]) else chars
        if found := self.take("[sSdDwW]"):
            kind = found[0].lower()
            chars = WHITESPACE if kind == "s" else self.word() if kind == "w" else characters_with("Nd", self.unicode)
            return chars if kind == found[0] else ~chars
        char = self.expect(".", "it ends in a backslash")[0]
        if char.isascii() and char.isalnum() and char not in _CONTROLS:
            self.fail(f"\\{char} is not supported")
        return _CONTROLS.get(char, char)

    def word(self) -> CharSet:
        word = word_characters(self.unicode)
        return word - CharSet.of("\u200c\u200d") if self.syntax == "oniguruma" else word

    def bare_word(self) -> CharSet:
        """Outside brackets, Oniguruma reads Latin-1 from another table."""
        return self.word() | CharSet.of("²³¹¼½¾") if self.syntax == "oniguruma" else self.word()

    def folded(self, chars: CharSet) -> CharSet:
        if "i" not in self.flags:
            return chars
        cased = _cased_beyond_ascii(self.unicode)
        if chars & cased not in (CharSet(), cased):
            self.fail("ignoring case is supported only for ASCII letters")
        touched = chars.holds(_CASE_FAMILIES).any(axis=1)
        return chars | CharSet.of("".join(map(chr, _CASE_FAMILIES[touched].flat)))


@cache
def _cased_beyond_ascii(version: UnicodeVersion) -> CharSet:
    cased = CharSet.union(characters_with(name, version) for name in ("Lu", "Ll", "Lt"))
    return cased - CharSet.between(0, 127) - CharSet.of("".join(_ODD_CASES.values()))
