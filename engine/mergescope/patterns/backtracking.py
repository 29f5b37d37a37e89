"""Split with the `regex` package, for the rare pattern that has no automaton."""

import time
from collections.abc import Iterator
from functools import lru_cache

import regex

from mergescope.errors import MergescopeError
from mergescope.limits import PATTERN_SECONDS
from mergescope.patterns.automaton import cuts_between, keeps
from mergescope.patterns.parser import parse
from mergescope.patterns.tree import Anchor, Backreference, Chain, Choice, Group, Look, Node, Repeat
from mergescope.spec import Pattern, Split
from mergescope.unicode.charset import CharSet

_MOST_RANGES = 200_000


def _source(node: Node) -> str:
    """The tree with every class written out, so that `regex`'s own dialect and Unicode version play no part."""
    match node:
        case CharSet():
            ranges = "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in node.ranges())
            return f"[{ranges}]" if ranges else "(?!)"
        case Chain(parts):
            return "".join(map(_source, parts))
        case Choice(options):
            return f"(?:{'|'.join(map(_source, options))})"
        case Repeat(body, least, most, lazy):
            count = f"{{{least},{'' if most is None else most}}}"
            return f"(?:{_source(body)}){count}{'?' if lazy else ''}"
        case Look(body, negated, behind):
            return f"(?{'<' if behind else ''}{'!' if negated else '='}{_source(body)})"
        case Group(body, number):
            return f"(?>{_source(body)})" if number is None else f"(?P<group{number}>{_source(body)})"
        case Backreference(number):
            return f"(?P=group{number})"
        case Anchor(at):
            return r"\A" if at == "start" else r"\Z"


def _size(node: Node) -> int:
    """How many ranges `regex` will hold. It unrolls the required part of a repeat."""
    match node:
        case CharSet():
            return len(node.edges) // 2 + 1
        case Chain(parts) | Choice(parts):
            return 1 + sum(map(_size, parts))
        case Repeat(body, least):
            return (least + 1) * _size(body)
        case Look(body) | Group(body):
            return _size(body)
    return 1


@lru_cache(maxsize=64)
def compile_pattern(pattern: Pattern) -> regex.Pattern[str]:
    branches = parse(pattern).branches
    if _size(Choice(branches)) > _MOST_RANGES:
        raise MergescopeError(f"the pattern {pattern.source[:200]!r} is too large to run")
    try:
        return regex.compile("|".join(f"(?P<branch{i}>{_source(node)})" for i, node in enumerate(branches)))
    except regex.error as error:
        raise MergescopeError(f"the pattern {pattern.source[:200]!r} cannot be run: {error.msg}") from None


def deadline_for(size: int) -> float:
    """The time by which a text of this many bytes must be split."""
    return time.monotonic() + PATTERN_SECONDS * (1 + size / 100_000)


def _segments(pattern: Pattern, text: str, deadline: float) -> Iterator[tuple[int, int, int]]:
    """Matches and the gaps between them, as (start, end, branch). An empty match cannot touch the match before it."""
    search = compile_pattern(pattern).search
    position = 0  # Where the search goes on.
    done = 0
    last_end = -1  # Of the last match.
    while position <= len(text) and (found := search(text, position, timeout=max(deadline - time.monotonic(), 1e-6))):
        start, end = found.span()
        position = end + 1 if start == end else end
        if start < end or start != last_end:
            if done < start:
                yield done, start, -1
            yield start, end, int(str(found.lastgroup).removeprefix("branch"))
            done = end
            last_end = end
    if done < len(text):
        yield done, len(text), -1


def split_text(split: Split, text: str, deadline: float) -> list[list[int]]:
    """The [start, end, branch] of each piece, in characters. Empty matches are included."""
    pieces: list[list[int]] = []
    was_match = False
    try:
        for start, end, branch in _segments(split.pattern, text, deadline):
            if pieces and not cuts_between(split, was_match, branch >= 0):
                pieces[-1][1] = end
            else:
                pieces.append([start, end, branch])
            was_match = branch >= 0
    except (TimeoutError, MemoryError):
        raise MergescopeError(
            f"the pattern {split.pattern.source[:200]!r} backtracks too much on this text, and was stopped"
        ) from None
    return [piece for piece in pieces if keeps(split, piece[2] >= 0)]
