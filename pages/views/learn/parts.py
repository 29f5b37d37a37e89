"""What each lesson is made of: an answer, beside it an example to edit, and the example's tokens."""

from collections.abc import Callable, Iterable

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.explore.lessons.losses import drops_spaces
from mergescope.pipeline.trace.result import Trace
from pages.components import layout, safe, tokens
from pages.components.text_box import text_box
from pages.state import session

_EXAMPLE_CHARACTERS = 1000


def lesson(question: str, answer: str, draw_example: Callable[[], None]) -> None:
    """Draw the answer, which is Markdown, and beside it the example, which alone reruns on a keystroke."""
    st.divider()
    left, right = st.container(key=f"panes{draw_example.__name__}").columns([2, 3], gap="medium")
    with left:
        layout.section(question)
        st.markdown(answer)
    with right:
        layout.live(draw_example)()


def example(key: str, value: str, label: str) -> bytes:
    """Draw a box that starts as `value`, and return its text."""
    data = text_box(key=f"learn-{key}", value=value, label=label, rows=1, escapes=False)
    text = data.decode("utf-8", "surrogateescape")
    if len(text) > _EXAMPLE_CHARACTERS:
        safe.caption(f"Only the first {_EXAMPLE_CHARACTERS:,} characters are used. The Chunks page takes long texts.")
    return text[:_EXAMPLE_CHARACTERS].encode("utf-8", "surrogateescape")


def traced(text: bytes, tokenizer: Tokenizer | None = None) -> Trace:
    return (tokenizer or session.current()).trace(text, add_special=False, parse_special=session.parse_special())


def strip(
    text: bytes,
    key: str,
    tokenizer: Tokenizer | None = None,
    *,
    title: str = "",
    spelled: bool = False,
    marked: Iterable[int] = (),
) -> Trace:
    """Draw a text's tokens, and return its trace."""
    tokenizer = tokenizer or session.current()
    trace = traced(text, tokenizer)
    if title:
        safe.caption(title)
    # BERT's tokens decode with a space in front, which the text need not have had, so they are drawn as stored.
    tokens.token_strip(tokenizer, trace, key=f"learn-{key}", spelled=spelled or drops_spaces(tokenizer), marked=marked)
    return trace
