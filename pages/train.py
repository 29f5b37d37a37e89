"""Train: learn a vocabulary from a text, play the training back, and save any tokenizer in another format."""

import re
from typing import Any, NamedTuple

import streamlit as st

from mergescope import Tokenizer
from mergescope.corpus import Corpus
from mergescope.display import counted
from mergescope.training import RULES, Rule, run_training, smallest_size, token_curve
from pages.components import layout, safe, tokens
from pages.state import session
from pages.views.train import growing, training_text
from pages.views.train.saving import saving
from pages.views.train.training_text import TrainingText

LEADERS = 6
MOST_TOKENS = 65_536
SEPARATOR = re.compile(r"(?<=[>\]])[,;]\s*|,?\s+")  # Between special tokens.


class Result(NamedTuple):
    tokenizer: Tokenizer
    recording: dict[str, Any] | None  # None if there are no merges.
    remarks: list[str]


def trained(text: TrainingText, size: int, rule: Rule, special: list[str]) -> Result:
    bar = st.progress(0.0, "Counting the chunks")

    def advance(done: int, total: int | None) -> None:
        total = total or size
        bar.progress(done / total, f"Merge {done:,} of {total:,}")

    try:
        training = run_training(
            text.documents(), size, rule.name, special, f"trained-{rule.name}-{size}", advance, LEADERS
        )
        recording = None
        if len(training.leaders):
            texts = {"Training text": text.documents(), "Unseen text": [text.unseen]}
            curves = {name: token_curve(training, documents) for name, documents in texts.items()}
            recording = growing.recording(training, next(filter(None, text.documents())), curves)
    finally:
        bar.empty()
    remarks = list(training.tokenizer.spec.about.notes)
    if isinstance(text.source, Corpus) and (malformed := text.source.malformed).count:
        remarks.append(f"Left out {counted(malformed.count, 'malformed row')}: {'; '.join(map(str, malformed.listed))}")
    return Result(training.tokenizer, recording, remarks)


@layout.live
def settings() -> None:
    text = training_text.choose()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rule = RULES[st.selectbox("Split rule", RULES, format_func=lambda name: RULES[name].title, key="train-rule")]
        usual = text.usual_size if text else 4096
        size = st.number_input("Vocabulary size", 1, MOST_TOKENS, usual, 100, key=f"train-size-{usual}")
        usual_special = "" if rule.reserved else "<|endoftext|>"
        special = st.text_input(
            "Special tokens", usual_special, key=f"train-special-{usual_special}", placeholder="With spaces between"
        )
        pressed = st.button("Train", type="primary", disabled=text is None, width=110)
    own = f" It always has {' '.join(map(bytes.decode, rule.reserved))}." if rule.reserved else ""
    safe.caption(f"{rule.summary} The size counts every token, and starts from {smallest_size(rule)}.{own}")
    if text and (pressed or "training" not in st.session_state):
        st.session_state["training"] = result = trained(text, size, rule, list(filter(None, SEPARATOR.split(special))))
        if pressed:
            session.add(result.tokenizer)
            st.rerun()


def show(result: Result) -> None:
    tokenizer = result.tokenizer
    if result.recording:
        growing.playback(result.recording, key="training-playback")
    else:
        layout.section("Vocabulary", f"{counted(tokenizer.vocab_size, 'token')}, and no merges to play.")
        tokens.token_strip(tokenizer, range(tokenizer.vocab_size), key="trained-tokens")
    label = next((label for label, loaded in session.loaded().items() if loaded is tokenizer), None)
    place = (
        f"It is in the sidebar as {label}, so every page works on it."
        if label
        else "Press Train to load it in the sidebar."
    )
    safe.caption(" ".join([*result.remarks, place]))


layout.title("Train", "BPE keeps merging the most frequent pair. Train it, then step with ← and →.")
settings()
if "training" in st.session_state:
    show(st.session_state["training"])
layout.section(
    f"Save {session.current_label()}",
    "The sidebar's tokenizer, trained or loaded. Each copy is read back and compared.",
)
saving()
