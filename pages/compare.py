"""Compare: several tokenizers on one text, across languages, on a corpus, and as vocabularies."""

import streamlit as st

from mergescope import Tokenizer
from mergescope.spec import Bpe
from pages.components import layout, safe
from pages.components.text_box import text_box
from pages.state import kept, session
from pages.views.compare import aligned, corpus, languages, vocabularies

FEWEST = 2
MOST = 8


def default_labels(loaded: dict[str, Tokenizer], opened: list[str]) -> list[str]:
    """Until the visitor chooses: those that they opened, filled up with a sample of each scheme."""
    if len(opened) >= FEWEST:
        return opened
    first_of_scheme: dict[str, str] = {}
    for label, tokenizer in loaded.items():
        # Only BPE, since a character vocabulary would disagree everywhere.
        if label not in opened and isinstance(tokenizer.spec.model, Bpe):
            first_of_scheme.setdefault(tokenizer.spec.about.scheme, label)
    samples = list(first_of_scheme.values())
    return opened + samples[:1] if opened else samples


def picked() -> dict[str, Tokenizer]:
    """Draws the picker. A tokenizer that the visitor opens later joins those that they chose."""
    loaded = session.loaded()
    opened = session.chosen()
    values = kept.values()
    newcomers = [label for label in opened if label not in values.get("compare-seen", opened)]
    values["compare-seen"] = opened
    if newcomers and "compared" in values:
        values["compared"] = list(dict.fromkeys(values["compared"] + newcomers))[-MOST:]
    labels = [label for label in values.get("compared", default_labels(loaded, opened)) if label in loaded][:MOST]
    kept.set_widget("compare-picker", labels)
    st.multiselect(
        "Tokenizers",
        list(loaded),
        key="compare-picker",
        max_selections=MOST,
        placeholder="Choose two to eight tokenizers",
        label_visibility="collapsed",
        on_change=lambda: values.update(compared=kept.widget_value("compare-picker")),
    )
    return {label: session.switched(loaded[label]) for label in labels}


@layout.live
def on_text(tokenizers: dict[str, Tokenizer]) -> None:
    aligned.draw(tokenizers, text_box(), key="aligned")


VIEWS = {
    "Text": on_text,
    "Languages": languages.draw,
    "Corpus": corpus.draw,
    "Vocabularies": vocabularies.draw,
}

layout.title("Compare", "Which tokenizer suits your text? Open more in the sidebar, and see up to eight side by side.")
tokenizers = picked()
tabs = st.tabs(list(VIEWS), key=kept.key("compare-view"), on_change="rerun")
for tab, draw in zip(tabs, VIEWS.values(), strict=True):
    with tab:
        if tab.open and len(tokenizers) < FEWEST:
            safe.notice("info", "Choose at least two tokenizers above.")
        elif tab.open:
            draw(tokenizers)
