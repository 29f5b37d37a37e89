"""Vocabulary: what the file holds, in charts and in a table that can be searched."""

import streamlit as st

from mergescope.analysis.explore.facts import facts, special_ids
from mergescope.analysis.explore.figures import overview
from mergescope.spec import Bpe
from pages.components import charts, layout, safe
from pages.state import session
from pages.views.vocabulary import browsing, untrained

MOST_TEMPLATE_CHARACTERS = 100_000

original = session.visitor().entry.original
layout.title("Vocabulary", "What the file holds: its settings, and every token that it can give.")
if original.refusal:
    layout.message("warning", f"{original.refusal} Its vocabulary can still be browsed.")
layout.facts(facts(original.spec))
columns = st.container(key="four-charts").columns(4, gap="medium")
for column, (name, figure) in zip(columns, overview(original).items(), strict=True):
    with column, st.container(gap="xsmall"):
        charts.draw(figure, f"vocabulary-{name}", height=210)
if isinstance(original.spec.model, Bpe):
    layout.section("Tokens", "Click one for the merges that build it and the tokens that it builds.")
else:
    layout.section("Tokens", "Click one to see how its own text is cut.")
browsing.draw()
untrained.draw()
if roles := special_ids(original.spec):
    layout.section("Special ids")
    layout.facts(roles)
for name, template in original.spec.about.chat_templates.items():
    with st.expander(f"Chat template: {safe.plain(name)}"):
        st.html(f'<p class="specimen">{safe.markup(template[:MOST_TEMPLATE_CHARACTERS])}</p>')
