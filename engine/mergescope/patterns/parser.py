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
_SIGNS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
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
    """Recursive descent. Each method reads one construct at `self.at`, and moves past it."""

    def __init__(self, pattern: Pattern) -> None:
        self.source = pattern.source
        self.syntax = pattern.syntax
        self.unicode = pattern.unicode
        self.at = 0
        self.depth = 0
        self.group_count = 0
        self.flags: frozenset[str] = frozenset()

    def fail(self, cause: str) -> NoReturn:
        raise MergescopeError(f"the pattern {self.source[:200]!r} cannot be run: {cause} (at character {self.at})")

    def take(self, shape: str) -> re.Match[str] | None:
        """Move past a match of this regular expression, if there is one here."""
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
        branches = []
        names = []
        while True:
            start = self.at
            parts = []
            while self.source[self.at : self.at + 1] not in ("", "|", ")"):
                parts.append(self.repeated(self.atom()))
            branches.append(Chain(tuple(parts)))
            names.append(self.source[start : self.at])
            if not self.take(r"\|"):
                return Parsed(tuple(branches), tuple(names))

    def repeated(self, node: Node) -> Node:
        """The node with any counts that follow it, such as `+` or `{1,3}?`."""
        depth = self.depth
        while count := self.take(r"[?*+]|\{(?=,?\d)(\d{0,9})(,?)(\d{0,9})\}"):
            self.descend(1)
            least, most = _bounds(count)
            if max(least, most or 0) > _MOST_REPEATS or (most is not None and most < least):
                self.fail(f"{count[0]} is not a usable count")
            # Oniguruma reads {n}? and {n,m}+ as a second repeat, where the others read lazy and possessive.
            oniguruma_braces = count[0].startswith("{") and self.syntax == "oniguruma"
            may_be_lazy = not oniguruma_braces or bool(count[2])
            lazy = may_be_lazy and bool(self.take(r"\?"))
            node = Repeat(node, least, most, lazy)
            if not lazy and not oniguruma_braces and self.take(r"\+"):
                node = Group(node, None)
        self.depth = depth
        return node

    def atom(self) -> Node:
        char = self.expect(".", "it ends too soon")[0]
        by_line = self.syntax == "oniguruma" or "m" in self.flags
        match char:
            case "(":
                return self.group()
            case "[":
                return self.bracket()
            case ".":
                dot_all_flag = "m" if self.syntax == "oniguruma" else "s"
                return EVERYTHING if dot_all_flag in self.flags else ~_NEWLINE
            case "^":
                return Choice((Anchor("start"), self.line_start())) if by_line else Anchor("start")
            case "$":
                return Choice((Anchor("end"), Look(_NEWLINE))) if by_line else self.end(self.syntax == "python")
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
            # Whether the look to each side is negated. At a boundary, just one side is a word character.
            sides = [(False, True), (True, False)] if letter == "b" else [(False, False), (True, True)]
            return Choice(tuple(Chain((Look(word, left, behind=True), Look(word, right))) for left, right in sides))
        if letter.isdigit():
            if int(letter) > self.group_count or "i" in self.flags:
                self.fail(f"\\{letter} is not supported here")
            return Backreference(int(letter))
        return Anchor("start") if letter == "A" else self.end(letter == "Z" and self.syntax != "python")

    def group(self) -> Node:
        """What follows a `(`."""
        if look := self.take(r"\?(<?)([=!])"):
            return Look(self.group_body(self.flags), negated=look[2] == "!", behind=bool(look[1]))
        if self.take(r"\?>"):
            return Group(self.group_body(self.flags), None)
        if switch := self.take(r"\?([ismu]*)(?:-([ism]+))?([:)])"):
            flags = (self.flags | set(switch[1])) - set(switch[2] or "")
            if switch[3] == ":":
                return self.group_body(flags)
            # In Oniguruma a bare (?i) opens a group that runs to the end of the one around it.
            if self.syntax == "oniguruma" and switch.start() > 1:
                return self.group_body(flags, is_closed=False)
            self.flags = flags
            return Chain(())
        if not self.take(r"\?P?<\w+>") and self.take(r"\?"):
            self.fail("this kind of group is not supported")
        self.group_count += 1
        number = self.group_count
        return Group(self.group_body(self.flags), number)

    def group_body(self, flags: frozenset[str], is_closed: bool = True) -> Node:
        outer_flags = self.flags
        self.flags = flags
        self.descend(1)
        body = Choice(self.alternatives().branches)
        if is_closed:
            self.expect(r"\)", "a ( has no )")
        self.descend(-1)
        self.flags = outer_flags
        return body

    def bracket(self) -> CharSet:
        self.descend(1)
        negated = self.take(r"\^")
        allowed = EVERYTHING  # The intersection of what came before each &&.
        members = []
        first = self.at  # A ] here is a member, and not the end.
        while self.at == first or not self.take(r"\]"):
            if posix := self.take(r"\[:(\^?)(\w+):\]"):
                members.append(~self.posix_class(posix[2]) if posix[1] else self.posix_class(posix[2]))
            elif self.syntax == "rust" and self.take("--|~~"):
                self.fail("set differences are not supported")
            elif self.syntax != "python" and self.take(r"\["):
                members.append(self.bracket())
            elif self.take("&&"):
                allowed &= CharSet.union(members)
                members = []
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
        if char != "\\":
            return char
        return "\b" if self.take("b") else self.escape()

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
            chars = self.shorthand(found[0].lower())
            return chars if found[0].islower() else ~chars
        char = self.expect(".", "it ends in a backslash")[0]
        if char.isascii() and char.isalnum() and char not in _CONTROLS:
            self.fail(f"\\{char} is not supported")
        return _CONTROLS.get(char, char)

    def shorthand(self, letter: str) -> CharSet:
        if letter == "s":
            return WHITESPACE
        return self.word() if letter == "w" else characters_with("Nd", self.unicode)

    def word(self) -> CharSet:
        word = word_characters(self.unicode)
        return word - CharSet.of("\u200c\u200d") if self.syntax == "oniguruma" else word

    def bare_word(self) -> CharSet:
        """Outside brackets, Oniguruma reads Latin-1 from another table."""
        return self.word() | CharSet.of("²³¹¼½¾") if self.syntax == "oniguruma" else self.word()

    def folded(self, chars: CharSet) -> CharSet:
        """The set with the other cases of its letters, if case is being ignored."""
        if "i" not in self.flags:
            return chars
        cased = _cased_beyond_ascii(self.unicode)
        if chars & cased not in (CharSet(), cased):
            self.fail("ignoring case is supported only for ASCII letters")
        touched = chars.holds(_CASE_FAMILIES).any(axis=1)
        return chars | CharSet.of("".join(map(chr, _CASE_FAMILIES[touched].flat)))


def _bounds(count: re.Match[str]) -> tuple[int, int | None]:
    """The least and the most repeats that `?`, `*`, `+`, `{n}`, `{n,}` or `{n,m}` allows."""
    if count[0] in _SIGNS:
        return _SIGNS[count[0]]
    least, comma, most = count.groups()
    if most:
        return int(least or 0), int(most)
    return int(least or 0), (None if comma else int(least))


@cache
def _cased_beyond_ascii(version: UnicodeVersion) -> CharSet:
    cased = CharSet.union(characters_with(name, version) for name in ("Lu", "Ll", "Lt"))
    return cased - CharSet.between(0, 127) - CharSet.of("".join(_ODD_CASES.values()))
