"""The Train page's second view: BPE, WordPiece and Unigram, trained on the same text."""

import streamlit as st

from mergescope import MergescopeError
from mergescope.analysis.teaching.side_by_side import TrainedModel, train_all_three
from pages.components import layout, safe, tokens
from pages.state import kept, session
from pages.views.train import training_text
from pages.views.train.form import MOST_TOKENS
from pages.views.train.growing import shown_start
from pages.views.train.training_text import TrainingText

_SHOWN_TOKENS = 30
_HOW = {
    "BPE": "Merges the most frequent pair, and encodes by replaying the merges.",
    "WordPiece": "Merges the pair whose parts are seldom apart, and encodes by the longest match. It drops spaces.",
    "Unigram": "Starts large, removes what costs least, and encodes by the most probable cut.",
}


@layout.live
def three_models() -> None:
    text = training_text.choose()
    usual = text.usual_merges if text else training_text.FILE_MERGES
    with st.container(horizontal=True, vertical_alignment="bottom"):
        size = st.number_input("Tokens to learn", value=usual, step=1, key=kept.key(f"train-three-{usual}"), width=150)
        pressed = st.button("Train", type="primary", disabled=text is None, width=110)
    if not 1 <= size <= MOST_TOKENS:
        raise MergescopeError(f"Tokens to learn must be from 1 to {MOST_TOKENS:,} here, not {size:,}.")
    safe.caption("Each starts from the characters and learns this many tokens. Train puts all three in the sidebar.")

    inputs = (text, size)
    result = kept.stored("train-three", inputs)
    is_current = result is not None and result.is_current
    if text and text.is_due(is_current, pressed):
        with st.spinner("Training all three…"):
            kept.store("train-three", inputs, (train_all_three(text.checked_source(), size, text.name), text.remarks()))
        result = kept.stored("train-three", inputs)
    if result is None:
        return
    models, remarks = result.value
    if pressed:
        for model in reversed(models):
            session.add(model.tokenizer)
        st.rerun()
    with layout.result("train-three", result.is_current, "Press Train to bring them up to date."):
        for column, model in zip(st.columns(len(models), border=True), models, strict=True):
            with column:
                _show(model, result.inputs[0])
        safe.caption(" ".join([result.inputs[0].about, *remarks]))


def _show(model: TrainedModel, text: TrainingText) -> None:
    tokenizer = model.tokenizer
    layout.section(model.title, _HOW[model.title])
    unseen_ids = tokenizer.encode(text.unseen, add_special=False)
    figures: dict[str, int | float | str] = {
        "tokens in the training text": model.training_tokens,
        "in the unseen text": len(unseen_ids),
    }
    if unknown := int((unseen_ids == tokenizer.spec.fallback.unknown_id).sum()):
        figures["of those unknown"] = unknown
    layout.counts(figures)
    safe.caption("The unseen text")
    trace = tokenizer.trace(shown_start(text.unseen), add_special=False)
    tokens.token_strip(tokenizer, trace, key=f"three-unseen-{model.title}", spelled=True)
    safe.caption(f"Of its {len(model.learned):,} learned tokens, {len(model.own):,} are in neither of the others")
    tokens.token_strip(tokenizer, model.own[:_SHOWN_TOKENS], key=f"three-own-{model.title}", spelled=True)
