"""Picks the column that holds the text, and the one that names the group."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from mergescope.errors import MergescopeError

USUAL_NAMES = ("text", "content")
NO_GROUP = "(none)"


class Wanted(NamedTuple):
    """Column names as the user gave them. Letter case and the spaces around a name do not matter."""

    text: str | None
    group: str | None

    def text_among(self, names: Collection[str]) -> str | None:
        wanted = USUAL_NAMES if self.text is None else (self.text,)
        return next((found for name in wanted if (found := _find(name, names)) is not None), None)

    def choose(self, file: str, names: Collection[str], textual: Collection[str]) -> tuple[str, str | None]:
        """The text's column and the group's. With no name to go by, the only `textual` column is the text."""
        text = self.text_among(names)
        if text is None and self.text is None and len(textual) == 1:
            [text] = textual
        if text is None:
            lack = f"has no column called {self.text or USUAL_NAMES[0]!r}"
            raise MergescopeError(f"{file} {lack}. Choose the column that holds the text: {_listed(names)}.")
        group = None if self.group is None else _find(self.group, names)
        if self.group is not None and group is None:
            raise MergescopeError(f"{file} has no column {self.group!r} to group by. It has {_listed(names)}.")
        return text, group


def group_name(value: object) -> str:
    return NO_GROUP if value is None else str(value).strip() or NO_GROUP


def _find(wanted: str, names: Collection[str]) -> str | None:
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.strip().casefold()), None)


def _listed(names: Iterable[str]) -> str:
    return ", ".join([repr(name[:40]) for name in names][:30]) or "none"
