"""A text box that reports every keystroke, which `st.text_area` does not."""

from typing import Any

import streamlit as st

from pages.components import component
from pages.state import session
from pages.state.draft import Draft, max_bytes


def text_box(
    *,
    key: str | None = None,
    value: str | bytes = "",
    label: str = "Text",
    rows: int = 2,
    placeholder: str = "Type or paste any text",
    escapes: bool = True,
) -> bytes:
    """The text that follows the user from page to page or, with a key, a separate one that starts as `value`.

    The box starts with `rows` lines, and grows with its text to a little over twice that.
    """
    draft = session.visitor().draft if key is None else st.session_state.setdefault(f"draft-{key}", Draft(value))

    def on_type(typed: Any) -> None:
        draft.type(str(typed["text"]), bool(typed["escapes"]))

    data = {
        "label": label,
        "rows": rows,
        "placeholder": placeholder,
        "offerEscapes": escapes,
        "limit": max_bytes(),
        **draft.for_box(),
    }
    component.mount("text_box", data, key=f"box-{key or 'text'}", on_type=on_type)
    return draft.data
