"""Compare's view of a corpus: choosing it, and counting it with a progress bar."""

from typing import NamedTuple

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.passages import CAVEAT, sample_corpus
from mergescope.analysis.compare.statistics import Statistics
from mergescope.corpus import Corpus
from mergescope.report.prose import listed
from pages.components import layout, safe
from pages.components.progress import cancellable, was_cancelled
from pages.server import hosting
from pages.state import kept, session
from pages.views.compare import corpus_results
from pages.views.compare.picker import pick_corpus

_GUEST_THREADS = 2


class _CountedCorpus(NamedTuple):
    description: str  # What was counted.
    statistics: Statistics


def draw(tokenizers: dict[str, Tokenizer]) -> None:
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
        elif was_cancelled("compare-corpus"):
            safe.notice("info", "Counting was cancelled.")
    if last := kept.stored("compare-corpus", inputs):
        with layout.result("corpus", last.is_current, "Count again to bring them up to date."):
            corpus_results.draw(last.value.statistics, last.value.description)


def _count(tokenizers: dict[str, Tokenizer], corpus: Corpus) -> Statistics:
    with cancellable("compare-corpus", "Counting…") as progress:
        return count(
            tokenizers,
            corpus,
            parse_special=session.parse_special(),
            threads=None if hosting.is_owner() else _GUEST_THREADS,
            progress=progress,
            max_text_bytes=hosting.max_text_bytes(),
        )
