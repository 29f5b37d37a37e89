"""Compare's view of a corpus: choosing it, and counting it with a progress bar."""

import time
from typing import NamedTuple

import streamlit as st

from mergescope import MergescopeError, Tokenizer
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.passages import CAVEAT, sample_corpus
from mergescope.analysis.compare.statistics import Statistics
from mergescope.corpus import Corpus
from mergescope.report.prose import listed
from pages.components import layout, safe
from pages.server import hosting
from pages.state import kept, session
from pages.views.compare import corpus_results
from pages.views.compare.picker import pick_corpus

_GUEST_THREADS = 2
_SECONDS_BETWEEN_UPDATES = 0.1


class _CountedCorpus(NamedTuple):
    description: str  # What was counted.
    statistics: Statistics


def draw(tokenizers: dict[str, Tokenizer]) -> None:
    """Any click stops a count, since Streamlit then ends this run at its next update of the progress bar."""
    choice = pick_corpus("corpus", grouping=True)
    inputs = (list(tokenizers.items()), choice if choice.sources else None, session.parse_special())
    controls = st.container(horizontal=True, vertical_alignment="center")
    asked = controls.button("Count", type="primary", disabled=not choice.sources)
    asked_for_sample = not choice.sources and controls.button("Try the sample passages")
    with st.container(), layout.errors_shown():
        if asked:
            statistics = _count(tokenizers, choice.corpus())
            kept.store("compare-corpus", inputs, _CountedCorpus(f"Counted: {listed(choice.names)}.", statistics))
        elif asked_for_sample:
            kept.store("compare-corpus", inputs, _CountedCorpus(CAVEAT, _count(tokenizers, sample_corpus())))
            kept.set_widget(corpus_results.BASELINE_KEY, "English")
        elif kept.values().pop("compare-counting", False):
            safe.notice("info", "Counting was cancelled.")
    if last := kept.stored("compare-corpus", inputs):
        with layout.result("corpus", last.is_current, "Count again to bring them up to date."):
            corpus_results.draw(last.value.statistics, last.value.description)


def _count(tokenizers: dict[str, Tokenizer], corpus: Corpus) -> Statistics:
    holder = st.empty()
    with holder.container(horizontal=True, vertical_alignment="center"):
        st.button("Cancel")
        bar = st.progress(0.0, "Counting…")
    updated = 0.0

    def progress(done: int, total: int | None) -> None:
        nonlocal updated
        if time.monotonic() - updated > _SECONDS_BETWEEN_UPDATES:
            updated = time.monotonic()
            bar.progress(min(done / (total or 1), 1.0), f"{done / 1e6:,.0f} of {(total or 0) / 1e6:,.0f} MB")

    def finish() -> None:
        kept.values()["compare-counting"] = False
        holder.empty()

    # If Streamlit ends this run, the flag stays set, and the next run says that counting was cancelled.
    kept.values()["compare-counting"] = True
    try:
        statistics = count(
            tokenizers,
            corpus,
            parse_special=session.parse_special(),
            threads=None if hosting.is_owner() else _GUEST_THREADS,
            progress=progress,
            max_text_bytes=hosting.max_text_bytes(),
        )
    except MergescopeError:
        finish()
        raise
    finish()
    return statistics
