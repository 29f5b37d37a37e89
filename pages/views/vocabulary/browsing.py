"""Searching, sorting and paging through a vocabulary, beside the token that is picked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis import vocabulary
from mergescope.analysis.explore.token_search import SearchMode, ids_outside, search
from mergescope.analysis.explore.token_table import sorted_ids, token_columns
from mergescope.display import counted
from mergescope.spec import Kind, Vocabulary
from pages.components import component, downloads, layout, safe
from pages.state import kept, session
from pages.views.vocabulary import token_details

_PAGE_ROWS = 200
_PLACEHOLDERS: dict[SearchMode, str] = {
    "text": "Part of a token: ing, ␣the or Ġthe",
    "regex": r"^ \p{Lu}\w+ing$",
    "id": "13, 262, 100-120",
}


class Query(NamedTuple):
    text: str
    mode: SearchMode
    kind: str | None
    script: str | None


@dataclass
class Browsing:
    """Where a visitor is in the matches of one query."""

    subject: tuple[str, int, Query]  # The tokenizer's label and size, and the query.
    picked: int | None = None


@layout.live
def draw() -> None:
    tokenizer = session.current()
    words = tokenizer.spec.vocabulary
    query = _query(words)
    ids = kept.computed(
        "vocabulary-matches",
        (words, query),
        lambda: search(words, query.text, query.mode, [query.kind] if query.kind else (), query.script),
    )
    outside = ids_outside(len(words), query.text) if query.mode == "id" else []
    with st.container():
        if outside:
            missing = ", ".join(outside[:5]) + (" and more" if len(outside) > 5 else "")
            safe.notice("warning", f"Not in this vocabulary: {missing}. Its ids run from 0 to {len(words) - 1}.")
        elif not len(ids):
            safe.notice("info", _why_nothing(query))
    if len(ids):
        _matches(tokenizer, ids, _browsing(query))


def _query(words: Vocabulary) -> Query:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        mode = st.segmented_control(
            "Search by",
            list(_PLACEHOLDERS),
            default="text",
            required=True,
            format_func=str.capitalize,
            key=kept.key("vocabulary-mode"),
        )
        text = st.text_input(
            "Search", placeholder=_PLACEHOLDERS[mode], key=kept.key("vocabulary-query"), live="200ms", max_chars=1000
        )
        kinds = list(vocabulary.kind_counts(words))
        kind = st.selectbox("Type", kinds, None, placeholder="Any", width=150, key=kept.key("vocabulary-type"))
        scripts = list(vocabulary.script_counts(words))
        script = st.selectbox("Script", scripts, None, placeholder="Any", width=190, key=kept.key("vocabulary-script"))
    return Query(text, mode, kind, script)


def _why_nothing(query: Query) -> str:
    if query.kind or query.script:
        return "No token of that type and script matches. Clear them to search all tokens."
    if query.mode == "text" and query.text.strip().isdecimal():
        return "No token holds these digits. To look up an id, search by Id."
    return "No token matches. A space counts, and so does letter case."


def _browsing(query: Query) -> Browsing:
    """Another query or tokenizer starts from the first page, with nothing picked."""
    subject = (session.current_label(), session.current().vocab_size, query)
    browsing = kept.values().get("vocabulary-browsing")
    if browsing is None or browsing.subject != subject:
        browsing = Browsing(subject)
        kept.values()["vocabulary-browsing"] = browsing
        kept.set_widget("vocabulary-page", 1)
    return browsing


def _matches(tokenizer: Tokenizer, ids: NDArray[np.int64], browsing: Browsing) -> None:
    def pick(token: int) -> None:
        if 0 <= int(token) < tokenizer.vocab_size:
            browsing.picked = int(token)

    order = kept.values().get("vocabulary-order")
    if order:
        ids = sorted_ids(tokenizer, ids, order["column"], order["descending"])
    picked = _first_token(tokenizer, ids) if browsing.picked is None else browsing.picked
    left, right = st.container(key="panes-tokens").columns([6, 5], gap="large")
    with left:
        table = st.container()
        with st.container(horizontal=True, vertical_alignment="center"):
            page = st.pagination(-(-len(ids) // _PAGE_ROWS), max_visible_pages=5, key=kept.key("vocabulary-page"))
            safe.caption(counted(len(ids), "token"))
            downloads.table(
                lambda: DataFrame(token_columns(tokenizer, ids)), "vocabulary", key="vocabulary", to_publish=False
            )
        with table:
            columns = token_columns(tokenizer, ids[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS])
            columns["bytes"] = columns.pop("bytes")  # The widest goes last.
            data = {"columns": {name: cells.tolist() for name, cells in columns.items()}, "order": order}
            component.mount("token_grid", data | {"picked": picked}, key="token-grid", on_pick=pick, on_sort=_sort)
    with right:
        token_details.draw(tokenizer, picked, pick)


def _sort(column: Any) -> None:
    """Each click on a heading moves on: ascending, descending, then as the search gave them."""
    order = kept.values().pop("vocabulary-order", None)
    is_same = order is not None and order["column"] == column
    if not (is_same and order["descending"]):
        kept.values()["vocabulary-order"] = {"column": str(column), "descending": is_same}
    kept.set_widget("vocabulary-page", 1)


def _first_token(tokenizer: Tokenizer, ids: NDArray[np.int64]) -> int:
    """The best match. Before any search it is an early word, since the first ids are mostly single bytes."""
    words = tokenizer.spec.vocabulary
    if len(ids) < len(words):
        return int(ids[0])
    is_latin = vocabulary.scripts(words) == vocabulary.SCRIPTS.index("Latin")
    return int((is_latin & (words.kinds == Kind.NORMAL) & (words.contents.lengths >= 6)).argmax())
