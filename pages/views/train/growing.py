"""Tokens that grow merge by merge: the frames of a short text, and a slider over the first N merges of a vocabulary."""

from typing import Any

from mergescope import Tokenizer
from mergescope.analysis.explore.growth import growth
from pages.components import component, safe, tokens

SHOWN_BYTES = 400


def first_merges(tokenizer: Tokenizer, text: bytes, *, key: str) -> None:
    component.mount("first_merges", merge_frames(tokenizer, shown_start(text)), key=key)
    if len(text) > SHOWN_BYTES:
        safe.caption(f"Only the first {SHOWN_BYTES} bytes are shown.")


def shown_start(text: bytes) -> bytes:
    """As much of a text as is drawn. It ends at whitespace if it can, since a chunk that is cut merges differently."""
    if len(text) <= SHOWN_BYTES:
        return text
    start = text[: SHOWN_BYTES + 1]
    if len(start.split()) > 1:
        return start.rsplit(None, 1)[0]
    return start[:-1].decode(errors="ignore").encode()


def merge_frames(tokenizer: Tokenizer, text: bytes) -> dict[str, Any]:
    """What frames.js draws: the text's tokens after each merge that changes them."""
    frames, total = growth(tokenizer, text)
    return {
        "total": total,
        "cards": tokens.cards(tokenizer, {token for frame in frames for token in frame.ids}),
        "frames": [
            {
                "merges": merges,
                "ids": ids,
                "joined": joined and [tokens.label(part) for part in joined],
                "characters": [] if text.isascii() else tokens.split_characters(tokenizer, ids),
            }
            for merges, ids, joined in frames
        ],
    }
