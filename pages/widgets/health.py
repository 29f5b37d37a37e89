"""The notice, on every page, that the current tokenizer's file has errors."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from weakref import WeakKeyDictionary

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.check import check
from mergescope.display import counted
from pages.widgets import layout, safe, session

_checker = ThreadPoolExecutor(1, "check")
_checks: WeakKeyDictionary[Tokenizer, Future[list[str]]] = WeakKeyDictionary()


def _errors(tokenizer: Tokenizer) -> list[str]:
    return [finding.title for finding in check(tokenizer, errors_only=True).findings]


def notice(diagnose: st.Page | None) -> None:
    """Each tokenizer is checked once, in the background, so that no page and no keystroke waits for it."""
    tokenizer = session.visitor().entry.original
    if tokenizer not in _checks:
        _checks[tokenizer] = _checker.submit(_errors, tokenizer)
        wait([_checks[tokenizer]], timeout=0.2)
    checking = _checks[tokenizer]
    if not checking.done():
        _rerun_when_done(checking)
        return
    with layout.errors_shown():
        if titles := checking.result():
            listed = "; ".join(titles[:3]) + ("; …" if len(titles) > 3 else "")
            with st.container(horizontal=True, vertical_alignment="center", key="health"):
                safe.notice("error", f"{session.current_label()} has {counted(len(titles), 'error')}: {listed}")
                if diagnose:
                    st.page_link(diagnose, label="Diagnose", icon=":material/arrow_forward:")


@st.fragment(run_every=0.5)
def _rerun_when_done(checking: Future[list[str]]) -> None:
    if checking.done():
        st.rerun()
