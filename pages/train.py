"""Train: learn a vocabulary step by step, compare the three models, extend a vocabulary, and save any tokenizer."""

import streamlit as st

from pages.components import layout
from pages.state import kept, session
from pages.views.train.extending import extending
from pages.views.train.saving import saving
from pages.views.train.stepping import stepping
from pages.views.train.three_models import three_models

VIEWS = {"Step by step": stepping, "All three models": three_models, "Extend a vocabulary": extending}

with st.container(horizontal=True, vertical_alignment="center"):
    with st.container(width="stretch"):
        layout.title("Train", "See how a vocabulary is learned. Step with ← and →.")
    view = st.segmented_control(
        "View",
        VIEWS,
        default="Step by step",
        required=True,
        key=kept.key("train-view"),
        label_visibility="collapsed",
        wrap=True,
    )
VIEWS[view]()
layout.section(
    f"Save {session.current_label()}",
    "The sidebar's tokenizer, trained or loaded. Each copy is read back and compared.",
)
saving()
