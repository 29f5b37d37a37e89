"""A text box that reports every keystroke, which `st.text_area` does not."""

from typing import Any

from pages.components import component
from pages.state import session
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
    """The text that follows the user from page to page or, with a key, a separate one that starts as `value`.

    The box starts with `rows` lines, and grows with its text to a little over twice that.
    """
    visitor = session.visitor()
    if key is not None and key not in visitor.drafts:
        visitor.drafts[key] = Draft(value)
    draft = visitor.draft if key is None else visitor.drafts[key]
    # An example that nobody has edited follows `value`.
    if key is not None and draft.is_example and draft.data != as_bytes(value):
        draft = visitor.drafts[key] = Draft(value)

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
