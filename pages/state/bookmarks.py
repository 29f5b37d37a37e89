"""How to open a tokenizer again, from a link or after the server has restarted."""

from typing import Any, NamedTuple

from mergescope import MergescopeError
from pages.state import opening, session
from pages.state.visitors import Entry

SWITCHES = ("bos", "eos", "dummy_space")


class Bookmark(NamedTuple):
    """A dropped or trained tokenizer has neither a name nor a path, and cannot be opened again."""

    label: str
    name: str | None
    path: str | None
    runtime: str | None  # If it is not the one that the files open with.
    switches: dict[str, bool]


def bookmark_of(label: str, entry: Entry) -> Bookmark:
    return Bookmark(label, entry.name, entry.path, entry.other_runtime, entry.switches)


def from_browser(stored: Any) -> Bookmark | None:
    """The bookmark in some JSON that a browser kept, or None if it has another shape."""
    match stored:
        case [str(label), str() | None as name, str() | None as path, str() | None as runtime, dict(switches)]:
            known = {setting: bool(switches[setting]) for setting in SWITCHES if setting in switches}
            return Bookmark(label[:200], name and name[:500], path and path[:5000], runtime and runtime[:50], known)
    return None


def reopen(bookmark: Bookmark) -> str:
    """Put it in the sidebar with its switches, and pick it. Returns its label."""
    entries_before = set(session.visitor().entries)
    if bookmark.name:
        label = opening.open_name(bookmark.name)
    elif bookmark.path:
        label = opening.open_path(bookmark.path)
    else:
        raise MergescopeError(f"{bookmark.label} was dropped or trained here. Drop or train it again.")
    if bookmark.runtime:
        first_label = label
        label = opening.open_runtime(first_label, bookmark.runtime)
        if first_label not in entries_before and first_label != label:
            session.remove(first_label)
    for setting, value in bookmark.switches.items():
        session.visitor().entries[label].switch(setting, value)
    return label
