"""Vocabulary: what the file holds, in charts and in a table that can be searched."""

import streamlit as st

from mergescope.analysis.explore.facts import facts, special_ids
from pages.components import layout, safe
from pages.state import session
from pages.views.vocabulary import browsing, overview

MOST_TEMPLATE_CHARACTERS = 100_000

entry = session.visitor().entry
original = entry.original
layout.title("Vocabulary", "What the file holds: its settings, and every token that it can give.")
if original.refusal:
    safe.notice("warning", f"{layout.for_a_page(original.refusal)} Its vocabulary can still be browsed.")
layout.facts(facts(original.spec))
overview.draw(original)
layout.section("Tokens", "Click one for the merges that build it and the tokens that it builds.")
browsing.draw()
if roles := special_ids(original.spec):
    layout.section("Special ids")
    layout.facts(roles)
for name, template in original.spec.about.chat_templates.items():
    with st.expander(f"Chat template: {safe.plain(name)}"):
        st.html(f'<p class="specimen">{safe.markup(template[:MOST_TEMPLATE_CHARACTERS])}</p>')
