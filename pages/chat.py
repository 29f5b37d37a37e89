"""Chat: what a model gets for a conversation, and what it learns from a dataset."""

import streamlit as st

from pages.components import layout
from pages.state import kept
from pages.views.chat import conversation, dataset

VIEWS = {"One conversation": conversation.draw, "A dataset": dataset.draw}

layout.title("Chat", "See the tokens that a model really gets for a conversation, and those it is trained to write.")
view = st.segmented_control(
    "What to look at",
    list(VIEWS),
    default=next(iter(VIEWS)),
    required=True,
    key=kept.key("chat-view"),
    label_visibility="collapsed",
)
VIEWS[view]()
