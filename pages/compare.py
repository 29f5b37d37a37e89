"""Compare: several tokenizers on one text, across languages, on a corpus, and as vocabularies."""

import streamlit as st

from mergescope import Tokenizer
from mergescope.spec import Bpe
from pages.components import layout, safe
from pages.components.text_box import text_box
from pages.state import session
from pages.views.compare import aligned, corpus, languages, vocabularies

FEWEST, MOST = 2, 8


def picked() -> dict[str, Tokenizer]:
    """Until the user chooses: those that they opened, or else a sample of each scheme."""
    loaded, opened = session.loaded(), session.chosen()
    schemes = {loaded[label].spec.about.scheme: label for label in reversed(loaded) if label not in opened}
    # A character vocabulary would disagree everywhere.
    samples = [label for label in loaded if label in schemes.values() and isinstance(loaded[label].spec.model, Bpe)]
    usual = opened if len(opened) >= FEWEST else opened + (samples[:1] if opened else samples)
    newcomers = [label for label in opened if label not in st.session_state.get("compare-seen", opened)]
    st.session_state["compare-seen"] = opened
    if newcomers and "compared" in st.session_state:
        st.session_state["compared"] = list(dict.fromkeys(st.session_state["compared"] + newcomers))[-MOST:]
    labels = [label for label in st.session_state.get("compared", usual) if label in loaded][:MOST]
    st.session_state["compare-picker"] = labels
    st.multiselect(
        "Tokenizers",
        list(loaded),
        key="compare-picker",
        max_selections=MOST,
        placeholder="Choose two to eight tokenizers",
        label_visibility="collapsed",
        on_change=lambda: st.session_state.update(compared=st.session_state["compare-picker"]),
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
linked = st.query_params.get("view")
tabs = st.tabs(list(VIEWS), default=linked if linked in VIEWS else None, key="compare-view", on_change="rerun")
for tab, draw in zip(tabs, VIEWS.values(), strict=True):
    with tab:
        if tab.open and len(tokenizers) < FEWEST:
            safe.notice("info", "Choose at least two tokenizers above.")
        elif tab.open:
            draw(tokenizers)
