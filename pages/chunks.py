"""Chunks: a text's tokens, live, and every stage that led to them."""

from typing import TYPE_CHECKING

import streamlit as st

from mergescope.analysis.explore import windows
from mergescope.analysis.explore.figures import token_run
from mergescope.analysis.explore.round_trip import text_behind
from mergescope.analysis.explore.token_table import trace_columns
from mergescope.analysis.ids import parse_ids
from pages.components import downloads, layout, safe, stages, window
from pages.components.text_box import text_box
from pages.components.tokens import token_strip
from pages.state import session
from pages.state.visitors import Visitor

if TYPE_CHECKING:
    from pandas import DataFrame

WINDOW_BYTES = 4096
PART = "chunks-part"
MOST_DECODED_BYTES = 20_000


@layout.live
def encoding() -> None:
    text_box()
    trace = session.trace()
    stages.stages(session.current(), trace, window.choose(trace, WINDOW_BYTES, key=PART), key="stages")


def offer_downloads(visitor: Visitor) -> None:
    """Each is made on a click, from the text as it then stands."""

    def table() -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(trace_columns(visitor.entry.tokenizer, visitor.trace()))

    def picture() -> str:
        trace = visitor.trace()
        style = stages.token_style(visitor)
        part = min(visitor.widgets.get(PART, 1), windows.window_count(trace, WINDOW_BYTES))
        view = windows.window(trace, WINDOW_BYTES, part - 1)
        spelled = style.is_spelled(visitor.entry.tokenizer, trace)
        return token_run(trace, view, with_ids=not style.is_compact(trace), spelled=spelled).svg()

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        downloads.button("SVG", picture, "tokens.svg", key="tokens-svg", size="medium")
        downloads.table(table, "tokens", key="tokens", to_publish=False)
        safe.caption("The picture above, or every token with its id, bytes and offsets.")


@layout.live
def decoding() -> None:
    hint = "[15496, 995], tensor([[...]]), or 1 2 3"
    pasted = text_box(key="ids", label="Ids", rows=1, placeholder=hint, escapes=False)
    if not pasted.strip():
        return
    tokenizer = session.current()
    ids = parse_ids(pasted.decode("utf-8", "replace"))
    token_strip(tokenizer, ids, key="decoded")
    decoded = tokenizer.decode_bytes(ids)
    ellipsis = "…" if len(decoded) > MOST_DECODED_BYTES else ""
    st.html(f'<p class="specimen">{safe.markup(decoded[:MOST_DECODED_BYTES])}{ellipsis}</p>')
    if st.button("Use as the text", help="Without the BOS and EOS that the tokenizer adds by itself."):
        session.set_text(text_behind(tokenizer, ids))
        st.rerun()


layout.title("Chunks", "Your text as tokens, and how it got there. Point at any piece to follow it.")
encoding()
if not session.current().refusal:
    offer_downloads(session.visitor())
layout.section("Decode", "Paste ids to see what they say.")
decoding()
