"""A link that restores the page, a short text, and the tokenizers that have a name, with their switches.

    ?tokenizer=a.gguf&tokenizer=gpt2&bos=1&bos.2=0&text=hello

The first tokenizer is the current one. A setting of any other ends in that tokenizer's number.
"""

from contextlib import suppress
from urllib.parse import quote, urlencode

import streamlit as st

from mergescope import limits
from mergescope.analysis.escapes import escape, unescape
from pages.components import component, layout, safe
from pages.state import bookmarks, kept, session
from pages.state.bookmarks import Bookmark

_MOST_TOKENIZERS = 9  # The current one, and eight to compare.

Query = list[tuple[str, str]]


def restore() -> None:
    """Follow the address that the visitor arrived by, once."""
    if st.query_params and not st.session_state.get("link-followed"):
        _restore_text()
        _restore_tokenizers()
        _restore_view()
        st.query_params.clear()  # Or a reload would put the link's text back over the visitor's edits.
    st.session_state["link-followed"] = True


def _restore_text() -> None:
    query = st.query_params
    if "text" in query:
        with layout.errors_shown():
            session.set_text(unescape(query["text"].encode("utf-8", "replace")))
    if "text" in query or "tokenizer" in query or "parse_special" in query:
        session.visitor().parse_special = query.get("parse_special") != "0"


def _restore_tokenizers() -> None:
    query = st.query_params
    names = query.get_all("tokenizer")[:_MOST_TOKENIZERS]
    labels = {}
    # The last one opened becomes the current one.
    for place, name in reversed(list(enumerate(names))):
        suffix = _suffix(place)
        switches = {key: query[key + suffix] != "0" for key in bookmarks.SWITCHES if key + suffix in query}
        bookmark = Bookmark(name, name, None, query.get(f"runtime{suffix}"), switches)
        with layout.errors_shown():
            labels[_compared_as(bookmark)] = bookmarks.reopen(bookmark)
    if compared := [labels[name] for name in dict.fromkeys(query.get_all("compare")) if name in labels]:
        kept.values()["compared"] = compared


def _restore_view() -> None:
    query = st.query_params
    if "view" in query:
        kept.set_widget("compare-view", query["view"])
    if query.get("true_order") == "1":
        kept.set_widget("merges-true-order", True)
    with suppress(KeyError, ValueError):
        start, nth = query["chunk"].split(".")
        kept.values()["merges-place"] = (int(start[:9]), int(nth[:9]))


def offer() -> None:
    # Opening it causes a rerun, since keystrokes rerun only the page.
    popover = st.popover("Share a link", icon=":material/link:", type="tertiary", key="link", on_change="rerun")
    if not popover.open:
        return
    query, left_out = _tokenizers_query()
    query += _view_query()
    if len(session.text()) <= limits.MAX_LINK_TEXT_BYTES:
        query.append(("text", escape(session.text())))
    else:
        left_out.append(f"the text, which is over {limits.MAX_LINK_TEXT_BYTES:,} bytes")
    with popover:
        component.mount("link", urlencode(query, quote_via=quote), key="link-address")
        safe.caption("It opens this page with your text, tokenizers and switches. Other forms start afresh.")
        if left_out:
            safe.notice("warning", f"It leaves out {' and '.join(left_out)}.")


def _tokenizers_query() -> tuple[Query, list[str]]:
    """The parameters, and a phrase for each kind of tokenizer that had to be left out."""
    visitor = session.visitor()
    compared = [label for label in kept.values().get("compared", ()) if label in visitor.entries]
    labels = dict.fromkeys([visitor.label, *compared, *session.in_use()])
    marks = [bookmarks.bookmark_of(label, visitor.entries[label]) for label in labels]
    named = [mark for mark in marks if mark.name]
    linked = {mark.label: mark for mark in named[:_MOST_TOKENIZERS]}

    query: Query = []
    for place, mark in enumerate(linked.values()):
        query.append(("tokenizer", str(mark.name)))
        query += [(setting + _suffix(place), f"{value:d}") for setting, value in mark.switches.items()]
        if mark.runtime:
            query.append((f"runtime{_suffix(place)}", mark.runtime))
    query += [("compare", _compared_as(linked[label])) for label in compared if label in linked]
    if not visitor.parse_special:
        query.append(("parse_special", "0"))

    left_out = []
    if files := [mark.label for mark in marks if not mark.name]:
        left_out.append(f"your own files ({', '.join(files)})")
    if extra := [mark.label for mark in named[_MOST_TOKENIZERS:]]:
        left_out.append(f"the tokenizers after the first {_MOST_TOKENIZERS} ({', '.join(extra)})")
    return query, left_out


def _view_query() -> Query:
    query = []
    if view := kept.widget_value("compare-view"):
        query.append(("view", view))
    if kept.widget_value("merges-true-order"):
        query.append(("true_order", "1"))
    if place := kept.values().get("merges-place"):
        query.append(("chunk", f"{place[0]}.{place[1]}"))
    return query


def _suffix(place: int) -> str:
    return f".{place + 1}" if place else ""


def _compared_as(bookmark: Bookmark) -> str:
    """One name may be open under two runtimes."""
    return f"{bookmark.name} as {bookmark.runtime}" if bookmark.runtime else str(bookmark.name)
