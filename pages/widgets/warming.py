"""Compiles or loads the engine's kernels in the background, while the browser opens."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from mergescope.pipeline.warmup import warm_up

from pages.widgets import hosting, layout

# Loading from Numba's cache is over well within this.
_QUIET_SECONDS = 2.0
_thread = threading.Thread(target=warm_up, name="warm-up", daemon=True)


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    async with hosting.lifespan(app):
        _thread.start()
        yield


def wait() -> None:
    if not _thread.is_alive():
        return
    _thread.join(_QUIET_SECONDS)
    if _thread.is_alive():
        with (message := st.empty()).container():
            layout.title("mergescope", "See what a tokenizer does to your text, and why.")
            with st.spinner("Compiling the engine for this computer. Only the first run has to.", show_time=True):
                _thread.join()
        message.empty()
