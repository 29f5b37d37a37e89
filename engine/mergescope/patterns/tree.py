"""A regular expression as a tree. Dialects, flags and Unicode versions are resolved: only plain sets remain."""

from dataclasses import dataclass
from typing import Literal

from mergescope.unicode.charset import CharSet


@dataclass(frozen=True)
class Chain:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """The first option that leads to a match wins."""

    options: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    body: "Node"
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True)
class Look:
    body: "Node"
    negated: bool = False
    behind: bool = False


@dataclass(frozen=True)
class Group:
    body: "Node"
    number: int | None  # None for an atomic group, which gives nothing back.


@dataclass(frozen=True)
class Backreference:
    number: int


@dataclass(frozen=True)
class Anchor:
    at: Literal["start", "end"]


Node = CharSet | Chain | Choice | Repeat | Look | Group | Backreference | Anchor


@dataclass(frozen=True)
class Parsed:
    branches: tuple[Node, ...]  # The alternatives at the top level.
    names: tuple[str, ...]  # How each was written.


def can_be_empty(node: Node) -> bool:
    match node:
        case CharSet():
            return False
        case Chain(parts):
            return all(map(can_be_empty, parts))
        case Choice(options):
            return any(map(can_be_empty, options))
        case Repeat(body, least):
            return least == 0 or can_be_empty(body)
        case Group(body):
            return can_be_empty(body)
    return True


def one_character(node: Node) -> CharSet | None:
    """The set that a node stands for, if it always matches exactly one character."""
    match node:
        case CharSet():
            return node
        case Chain((only,)) | Group(only) | Repeat(only, 1, 1):
            return one_character(only)
        case Choice(options):
            sets = [chars for option in options if (chars := one_character(option)) is not None]
            return CharSet.union(sets) if len(sets) == len(options) else None
    return None
