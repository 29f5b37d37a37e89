"""The two ways to give a request on the Chat page: turn by turn, or as JSON."""

import json
from typing import Any

import streamlit as st

from mergescope.analysis.chat import EXAMPLE
from mergescope.analysis.chat.battery import battery
from mergescope.analysis.inputs import as_text
from pages.components.text_box import forget_box, set_box, text_box
from pages.state import kept

_ROLES = ("system", "user", "assistant", "tool")
_MOST_TURNS = 30
_JSON_BOX = "chat-json"
_EXAMPLES = {
    "A tool call and its result": "a tool's result",
    "Reasoning in an earlier turn": "earlier reasoning",
    "Content as a list of parts": "content as parts",
    "A document": "a document",
    "An example to train on": "finished reasoning",
}


def turns() -> dict[str, Any]:
    """Draw a box for each turn, and return them as a request."""
    # Each turn has a number for life, so that its text stays with it when another is added or removed.
    numbers: list[int] = kept.values().setdefault("chat-turns", list(range(len(EXAMPLE))))
    messages = [_turn(numbers, place) for place in range(len(numbers))]
    is_full = len(numbers) >= _MOST_TURNS
    following = "assistant" if messages[-1]["role"] == "user" else "user"
    with st.container(horizontal=True):
        st.button("Add a turn", on_click=_add, args=[numbers, len(numbers), following], disabled=is_full)
        if messages[0]["role"] != "system":
            st.button("Add a system message", on_click=_add, args=[numbers, 0, "system"], disabled=is_full)
    kept.values()["chat-messages"] = messages
    return {"messages": messages}


def pasted() -> bytes:
    """Draw the box for a request's JSON, and return what it holds. Until it is edited, it shows the turns."""
    start = {"messages": kept.values().get("chat-messages", EXAMPLE)}
    document = text_box(key=_JSON_BOX, value=_as_json(start), label="Request", rows=12, escapes=False)
    st.selectbox(
        "Example",
        list(_EXAMPLES),
        None,
        key="chat-example",
        on_change=_load_example,
        placeholder="Replace it with an example",
        label_visibility="collapsed",
    )
    return document


def _turn(numbers: list[int], place: int) -> dict[str, str]:
    number = numbers[place]
    example = EXAMPLE[number] if number < len(EXAMPLE) else {"role": _ROLES[0], "content": ""}
    label = f"Message {place + 1}"
    role_key = f"chat-role-{number}"
    if kept.widget_value(role_key) is None:
        kept.set_widget(role_key, example["role"])
    with st.container(horizontal=True, wrap=False, gap="xsmall", key=f"chat-turn-{number}"):
        role = st.selectbox(
            f"Role of message {place + 1}", _ROLES, key=kept.key(role_key), label_visibility="collapsed", width=120
        )
        content = text_box(
            key=f"chat-{number}", value=example["content"], label=label, rows=1, placeholder="", escapes=False
        )
        st.button(
            "✕",
            key=f"chat-remove-{number}",
            help=f"Remove message {place + 1}",
            on_click=_remove,
            args=[numbers, number],
            type="tertiary",
            disabled=len(numbers) == 1,
        )
    return {"role": role, "content": as_text(content)}


def _add(numbers: list[int], place: int, role: str) -> None:
    number = max(*numbers, len(EXAMPLE) - 1) + 1
    numbers.insert(place, number)
    kept.set_widget(f"chat-role-{number}", role)


def _remove(numbers: list[int], number: int) -> None:
    if number in numbers and len(numbers) > 1:
        numbers.remove(number)
        forget_box(f"chat-{number}")


def _load_example() -> None:
    if name := st.session_state["chat-example"]:
        set_box(_JSON_BOX, _as_json(battery()[_EXAMPLES[name]]))
        st.session_state["chat-example"] = None


def _as_json(body: dict[str, Any]) -> str:
    return json.dumps(body, ensure_ascii=False, indent=2)
