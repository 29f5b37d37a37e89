"""Diagnose: what is wrong with a tokenizer, why two differ, and how to repair one."""

import streamlit as st

from pages.components import layout
from pages.views.chat import conversation
from pages.views.diagnose import diagnosis, repairing
from pages.views.diagnose.choice import Patients

VIEWS = {
    "Diff two": diagnosis.diff_view,
    "Check one": diagnosis.check_view,
    "Explain ids": diagnosis.explain_view,
    "Fix a GGUF": repairing.fix_view,
    "Chat": conversation.chat_view,
}

layout.title("Diagnose", "Find out why the ids are wrong, see the shortest text that proves it, and repair the file.")
patients = Patients()
view = st.segmented_control(
    "What to do",
    list(VIEWS),
    default="Diff two" if patients.has_pair else "Check one",
    required=True,
    key=f"diagnose-view-{patients.has_pair}",
    label_visibility="collapsed",
)
VIEWS[view](patients)
