"""A link that restores the page, a short text, and the tokenizers that have a name."""

from urllib.parse import quote, urlencode

import streamlit as st

from mergescope import limits
from mergescope.analysis.escapes import escape, unescape
from pages.components import component, layout, safe
from pages.state import kept, opening, session

_MOST_TOKENIZERS = 9  # The current one, and eight to compare.
_SWITCHES = ("bos", "eos", "dummy_space")


def restore() -> None:
    """Follow the address that the visitor arrived by, once."""
    if st.session_state.get("link-followed") or not st.query_params:
        st.session_state["link-followed"] = True
        return
    query, state = st.query_params, session.visitor()
    if "text" in query:
        with layout.errors_shown():
            session.set_text(unescape(query["text"].encode("utf-8", "replace")))
    state.parse_special = query.get("parse_special") != "0"
    names = query.get_all("tokenizer")[:_MOST_TOKENIZERS]
    labels = {}
    for name in reversed(names):
        with layout.errors_shown():
            labels[name] = opening.open_name(name)
    if compared := [labels[name] for name in dict.fromkeys(query.get_all("compare")) if name in labels]:
        kept.values()["compared"] = st.session_state["compared"] = compared
    if "view" in query:
        kept.set_widget("compare-view", query["view"])
    if names and state.entry.name == names[0]:
        for setting in _SWITCHES:
            if setting in query:
                with layout.errors_shown():
                    state.entry.switch(setting, query[setting] != "0")
    st.session_state["link-followed"] = True
    query.clear()  # Or a reload would put the link's text back over the visitor's edits.


def offer() -> None:
    # Opening it causes a rerun, since keystrokes rerun only the page.
    popover = st.popover("Share a link", icon=":material/link:", type="tertiary", key="link", on_change="rerun")
    if not popover.open:
        return
    state = session.visitor()
    compared = [
        label for label in kept.values().get("compared", st.session_state.get("compared", ())) if label in state.entries
    ]
    entries = {label: state.entries[label] for label in (state.label, *compared, *session.chosen())}
    named = [entry.name for entry in entries.values() if entry.name][:_MOST_TOKENIZERS]
    query = [("tokenizer", name) for name in named]
    query += [("compare", name) for label in compared if (name := entries[label].name)]
    if view := kept.widget_value("compare-view"):
        query.append(("view", view))
    if state.entry.name:
        query += [(setting, f"{value:d}") for setting, value in state.entry.switches.items()]
    if not state.parse_special:
        query.append(("parse_special", "0"))
    files = [label for label, entry in entries.items() if not entry.name]
    left_out = [f"your own files ({', '.join(files)})"] if files else []
    if len(session.text()) <= limits.MAX_LINK_TEXT_BYTES:
        query.append(("text", escape(session.text())))
    else:
        left_out.append(f"the text, which is over {limits.MAX_LINK_TEXT_BYTES:,} bytes")
    with popover:
        component.mount("link", urlencode(query, quote_via=quote), key="link-address")
        safe.caption("It opens this page with your text and your tokenizers.")
        if left_out:
            safe.notice("warning", f"It leaves out {' and '.join(left_out)}.")
