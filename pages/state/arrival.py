"""Joins a new Streamlit session to the work that its browser tab had before."""

from typing import Any

import streamlit as st

from pages.components import component
from pages.state import session, visitors


def greet() -> None:
    """Stops a session's first run until the tab has said who it is. That takes one round trip."""
    # A client with no cookies at all is a program, or a browser that allows no storage.
    if not session.has_arrived() and not st.context.cookies:
        session.arrive(None)
    data = {"id": session.visitor().id} if session.has_arrived() else {}
    with st.container(key="arrival"):
        component.mount("arrival", data, key="arrival-tab", on_hello=_on_hello)
    if not session.has_arrived():
        st.stop()


def _on_hello(hello: Any) -> None:
    if session.has_arrived():
        return
    known = visitors.find(str(hello.get("id")))
    session.arrive(known.duplicate() if known and hello.get("isDuplicate") else known)
