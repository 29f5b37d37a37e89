"""Diagnose: what is wrong with a tokenizer, why two differ, and how to repair one."""

import streamlit as st

from pages.components import layout
from pages.server import hosting
from pages.state import kept
from pages.views.diagnose import check, diff, explain, fix, sweep, verify
from pages.views.diagnose.choice import CHECK_VIEW, DIFF_VIEW, FIX_VIEW, VIEW_WIDGET, TokenizerChoice

views = {
    DIFF_VIEW: diff.diff_view,
    CHECK_VIEW: check.check_view,
    "Check installed": sweep.sweep_view,
    "Explain ids": explain.explain_view,
    "Verify a program": verify.verify_view,
    FIX_VIEW: fix.fix_view,
}
if not hosting.is_owner():
    del views["Check installed"]

layout.title("Diagnose", "Find out why the ids are wrong, see the shortest text that proves it, and repair the file.")
choice = TokenizerChoice()
# Only the first view depends on what is open. After that it changes when the visitor says so.
if kept.widget_value(VIEW_WIDGET) not in views:
    kept.set_widget(VIEW_WIDGET, DIFF_VIEW if choice.has_pair else CHECK_VIEW)
view = st.segmented_control(
    "What to do", list(views), required=True, key=kept.key(VIEW_WIDGET), label_visibility="collapsed"
)
views[view or CHECK_VIEW](choice)
