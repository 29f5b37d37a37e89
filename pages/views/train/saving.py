"""Downloads of the current tokenizer in each format that can be written."""

import re
from weakref import WeakKeyDictionary

import streamlit as st

from mergescope.analysis.convert import TARGETS, Conversion, convert
from pages.components import downloads, layout, safe
from pages.state import session


def _converted(name: str) -> Conversion:
    """The last conversion is kept, since checking a large one takes seconds."""
    tokenizer = session.current()
    kept = st.session_state.get("conversion", {}).get(tokenizer)
    if kept is None or kept.format != name:
        with st.spinner("Writing the copy, reading it back and comparing…"):
            kept = convert(tokenizer, name)
        st.session_state["conversion"] = WeakKeyDictionary({tokenizer: kept})
    return kept


def _prose(text: str) -> str:
    return re.sub("`(.*?)`", r"“\1”", text)


@layout.live
def saving() -> None:
    name = st.segmented_control("Save as", list(TARGETS), format_func=lambda name: TARGETS[name].title, key="save-as")
    if name is None:
        return
    conversion = _converted(name)
    safe.notice(
        "warning" if conversion.loss else "success" if conversion.verdict == "same" else "info",
        _prose(conversion.summary),
    )
    for note in conversion.notes:
        safe.caption(_prose(note))
    if conversion.arguments:
        st.code(
            "\n".join(f"{key}={value!a}," for key, value in conversion.arguments.items()),
            height="content" if len(conversion.arguments["special_tokens"]) < 20 else 160,
            wrap_lines=True,
        )
    if conversion.loss and not st.checkbox(
        "Give me the lossy copy anyway", key=f"lossy-{name}-{session.current_label()}"
    ):
        return
    with st.container(horizontal=True):
        for file_name, data in conversion.files.items():
            downloads.button(f"Download {safe.plain(file_name)}", data, file_name, key=f"save-{file_name}")
