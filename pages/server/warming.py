"""Compiles the engine's kernels, or loads them from Numba's cache, in the background while the browser opens."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

import streamlit as st
from numba.core import event

from mergescope.analysis.diagnose.check import check
from mergescope.pipeline.warmup import warm_up
from pages.components import layout
from pages.server import hosting
from pages.state import session

# Numba fills this only when a kernel is not in its cache.
_compilations = event.RecordingListener()


def _warm() -> None:
    with event.install_listener("numba:compile", _compilations):
        warm_up()
        for sample in session.samples().values():  # The readers have kernels too.
            check(sample, errors_only=True)
    _compilations.buffer.clear()
    # Imported now, while the browser opens, these hold up no first view of another page.
    for name in ("pandas", "gguf", "plotly.graph_objects"):
        import_module(name)


_thread = threading.Thread(target=_warm, name="warm-up", daemon=True)


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    async with hosting.lifespan(app):
        _thread.start()
        yield


def wait() -> None:
    while _thread.is_alive() and not _compilations.buffer:
        _thread.join(0.1)
    if _thread.is_alive():
        layout.title("Welcome", "See what a tokenizer does to your text, and why.")
        with st.spinner("Compiling the engine for this computer. Only the first run has to.", show_time=True):
            _thread.join()
        st.rerun()
