"""A progress bar for a pass over a corpus, with a button that cancels it. Any page can use it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from mergescope.progress import Progress
from pages.state import kept

_SECONDS_BETWEEN_UPDATES = 0.1


@contextmanager
def progress_bar(key: str, text: str) -> Iterator[Progress]:
    """Gives the function to report bytes to. Any click cancels, since Streamlit then ends the run at its next call."""
    holder = st.empty()
    with holder.container(horizontal=True, vertical_alignment="center"):
        st.button("Cancel")
        bar = st.progress(0.0, text)
    updated = 0.0

    def progress(done: int, total: int | None) -> None:
        nonlocal updated
        if time.monotonic() - updated > _SECONDS_BETWEEN_UPDATES:
            updated = time.monotonic()
            bar.progress(min(done / (total or 1), 1.0), f"{done / 1e6:,.0f} of {(total or 0) / 1e6:,.0f} MB")

    def finish() -> None:
        kept.values().pop(f"{key}-running", None)
        holder.empty()

    # What Streamlit raises to end a run is no `Exception`. So the flag stays set then, and only then.
    kept.values()[f"{key}-running"] = True
    try:
        yield progress
    except Exception:
        finish()
        raise
    finish()


def was_cancelled(key: str) -> bool:
    """Whether the last `progress_bar` with this key was cancelled. It says so only once."""
    return bool(kept.values().pop(f"{key}-running", False))
