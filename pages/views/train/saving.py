"""Downloads of the current tokenizer in each format that can be written."""

import streamlit as st

from mergescope.analysis.convert import TARGETS, convert
from pages.components import downloads, layout, safe
from pages.state import kept, session


@layout.live
def saving() -> None:
    name = st.pills("Save as", list(TARGETS), format_func=lambda name: TARGETS[name].title, key=kept.key("save-as"))
    if name is None:
        return
    tokenizer = session.current()
    spinner = "Writing the copy, reading it back and comparing…"
    conversion = kept.computed("conversion", (tokenizer, name), lambda: convert(tokenizer, name), spinner)
    if conversion.loss:
        layout.message("warning", conversion.summary)
    else:
        layout.message("success" if conversion.verdict == "same" else "info", conversion.summary)
    for note in conversion.notes:
        safe.caption(layout.for_a_page(note), has_code=True)
    if conversion.arguments:
        arguments = "\n".join(f"{key}={value!a}," for key, value in conversion.arguments.items())
        is_short = len(conversion.arguments["special_tokens"]) < 20
        st.code(arguments, height="content" if is_short else 160, wrap_lines=True)

    consent = f"lossy-{name}-{session.current_label()}"
    if conversion.loss and not st.checkbox("Give me the lossy copy anyway", key=kept.key(consent)):
        return
    with st.container(horizontal=True):
        for file_name, data in conversion.files.items():
            downloads.button(f"Download {safe.plain(file_name)}", data, file_name, key=f"save-{file_name}")
