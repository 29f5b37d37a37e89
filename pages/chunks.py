"""Chunks: every stage from text to ids, live."""

from typing import TYPE_CHECKING

import streamlit as st

from mergescope.analysis.explore.token_table import trace_columns
from mergescope.analysis.ids import parse_ids
from pages.components import downloads, layout, safe, stages, window
from pages.components.text_box import text_box
from pages.components.tokens import token_strip
from pages.state import session

if TYPE_CHECKING:
    from pandas import DataFrame

WINDOW_BYTES = 4096


@layout.live
def encoding() -> None:
    text_box()
    trace = session.trace()
    stages.stages(session.current(), trace, window.choose(trace, WINDOW_BYTES, key="chunks-part"), key="stages")


@layout.live
def decoding() -> None:
    pasted = text_box(
        key="ids", label="Ids", rows=1, placeholder="[15496, 995], tensor([[...]]), or 1 2 3", escapes=False
    )
    if not pasted.strip():
        return
    tokenizer, ids = session.current(), parse_ids(pasted.decode("utf-8", "replace"))
    token_strip(tokenizer, ids, key="decoded")
    text = tokenizer.decode_bytes(ids)
    st.html(f'<p class="specimen">{safe.markup(text[:20_000])}{"…" * (len(text) > 20_000)}</p>')
    if st.button("Use as the text"):
        session.set_text(text)
        st.rerun()


def table(visitor: session.Visitor) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(trace_columns(visitor.entry.tokenizer, visitor.trace()))


layout.title("Chunks", "How your text becomes ids, stage by stage. Point at any piece to follow it through them all.")
encoding()
if not session.current().refusal:
    with st.container(horizontal=True, vertical_alignment="center"):
        visitor = session.visitor()
        downloads.table(lambda: table(visitor), "tokens", key="tokens")
        safe.caption("Every token, with its id, bytes and offsets.")
layout.section("Decode", "Paste ids to see what they say.")
decoding()
