"""Which stretch of a long text a page draws."""

import streamlit as st

from mergescope.analysis.explore import windows
from mergescope.pipeline.trace.result import Trace
from pages.components import safe
from pages.state import kept


def choose(trace: Trace, size: int, *, key: str) -> windows.Window:
    """A text of up to `size` bytes is drawn whole. A longer one gets a control for moving through it."""
    count = windows.window_count(trace, size)
    # Always there, so that what follows keeps its place on the page as a text grows.
    with st.container(horizontal=True, vertical_alignment="center", key=f"{key}-window"):
        if count == 1:
            return windows.window(trace, size, 0)
        kept.set_widget(key, min(kept.widget_value(key, 1), count))
        label = f"Part, of {count:,}"
        part = st.number_input(label, 1, count, key=kept.key(key), width=150, label_visibility="collapsed")
        view = windows.window(trace, size, part - 1)
        place = f"bytes {view.start:,} to {view.end:,}"
        safe.caption(f"Part {part:,} of {count:,} is drawn: {place}. The counts cover the whole text.")
    return view
