"""Progress bars. Any click ends the work behind one, since Streamlit then stops the run at the bar's next move."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from mergescope.progress import Progress
from pages.components import safe
from pages.state import kept

_SECONDS_BETWEEN_MOVES = 0.1  # Each move has the browser draw the page again.


class ProgressBar:
    """One bar, which may show several stages in turn."""

    def __init__(self) -> None:
        self._place = st.empty()
        self._moved_at = 0.0

    def stage(self, label: str, *, in_bytes: bool = False) -> Progress:
        """The `progress` to give to a library call. With `in_bytes`, the bar also says how much is done."""

        def move(done: int, total: int | None) -> None:
            if time.monotonic() - self._moved_at > _SECONDS_BETWEEN_MOVES:
                self._moved_at = time.monotonic()
                text = f"{label} {done / 1e6:,.1f} MB" if in_bytes else label
                self._place.progress(min(done / total, 1.0) if total else 0.0, safe.plain(text))

        move(0, None)
        return move

    def remove(self) -> None:
        self._place.empty()


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    """A bar that is gone afterwards."""
    bar = ProgressBar()
    try:
        yield bar
    finally:
        bar.remove()


@contextmanager
def cancellable(key: str, label: str) -> Iterator[Progress]:
    """A bar for a pass over a corpus, with a button that cancels it. Gives the function to report bytes to."""
    holder = st.empty()
    with holder.container(horizontal=True, vertical_alignment="center"):
        st.button("Cancel")
        bar = ProgressBar()

    def finish() -> None:
        kept.values().pop(f"{key}-running", None)
        holder.empty()

    # What Streamlit raises to end a run is no `Exception`. So the flag stays set then, and only then.
    kept.values()[f"{key}-running"] = True
    try:
        yield bar.stage(label, in_bytes=True)
    except Exception:
        finish()
        raise
    finish()


def was_cancelled(key: str) -> bool:
    """Whether the last `cancellable` with this key was cancelled. It says so only once."""
    return bool(kept.values().pop(f"{key}-running", False))
