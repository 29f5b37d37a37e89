"""The progress bar of a training run."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from mergescope.progress import Progress


@contextmanager
def progress_bar(*, is_shown: bool = True) -> Iterator[tuple[Progress | None, Progress | None]]:
    """Yields the callbacks for reading the text and for learning from it. The bar is gone afterwards."""
    if not is_shown:
        yield None, None
        return
    bar = st.progress(0.0, "Reading the text")

    def stage(label: str) -> Progress:
        return lambda done, total: bar.progress(min(done / total, 1.0) if total else 0.0, label)

    try:
        yield stage("Reading the text"), stage("Learning the vocabulary")
    finally:
        bar.empty()
