"""The notice, on every page, that the current tokenizer's file has errors."""

from weakref import WeakKeyDictionary

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.check import check
from mergescope.display import counted
from pages.components import layout
from pages.state import session
from pages.views.diagnose.choice import is_checking, show_check

_errors: WeakKeyDictionary[Tokenizer, list[str]] = WeakKeyDictionary()


def notice(diagnose: st.Page, shown: st.Page) -> None:
    """Each tokenizer is checked once. A keystroke reruns only its own part of a page, and never comes here."""
    if shown.title == diagnose.title and is_checking(session.current_label()):
        return
    tokenizer = session.visitor().entry.original
    if tokenizer not in _errors:
        _errors[tokenizer] = [finding.title for finding in check(tokenizer, errors_only=True).findings]
    if titles := _errors[tokenizer]:
        listed = "; ".join(titles[:3]) + ("; …" if len(titles) > 3 else "")
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            layout.message("error", f"{session.current_label()} has {counted(len(titles), 'error')}: {listed}")
            if st.button("See why", type="tertiary", icon=":material/arrow_forward:"):
                show_check(session.current_label())
                st.switch_page(diagnose)
