"""The Diagnose page's view of diff."""

from functools import partial

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.diff import Diff, diff
from mergescope.display import counted
from pages.components import layout, safe
from pages.components.reports import cards, draw, offer_download
from pages.state import kept
from pages.views.compare.picker import CorpusChoice, pick_corpus
from pages.views.diagnose.choice import FIX_VIEW, VIEW_WIDGET, TokenizerChoice, offer_repair


def diff_view(choice: TokenizerChoice) -> None:
    b, a = choice.pair("B, the one that misbehaves", "A, the original")
    if a is None:
        safe.notice("info", "Open the original in the sidebar, in any format, or pick a tokenizer as A.")
        return
    verdict = st.container()
    result = choice.remembered(diff, a, b)
    cards(result.cause_blocks())
    with st.expander("How much of your own text is affected?", key=kept.key("diff-own-text"), on_change="rerun"):
        corpus = pick_corpus("diff", lines=True)
        if corpus.sources:
            with layout.errors_shown():
                result = choice.remembered(_diff_on, a, b, corpus)
                draw(result.corpus_blocks())
    with verdict:
        draw(result.verdict_blocks())
    with st.expander("Vocabularies, settings, and use as a draft model"):
        draw(result.detail_blocks())
    if quirks := sum(witness.origin == "runtime" for witness in result.witnesses):
        with st.expander(f"{counted(quirks, 'quirk')} of the runtimes, which no file can change"):
            draw(result.witness_blocks("runtime"))
    with st.container(horizontal=True):
        if not result.passes and result.vocabulary.same_model:
            offer_repair(partial(kept.set_widget, VIEW_WIDGET, FIX_VIEW))
        offer_download(result, "diff")


def _diff_on(a: Tokenizer, b: Tokenizer, corpus: CorpusChoice) -> Diff:
    return diff(a, b, corpus=corpus.corpus())
