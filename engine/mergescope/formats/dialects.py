"""A pattern respelled for another engine."""

import re
from typing import Literal

from mergescope.spec import Pattern

# An escape, a class, an interval that is made possessive, or an anchor.
_PART = re.compile(r"\\U\w{8}|\\x\w\w|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d+,\d*\}\+|[$^]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:U|x(?=[89A-Fa-f]))((?<=U)\w{8}|\w\w)|\\.", re.DOTALL)


def in_dialect(pattern: Pattern, syntax: Literal["oniguruma", "rust"]) -> str:
    r"""`\U00020000` -> `\x{20000}`. In Oniguruma `\x84` is a byte, `$` ends a line and `{1,3}+` repeats."""
    if pattern.syntax == syntax:
        return pattern.source
    if pattern.syntax == "literal":
        return "".join(rf"\x{{{ord(character):X}}}" for character in pattern.source)
    anchors = {"^": "(?m:^)", "$": "(?m:$)"} if pattern.syntax == "oniguruma" else {"^": r"\A", "$": r"\z"}

    def respelled(part: re.Match[str]) -> str:
        if part[0].startswith("{"):
            return part[0][:-1]
        return anchors.get(part[0]) or _ESCAPE.sub(lambda e: rf"\x{{{int(e[1], 16):X}}}" if e[1] else e[0], part[0])

    return _PART.sub(respelled, pattern.source)
