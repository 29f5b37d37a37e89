"""The pictures on the Bytes page."""

import unicodedata

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.explore import byte_report
from mergescope.analysis.explore.round_trip import first_loss
from mergescope.analysis.explore.windows import Window
from mergescope.display import counted, visible
from mergescope.pipeline.trace.result import Trace
from pages.components import component, layout, safe, tokens

_CONTEXT = 24  # Characters on each side of a loss.


def alignment(tokenizer: Tokenizer, trace: Trace, view: Window, *, key: str) -> None:
    groups = [
        {
            "characters": [
                {
                    "label": visible(data),
                    "start": start,
                    "bytes": data.hex(" ").upper().split(),
                    "point": "invalid" if point is None else f"U+{point:04X}",
                    "name": "Not UTF-8" if point is None else unicodedata.name(chr(point), "").capitalize(),
                }
                for start, data, point in group.characters
            ],
            "tokens": [index - view.tokens.start for index in group.tokens],
            "mark": group.mark,
        }
        for group in byte_report.aligned(trace, view)
    ]
    strip = tokens.without_dropped_spaces(tokenizer, tokens.strip_data(tokenizer, trace, view.tokens))
    component.mount("alignment", {"groups": groups, **strip}, key=key)


def round_trip(tokenizer: Tokenizer, trace: Trace) -> None:
    loss = first_loss(tokenizer, trace)
    if loss is None:
        safe.notice("success", f"Decoding the ids gives the text back exactly: {counted(len(trace.data), 'byte')}.")
        return
    place = byte_report.count_characters(trace.data[: loss.start]) + 1
    safe.notice(
        "warning", f"The text first differs at character {place:,} (byte offset {loss.start:,}): {loss.reason}."
    )
    before = _text(trace.data[max(0, loss.start - 5 * _CONTEXT) : loss.start])[-_CONTEXT:]
    rows = []
    for name, data in (("typed", trace.data), ("decoded", loss.decoded)):
        rest = _text(data[loss.start : loss.start + 5 * _CONTEXT])[:_CONTEXT]
        parts = (safe.markup(visible(part)) for part in (before, rest[:1], rest[1:]))
        rows.append("<dt>{}</dt><dd>{}<mark>{}</mark>{}</dd>".format(name, *parts))
    st.html(f'<dl class="specimen">{"".join(rows)}</dl>')


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def naive_decoding(trace: Trace, view: Window) -> None:
    pieces = byte_report.naive_pieces(trace, view)
    # Here U+FFFD is the very thing to be shown.
    lines = "<mark>\ufffd</mark>".join(safe.markup(part) for part in "".join(pieces).split("\ufffd"))
    st.html(f'<p class="specimen">{lines}</p>')
    broken = sum("\ufffd" in piece for piece in pieces) - trace.data[view.start : view.end].count("\ufffd".encode())
    if broken > 0:
        safe.caption(
            f"{counted(broken, 'token')} here cannot be printed alone. A decoder must hold bytes back until their "
            "character is complete."
        )
    else:
        safe.caption("Every token here is whole text, so no character is broken.")


def byte_map(tokenizer: Tokenizer, *, key: str) -> None:
    entries = byte_report.byte_tokens(tokenizer.spec)
    spellings = tokenizer.spec.vocabulary.spellings
    missing = sum(entry == (None, None) for entry in entries)
    space = entries[0x20].ordinary
    if space is not None and spellings[space] == "Ġ".encode():
        sentence = (
            "The file spells each byte as one visible letter. Bytes that print stay as they are, and the other 68 take "
            "the letters from U+0100 on, so the space, 0x20, becomes U+0120: Ġ."
        )
    elif any(entry.fallback is not None for entry in entries):
        sentence = (
            "Tokens are made of characters, and a character with no token falls back to one token for each of its "
            "bytes. So a letter can have two tokens: its own, and one such as <0x41>."
        )
    else:
        sentence = "The token, if any, that stands for each byte alone, with no space before it."
    if missing:
        sentence += " One has none." if missing == 1 else f" {missing} have none."
    layout.section("The 256 bytes", sentence)
    data = {
        "bytes": [[visible(bytes([byte])), *entry] for byte, entry in enumerate(entries)],
        "cards": tokens.cards(tokenizer, (token for entry in entries for token in entry if token is not None)),
    }
    component.mount("byte_map", data, key=key)
