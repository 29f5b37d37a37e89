"""Learn: the questions that beginners ask, each answered on the tokenizer in the sidebar."""

import streamlit as st

from pages.components import layout
from pages.state import session
from pages.views.learn import basics, puzzles

layout.title("Learn", f"Every example runs on {session.current_label()}, and every one can be edited.")
basics.draw()
st.divider()
layout.section("Why models stumble", "Four puzzles about language models that begin in the tokenizer.")
puzzles.draw()
