"""Opens what a visitor typed, picked or linked to."""

import os
import threading
from weakref import WeakValueDictionary

import streamlit as st

import mergescope
from mergescope import MergescopeError, Tokenizer, sources
from pages.components import safe
from pages.server import hosting
from pages.state import session

# Only what anyone could fetch, so that a class opening one name shares one copy.
_PUBLIC: WeakValueDictionary[str, Tokenizer] = WeakValueDictionary()
_FETCHING = threading.Semaphore(2)  # Reading a file takes several times its size in memory.


def open_typed(typed: str) -> None:
    """A name or, unless the server is shared, a path."""
    source = typed.strip().strip("\"'")  # A file manager's "Copy as path" adds the quotes.
    if hosting.is_shared():
        if not sources.is_name(source):
            raise MergescopeError(
                "A shared server does not open its own files. Drop the file here, or give a name such as "
                "openai-community/gpt2."
            )
    elif os.path.lexists(os.path.expanduser(source)) or not sources.is_name(source):
        with st.spinner("Opening…"):
            session.add(mergescope.load(source))
        return
    open_name(source)


def open_name(name: str) -> str:
    """Never a path. Returns its label."""
    known = (entry.original for entry in session.visitor().entries.values() if entry.name == name)
    return session.add(next(known, None) or _PUBLIC.get(name) or _fetch(name), name=name)


def _fetch(name: str) -> Tokenizer:
    message = f"Fetching {safe.plain(name[:100])}…"
    bar = st.progress(0, message)

    def report(done: int, total: int | None) -> None:
        bar.progress(min(done / total, 1.0) if total else 0.0, f"{message} {done / 1e6:.1f} MB")

    try:
        if not hosting.is_shared():
            return mergescope.load(sources.fetch(name, progress=report))
        with _FETCHING:
            tokenizer = _PUBLIC.get(name) or mergescope.load(sources.fetch(name, progress=report, anonymous=True))
            return _PUBLIC.setdefault(name, tokenizer)
    finally:
        bar.empty()
