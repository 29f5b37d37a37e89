"""Downloads of the current tokenizer in each format that can be written."""

import streamlit as st

from mergescope.analysis.convert import TARGETS, Conversion, convert
from pages.widgets import downloads, layout, safe, session


def _converted(name: str) -> Conversion:
    """The last conversion is kept, since checking a large one takes seconds."""
    wanted = session.current(), name
    if st.session_state.get("conversion", (None,))[0] != wanted:
        with st.spinner("Writing the copy, reading it back and comparing…"):
            st.session_state["conversion"] = wanted, convert(*wanted)
    return st.session_state["conversion"][1]


@layout.live
def saving() -> None:
    name = st.segmented_control("Save as", list(TARGETS), format_func=lambda name: TARGETS[name].title, key="save-as")
    if name is None:
        return
    conversion = _converted(name)
    safe.notice(
        "warning" if conversion.loss else "success" if conversion.verdict == "same" else "info",
        conversion.summary.replace("`", ""),
    )
    for note in conversion.notes:
        safe.caption(note.replace("`", ""))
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
