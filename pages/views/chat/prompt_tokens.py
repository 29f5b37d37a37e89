"""A prompt's tokens, painted by who wrote them or by the loss mask."""

import math
from typing import Any

import streamlit as st

from mergescope import Tokenizer, display
from mergescope.analysis.chat.audit.tally import RowExample
from mergescope.analysis.chat.authors import Author
from mergescope.analysis.chat.result import Chat
from pages.components import component, safe
from pages.components.tokens import strip_data
from pages.state import kept

PAINTINGS = ("Authors", "Loss mask", "Text")

_PART_TOKENS = 2000
_MOST_CHARACTERS = 200_000
_PAINT_OF_ROLE = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
}
_LEGEND = {
    "system": "system",
    "user": "user",
    "assistant": "assistant",
    "other": "tool or other role",
    "given": "tools and documents",
    "markup": "template",
    "wrap": "encoder",
}
_MASK_LEGEND = [("learned trained", "trained"), ("ignored", "not trained")]


def draw_chat(result: Chat, painting: str) -> None:
    with st.container():  # Always there, so that the tokens keep their place as a prompt grows.
        part = slice(0) if painting == "Text" else _chosen_part(len(result.ids))
    authors = result.authors[part]
    mask = result.mask[part]
    data = strip_data(result.tokenizer, result.ids, part)
    if painting == "Loss mask":
        data |= {"marks": _mask_marks(mask), "legend": _MASK_LEGEND}
    else:
        paints = [_paint(result, author) for author in authors]
        data["marks"] = [f"{paint} trained" if trained else paint for paint, trained in zip(paints, mask, strict=True)]
        data["legend"] = [
            *((paint, name) for paint, name in _LEGEND.items() if paint in paints),
            ("trained", "trained"),
        ]
    data["notes"] = [_note(author, trained) for author, trained in zip(authors, mask, strict=True)]
    data["copy"] = {"the text": result.text.encode(errors="replace").decode(), "the ids": str(result.ids)}
    if painting == "Text":
        shortened = "…" if len(result.text) > _MOST_CHARACTERS else ""
        data["text"] = display.safe(result.text[:_MOST_CHARACTERS]) + shortened
    component.mount("prompt_tokens", data, key="chat-tokens")


def _chosen_part(count: int) -> slice:
    """A long prompt gets a control for moving through it, since its end matters as much as its start."""
    parts = math.ceil(count / _PART_TOKENS)
    if parts <= 1:
        return slice(None)
    kept.set_widget("chat-part", min(kept.widget_value("chat-part", 1), parts))
    with st.container(horizontal=True, vertical_alignment="center"):
        start = (st.pagination(parts, max_visible_pages=5, key=kept.key("chat-part")) - 1) * _PART_TOKENS
        stop = min(start + _PART_TOKENS, count)
        safe.caption(f"Tokens {start + 1:,} to {stop:,}")
    return slice(start, stop)


def draw_row(tokenizer: Tokenizer, example: RowExample, key: str) -> None:
    """Some tokens of a dataset's row, with the loss mask. Those at fault get a red frame."""
    data: dict[str, Any] = strip_data(tokenizer, example.ids)
    data["marks"] = _mask_marks(example.mask)
    data["marked"] = example.marked
    data["notes"] = [f"Position {example.start + place:,} of the row." for place in range(len(example.ids))]
    data["legend"] = [*_MASK_LEGEND, ("marked", "at fault")] if example.marked else _MASK_LEGEND
    component.mount("prompt_tokens", data, key=key)


def _mask_marks(mask: list[bool]) -> list[str]:
    return ["learned trained" if trained else "ignored" for trained in mask]


def _paint(result: Chat, author: Author) -> str:
    if author.message is not None:
        return _PAINT_OF_ROLE.get(result.request.messages[author.message]["role"], "other")
    if author.added_by == "encoder":
        return "wrap"
    return "given" if author.field else "markup"


def _note(author: Author, trained: bool) -> str:
    field = str(author.field).replace("_", " ")
    if author.added_by == "message":
        origin = f"From the {field} of {author.part}."
    elif author.field:
        origin = f"Written by the template, for the {field}."
    else:
        origin = f"Added by the {author.added_by}."
    return f"{origin} {'A model is trained to write it.' if trained else 'Not trained.'}"
