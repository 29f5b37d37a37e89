"""Diagnose: what is wrong with a tokenizer, why two differ, and how to repair one."""

import streamlit as st

from pages.components import layout
from pages.views.chat import conversation
from pages.views.diagnose import check, diff, explain, fix
from pages.views.diagnose.choice import Choice

VIEWS = {
    "Diff two": diff.diff_view,
    "Check one": check.check_view,
    "Explain ids": explain.explain_view,
    "Fix a GGUF": fix.fix_view,
    "Chat": conversation.chat_view,
}

layout.title("Diagnose", "Find out why the ids are wrong, see the shortest text that proves it, and repair the file.")
choice = Choice()
view = st.segmented_control(
    "What to do",
    list(VIEWS),
    default="Diff two" if choice.has_pair else "Check one",
    required=True,
    key=f"diagnose-view-{choice.has_pair}",
    label_visibility="collapsed",
)
VIEWS[view](choice)
