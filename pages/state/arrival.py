"""Joins a new Streamlit session to the work that its browser tab had before.

The tab also keeps a note of what is open. If the server has restarted and knows the tab no more, that is opened again.
"""

from typing import Any
from uuid import uuid4

import streamlit as st

from mergescope import MergescopeError
from pages.components import component, layout, safe
from pages.server import hosting
from pages.state import bookmarks, session, visitors
from pages.state.bookmarks import Bookmark
from pages.state.visitors import Visitor

_MOST_REOPENED = 30
_TO_REOPEN = "arrival.to-reopen"  # In `Visitor.values`: the bookmarks that are not open yet.
_PROBLEMS = "arrival.problems"  # In `Visitor.values`: why, for each label.
_CURRENT = "arrival.current"  # In `Visitor.values`: the label that was picked.


def greet() -> None:
    """Stop a session's first run until the tab has said who it is. That takes one round trip."""
    if session.has_arrived():
        return
    if "Mozilla" not in st.context.headers.get("User-Agent", ""):  # A program, which would never answer.
        session.arrive(None)
        return
    question = st.session_state.setdefault("arrival-question", uuid4().hex)
    component.mount("arrival", {"question": question}, key="arrival-hello", on_hello=_on_hello)
    st.stop()


def _on_hello(hello: Any) -> None:
    if session.has_arrived():
        return
    known = visitors.find(str(hello.get("id")))
    session.arrive(known.duplicate() if known and hello.get("isDuplicate") else known)
    visitor = session.visitor()
    if not known and hello.get("id"):
        marks = map(bookmarks.from_browser, list(hello.get("tokenizers") or ())[:_MOST_REOPENED])
        visitor.values[_TO_REOPEN] = [mark for mark in marks if mark]
        visitor.values[_CURRENT] = str(hello.get("label"))[:200]
        visitor.parse_special = bool(hello.get("parseSpecial", True))
    # What failed before is tried again, since the tab may have been given the secret meanwhile.
    visitor.values[_PROBLEMS] = {}


def reopen_after_restart() -> None:
    """Open again what has a name or a path, and say what is still missing."""
    visitor = session.visitor()
    waiting: list[Bookmark] = visitor.values.get(_TO_REOPEN, [])
    problems: dict[str, str] = visitor.values.get(_PROBLEMS, {})
    for mark in reversed(waiting.copy()):
        if mark.label not in problems:
            _reopen(visitor, mark)
        elif not (mark.name or mark.path) and mark.label in visitor.entries:  # It has been dropped again.
            waiting.remove(mark)
    if waiting:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            safe.notice("warning", _what_is_missing(waiting, problems), has_code=True)
            st.button("Dismiss", type="tertiary", on_click=waiting.clear)


def _what_is_missing(waiting: list[Bookmark], problems: dict[str, str]) -> str:
    lines = ["The server has restarted or cleared its memory, and not everything could be brought back."]
    named = [mark.label for mark in waiting if mark.name or mark.path]
    if named and not hosting.is_owner() and not hosting.is_shared():
        lines.append(f"For {', '.join(named)}: open the new address that mergescope printed, then reload this page.")
    else:
        lines += [f"{label}: {problems[label]}" for label in named]
    if files := [mark.label for mark in waiting if mark.label not in named]:
        lines.append(f"Drop or train these again: {', '.join(files)}.")
    return "\n".join(lines)


def _reopen(visitor: Visitor, mark: Bookmark) -> None:
    current = visitor.label
    try:
        label = bookmarks.reopen(mark)
    except MergescopeError as error:
        visitor.values[_PROBLEMS][mark.label] = layout.for_a_page(str(error))
        return
    visitor.values[_TO_REOPEN].remove(mark)
    visitor.label = label if mark.label == visitor.values[_CURRENT] else current


def leave_note() -> None:
    """Give the tab its id, and the note of what is open."""
    visitor = session.visitor()
    labels = [label for label in visitor.entries if label in session.in_use()]
    marks = [bookmarks.bookmark_of(label, visitor.entries[label]) for label in labels]
    waiting = visitor.values.get(_TO_REOPEN, [])
    note = {
        "id": visitor.id,
        "tokenizers": [list(mark) for mark in (*marks, *waiting)],
        "label": visitor.label,
        "parseSpecial": visitor.parse_special,
    }
    component.mount("arrival", {"note": note}, key="arrival-note", on_reconnect=lambda _: None)
