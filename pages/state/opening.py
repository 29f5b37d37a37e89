"""Opens what a visitor typed, picked or linked to."""

import os
import threading
from weakref import WeakValueDictionary

import streamlit as st

import mergescope
from mergescope import MergescopeError, Tokenizer, sources
from mergescope.loading import with_runtime
from pages.components.progress import progress_bar
from pages.server import hosting
from pages.state import session
from pages.state.visitors import Entry

# Only what anyone could fetch, so that a class opening one name shares one copy.
_PUBLIC: WeakValueDictionary[str, Tokenizer] = WeakValueDictionary()
_FETCHING = threading.Semaphore(2)  # Reading a file takes several times its size in memory.


def open_typed(typed: str) -> str:
    """Open a name or, for the owner, a path. Returns its label."""
    source = typed.strip().strip("\"'")  # A file manager's "Copy as path" adds the quotes.
    is_path = not sources.is_name(source) or (hosting.is_owner() and os.path.lexists(os.path.expanduser(source)))
    return open_path(source) if is_path else open_name(source)


def open_path(path: str) -> str:
    """Open a file or folder on this computer. Returns its label."""
    if not hosting.is_owner():
        who = "A shared server" if hosting.is_shared() else "Without its secret, this server"
        raise MergescopeError(
            f"{who} does not open its own files. Drop the file here, or give a name such as openai-community/gpt2."
        )
    visitor = session.visitor()
    with st.spinner("Opening…"):
        tokenizer = mergescope.load(path)
        return session.add_entry(visitor, Entry(tokenizer, path=os.path.abspath(os.path.expanduser(path))))


def open_name(name: str) -> str:
    """Open a sample, a file from the command line or a name to fetch, but never a path. Returns its label."""
    visitor = session.visitor()
    known = (entry.first_opened for entry in visitor.entries.values() if entry.name == name)
    tokenizer = next(known, None) or _fetch(name)
    return session.add_entry(visitor, Entry(tokenizer, name))


def open_runtime(label: str, runtime: str) -> str:
    """Open a tokenizer's files as another program reads them, beside the first. Returns the new label."""
    visitor = session.visitor()
    entry = visitor.entries[label]
    for other in visitor.entries.values():
        if other.first_opened is entry.first_opened and other.original.spec.about.runtime == runtime:
            return session.add_entry(visitor, other)
    with st.spinner("Opening…"):
        return session.add_entry(visitor, entry.under_runtime(with_runtime(entry.first_opened, runtime)))


def _fetch(name: str) -> Tokenizer:
    with progress_bar() as bar:
        report = bar.stage(f"Fetching {name[:100]}…", in_bytes=True)
        if hosting.is_owner():
            return mergescope.load(sources.fetch(name, progress=report))
        if known := _PUBLIC.get(name):
            return known
        with _FETCHING:
            tokenizer = _PUBLIC.get(name) or mergescope.load(sources.fetch(name, progress=report, anonymous=True))
            return _PUBLIC.setdefault(name, tokenizer)
