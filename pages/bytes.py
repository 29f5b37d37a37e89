"""Bytes: characters, bytes and tokens side by side, and what gets lost."""

import streamlit as st

from mergescope.analysis.explore import byte_report
from pages.components import layout, window
from pages.components.text_box import text_box
from pages.state import session
from pages.views.bytes import pictures

WINDOW_BYTES = 512
COUNTED = ("fallback token", "split character", "unknown token", "dropped byte")


@layout.live
def report() -> None:
    text_box()
    tokenizer = session.current()
    trace = session.trace()
    counts = zip(COUNTED, byte_report.counts(trace), strict=True)
    layout.counts({f"{noun}{'' if count == 1 else 's'}": count for noun, count in counts})
    view = window.choose(trace, WINDOW_BYTES, key="bytes-part")
    pictures.alignment(tokenizer, trace, view, key="alignment")
    left, right = st.container(key="panes-decoding").columns(2, gap="large")
    with left:
        layout.section("Round trip", f"Encode, then decode as {tokenizer.spec.about.runtime} does.")
        pictures.round_trip(tokenizer, trace)
    with right:
        layout.section("Naive decoding", "Each token printed on its own.")
        pictures.naive_decoding(trace, view)


layout.title("Bytes", "Each character with its code point, its UTF-8 bytes, and the tokens that carry them.")
report()
pictures.byte_map(session.current(), key="byte-map")
