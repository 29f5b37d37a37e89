"""The Train page's third view: what more tokens would save the sidebar's tokenizer."""

import streamlit as st

from mergescope import MergescopeError, Tokenizer
from mergescope.analysis.convert import own_target
from mergescope.analysis.teaching.extending import Extension, extend
from mergescope.corpus import Corpus
from mergescope.training.extension import why_not_extendable
from pages.components import charts, downloads, layout, reports, safe
from pages.components.progress import progress_bar
from pages.state import kept, session
from pages.views.train import training_text
from pages.views.train.form import MOST_TOKENS
from pages.views.train.training_text import TrainingText


@layout.live
def extending() -> None:
    base = _base()
    text = training_text.choose(for_extending=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        size = st.number_input("New tokens", value=1000, step=100, key=kept.key("extend-size"), width=150)
        reason = why_not_extendable(base)
        pressed = st.button("Extend", type="primary", disabled=text is None or reason is not None, width=110)
    if reason:
        layout.message("info", f"{reason} Choose another tokenizer in the sidebar.")
        return
    if not 1 <= size <= MOST_TOKENS:
        raise MergescopeError(f"New tokens must be from 1 to {MOST_TOKENS:,} here, not {size:,}.")
    safe.caption(f"Goes on training {base.name} on this text. Its ids and special tokens stay as they are.")

    inputs = (base, text, size)
    if text and pressed:
        extension = _extended(base, text, size)
        kept.store("extend", inputs, (extension, [*text.remarks(), *_sample_remarks(text)]))
        session.add(extension.tokenizer)
        kept.set_widget("save-as", own_target(base.spec).name)
        st.rerun()
    if result := kept.stored("extend", inputs):
        with layout.result("extend", result.is_current, "Press Extend to bring them up to date."):
            _show(*result.value)


def _base() -> Tokenizer:
    """The sidebar's tokenizer. If that is this view's own result, it is the one that was extended."""
    last = kept.stored("extend", None)
    if last and session.loaded()[session.current_label()] is last.value[0].tokenizer:
        return last.value[0].base
    return session.current()


def _extended(base: Tokenizer, text: TrainingText, size: int) -> Extension:
    source = text.checked_source()
    assert isinstance(source, list | Corpus)
    with progress_bar() as bar:
        reading = bar.stage("Reading the text")
        learning = bar.stage("Learning the vocabulary")
        return extend(base, source, size, held_out=text.unseen or None, progress=learning, reading=reading)


def _sample_remarks(text: TrainingText) -> list[str]:
    if text.identity != training_text.LANGUAGES:
        return [text.about]
    return [
        text.about,
        "The built-in passages under “Other text” are this same text, so they gain more than others would.",
    ]


def _show(extension: Extension, remarks: list[str]) -> None:
    safe.notice("success", extension.summary)
    if extension.savings:
        charts.draw(extension.figure(), "extension-savings")
    left, right = st.columns(2)
    with left:
        reports.draw(extension.savings_blocks())
    with right:
        reports.draw(extension.other_text_blocks())
    reports.draw(extension.new_token_blocks())
    name = extension.tokenizer.name
    downloads.button(
        "Download the old ids of each new token", extension.old_ids_json, f"{name}.old_ids.json", key="old-ids"
    )
    how = "To start a new token's embedding, average those of its old ids. The tokenizer itself is saved below."
    safe.caption(" ".join([*remarks, how]))
