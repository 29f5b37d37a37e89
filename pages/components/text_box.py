"""A text box that reports every keystroke, which `st.text_area` does not, and keeps its text for the visitor."""

from typing import Any

import streamlit as st

from mergescope import MergescopeError
from pages.components import component, safe
from pages.state import quotas, session
from pages.state.draft import Draft, as_bytes, max_bytes


def text_box(
    *,
    key: str | None = None,
    value: str | bytes = "",
    label: str = "Text",
    rows: int = 2,
    placeholder: str = "Type or paste any text",
    escapes: bool = True,
) -> bytes:
    """Draw the text that follows the visitor from page to page or, with a key, a separate one. Returns its bytes.

    A separate box shows `value`, an example, until it is edited. The box starts with `rows` lines, and grows with
    its text to about twice that.
    """
    visitor = session.visitor()
    draft = visitor.draft if key is None else _separate_draft(key, value, escapes)

    def on_type(typed: Any) -> None:
        text = str(typed["text"])
        try:
            quotas.admit_text(visitor, 2 * (len(text) - len(draft.data)))
            draft.type(text, bool(typed["escapes"]), str(typed["revision"]), int(typed["edit"]))
        except MergescopeError as error:
            draft.set(draft.data)  # The box goes back to what the server has.
            st.toast(safe.plain(str(error)), duration="long")

    data = {
        "label": label,
        "rows": rows,
        "placeholder": placeholder,
        "offerEscapes": escapes,
        "limit": max_bytes(),
        "visitor": visitor.id,
        **draft.for_box(),
    }
    component.mount("text_box", data, key=f"box-{key or 'text'}", on_type=on_type)
    return draft.data


def _separate_draft(key: str, example: str | bytes, escapes: bool) -> Draft:
    drafts = session.visitor().drafts
    draft = drafts.get(key)
    if draft is None or (draft.is_example and draft.data != as_bytes(example)):
        draft = drafts[key] = Draft(example, escapes)
    draft.escapes_allowed = escapes
    return draft


def is_example(key: str) -> bool:
    """Whether the box with this key still holds the `value` that the page gave it."""
    draft = session.visitor().drafts.get(key)
    return draft is None or draft.is_example


def set_box(key: str, text: str | bytes) -> None:
    """Replace what a box holds. Call it in a callback, or before the box is drawn."""
    session.visitor().drafts.setdefault(key, Draft("")).set(text)


def forget_box(key: str) -> None:
    """Empty a box for good, so that it starts from its `value` if it is drawn again."""
    session.visitor().drafts.pop(key, None)
