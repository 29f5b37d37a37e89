"""Vocabulary: what the file holds, in charts and in a table that can be searched."""

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis import vocabulary
from mergescope.analysis.explore.facts import facts, special_ids
from mergescope.analysis.explore.token_search import Mode, search
from mergescope.analysis.explore.token_table import token_columns
from mergescope.display import counted
from mergescope.spec import Kind
from pages.components import downloads, layout, safe
from pages.state import session
from pages.views.vocabulary import overview, token_details

PAGE_ROWS = 200
MODES: dict[Mode, str] = {
    "text": "Part of a token: ing, or Ġthe",
    "regex": r"^ \p{Lu}\w+ing$",
    "id": "13, 262 or 100-120",
}


def found_ids(tokenizer: Tokenizer) -> tuple[NDArray[np.int64], str]:
    """The ids that match the controls, and a key that changes whenever they may have."""
    words = tokenizer.spec.vocabulary
    with st.container(horizontal=True, vertical_alignment="bottom"):
        mode = st.segmented_control("Search by", list(MODES), default="text", required=True, format_func=str.capitalize)
        query = st.text_input("Search", placeholder=MODES[mode], key="query", live="200ms", max_chars=1000)
        kind = st.selectbox("Type", list(vocabulary.kind_counts(words)), None, placeholder="Any", width=150)
        script = st.selectbox("Script", list(vocabulary.script_counts(words)), None, placeholder="Any", width=190)
    key = str(hash((session.current_label(), mode, query, kind, script)))
    return search(words, query, mode, [kind] if kind else (), script), key


@layout.live
def browser() -> None:
    tokenizer = session.current()
    ids, key = found_ids(tokenizer)
    if not len(ids):
        safe.notice("info", "No token matches. A space counts, and so does letter case.")
        return
    left, right = st.columns([6, 5], gap="large")
    with left:
        table, footer = st.container(), st.container(horizontal=True, vertical_alignment="center")
    with footer:
        page = st.pagination(-(-len(ids) // PAGE_ROWS), max_visible_pages=5, key=f"page-{key}")
        safe.caption(counted(len(ids), "token"))
        downloads.table(lambda: DataFrame(token_columns(tokenizer, ids)), "vocabulary", key="vocabulary")
    rows, table_key = ids[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], f"table-{key}-{page}"

    def pick(token: int) -> None:
        if 0 <= int(token) < tokenizer.vocab_size:
            st.session_state["token"] = key, int(token)

    def select() -> None:
        for row, _ in st.session_state[table_key].selection.cells:
            pick(rows[row])

    columns = token_columns(tokenizer, rows)
    columns["bytes"] = columns.pop("bytes")
    frame = DataFrame(columns).astype({"rank": "Int64"} if "rank" in columns else {})
    table.dataframe(
        frame,
        hide_index=True,
        height=424,
        key=table_key,
        on_select=select,
        selection_mode="single-cell",
        placeholder="",
    )
    picked_in, token = st.session_state.get("token", (None, 0))
    with right:
        token_details.draw(tokenizer, token if picked_in == key else first_token(tokenizer, ids), pick)


def first_token(tokenizer: Tokenizer, ids: NDArray[np.int64]) -> int:
    """The best match; before any search, an early word, since the first ids are mostly single bytes."""
    words = tokenizer.spec.vocabulary
    if len(ids) < len(words):
        return int(ids[0])
    is_latin = vocabulary.scripts(words) == vocabulary.SCRIPTS.index("Latin")
    return int((is_latin & (words.kinds == Kind.NORMAL) & (words.contents.lengths >= 6)).argmax())


original = session.visitor().entry.original
layout.title("Vocabulary", "What the file holds: its settings, and every token that it can give.")
if original.refusal:
    safe.notice("warning", f"{layout.for_a_page(original.refusal)} Its vocabulary can still be browsed.")
layout.facts(facts(original.spec))
overview.draw(original)
layout.section("Tokens", "Click one for the merges that build it and the tokens that it builds.")
browser()
if roles := special_ids(original.spec):
    layout.section("Special ids")
    layout.facts(roles)
for name, template in original.spec.about.chat_templates.items():
    with st.expander(f"Chat template: {safe.plain(name)}"):
        st.html(f'<p class="specimen">{safe.markup(template[:100_000])}</p>')
