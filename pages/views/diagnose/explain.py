"""The Diagnose page's view of explain."""

from functools import partial

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.explain import explain
from mergescope.analysis.diagnose.explain.example import EXAMPLE_TEXT, example_decoding, example_ids
from mergescope.report import Report
from pages.components import layout, safe
from pages.components.reports import cards, offer_download
from pages.components.text_box import is_example, text_box
from pages.state import kept
from pages.views.diagnose.choice import TokenizerChoice

_ENCODING = "Wrong ids for a text"
_DECODING = "Wrong text for some ids"
_ID_FORMS = "[1, 2, 3], tensor([[...]]), or the output of llama-tokenize"


def explain_view(choice: TokenizerChoice) -> None:
    tokenizer = choice.one("The tokenizer that the program should match", healthy=True)
    direction = st.radio("What went wrong", (_ENCODING, _DECODING), horizontal=True, key=kept.key("explain-direction"))
    if direction == _ENCODING:
        _wrong_ids(tokenizer)
    else:
        _wrong_text(tokenizer)


@layout.live
def _wrong_ids(tokenizer: Tokenizer) -> None:
    example = kept.computed("explain-example", (tokenizer,), lambda: example_ids(tokenizer))
    safe.caption("Type the text, and under it paste the ids that your program gave.")
    text = text_box(key="explain-text", value=EXAMPLE_TEXT, label="The text", rows=1)
    ids = _ids_box("explain-ids", example, "The ids that your program gave")
    if _is_ready("explain-text", "explain-ids", ids):
        inputs = (tokenizer, text, ids)
        _show(kept.computed("explain-result", inputs, lambda: explain(tokenizer, text, ids), spinner="Looking…"))


@layout.live
def _wrong_text(tokenizer: Tokenizer) -> None:
    example, printed = kept.computed("explain-decoding-example", (tokenizer,), partial(example_decoding, tokenizer))
    safe.caption("Paste the ids, and under them the text that your program printed.")
    ids = _ids_box("explain-decoded-ids", example, "The ids")
    decoded = text_box(key="explain-decoded", value=printed, label="The text that your program printed", rows=1)
    if _is_ready("explain-decoded", "explain-decoded-ids", ids):
        explained = partial(explain, tokenizer, ids=ids, decoded=decoded)
        _show(kept.computed("explain-decoding", (tokenizer, ids, decoded), explained, spinner="Looking…"))


def _ids_box(key: str, example: list[int], label: str) -> str:
    pasted = text_box(key=key, value=str(example), label=label, rows=1, placeholder=_ID_FORMS, escapes=False)
    return pasted.decode(errors="replace")


def _is_ready(text_key: str, ids_key: str, ids: str) -> bool:
    """Whether the two boxes belong together. Says so if either still holds the example."""
    if is_example(ids_key) and not is_example(text_key):
        safe.notice("info", "The ids are still the example's. Replace them with your own.")
        return False
    if is_example(ids_key):
        safe.notice("info", "This is an example, made with this tokenizer. Replace the text and the ids with your own.")
    elif is_example(text_key):
        safe.notice("info", "The text is still the example's.")
    return bool(ids.strip())


def _show(result: Report) -> None:
    cards(result.blocks())
    offer_download(result, "explain")
