"""How a page keeps a visitor's work through a change of page or view, a reload and a reconnection.

    rule = st.selectbox("Split rule", RULES, key=kept.key("train-rule"))     # A widget.
    score = kept.values().get("quiz-score", 0)                               # Anything else.
    checkup = kept.computed("check", tokenizer, lambda: check(tokenizer))    # A result that follows its inputs.

    if st.button("Count"):                                                   # A result that waits for a button.
        kept.store("totals", inputs, count(*inputs))
    if totals := kept.stored("totals", inputs):
        with layout.result("totals", totals.is_current, "Press Count to bring them up to date."):
            draw(totals.value)

Text boxes (components/text_box.py) and uploads (components/uploads.py) keep their own contents.
Pages never use `st.session_state`, which a reload empties, except to read a widget's value in its callback.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import streamlit as st

from pages.state import quotas, session

Value = TypeVar("Value")

_MOST_WIDGETS = 1000  # Some keys are made from a visitor's input, so there is no end to them.
_DRAWN = "kept.drawn"  # In the session: the keys of the widgets that it has drawn.
_CHANGED = "kept.changed"  # In the session: the keys of those that were set, and have not been drawn since.


class Stored(NamedTuple):
    value: Any
    inputs: Any  # Those that it was computed from.
    is_current: bool  # Whether they equal the inputs on screen.


def key(name: str) -> str:
    """The `key=` for a Streamlit widget whose value is to be kept. Not for buttons, which have none."""
    widgets = session.visitor().widgets
    st.session_state.setdefault(_DRAWN, set()).add(name)
    changed = st.session_state.setdefault(_CHANGED, set())
    # The browser learns of a value only if it is set in the run that draws the widget. It shows the default otherwise.
    if name in st.session_state and name not in changed:
        widgets[name] = st.session_state[name]
    elif name in widgets:
        st.session_state[name] = widgets[name]
    changed.discard(name)
    if len(widgets) > _MOST_WIDGETS:
        del widgets[next(iter(widgets))]
    return name


def widget_value(name: str, default: Any = None) -> Any:
    """What a kept widget holds, even if it is on another page."""
    return st.session_state.get(name, session.visitor().widgets.get(name, default))


def set_widget(name: str, value: Any) -> None:
    """Change a kept widget. Call it in a callback, or before the widget is drawn."""
    session.visitor().widgets[name] = value
    st.session_state[name] = value
    st.session_state.setdefault(_CHANGED, set()).add(name)


def save_widgets() -> None:
    """Runs before each page, since the click that leaves a page may also bring a widget's last change."""
    widgets = session.visitor().widgets
    for name in st.session_state.get(_DRAWN, ()):
        if name in st.session_state:
            widgets[name] = st.session_state[name]


def values() -> dict[str, Any]:
    """A dict for whatever else a page must remember. Start each key with the page's name."""
    return session.visitor().values


def store(name: str, inputs: Any, value: Any) -> None:
    """Keep a result with the inputs that gave it. They are compared with `==`, so leave NumPy arrays out.

    Raises MergescopeError if a guest has no room for it.
    """
    quotas.keep_result(session.visitor(), name, inputs, value)


def stored(name: str, inputs: Any) -> Stored | None:
    """The last result kept under this name, whatever its inputs were, or None if there is none."""
    last = session.visitor().results.get(name)
    return None if last is None else Stored(last.value, last.inputs, last.inputs == inputs)


def computed(name: str, inputs: Any, compute: Callable[[], Value], spinner: str | None = "Working…") -> Value:
    """What `compute` returns. It runs again only when the inputs change."""
    last = stored(name, inputs)
    if last and last.is_current:
        return last.value
    with st.spinner(spinner) if spinner else nullcontext():
        value = compute()
        store(name, inputs, value)
    return value
