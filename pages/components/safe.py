"""Text from a file or a user stays text. Streamlit reads every label and message as Markdown."""

import html
import re
from typing import Literal

import streamlit as st

from mergescope import display
from mergescope.report.html import prose_html

NoticeKind = Literal["error", "warning", "info", "success"]

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit finds emoji codes, links and arrows after it has undone escapes, so those need breaking up as well.
_SHORTCUT = re.compile(r":(?=\S)|@|(?<=www)\.|[-<>~](?=[-=>])")
_WORD_JOINER = "\u2060"


def plain(text: str) -> str:
    """Markdown that shows this text as it is, for a label or a heading."""
    return _PUNCTUATION.sub(r"\\\g<0>", _SHORTCUT.sub(rf"\g<0>{_WORD_JOINER}", display.safe(text)))


def chart_text(text: str) -> str:
    """The same for Plotly, which reads some HTML, `%{...}` in hover templates, and TeX between dollar signs."""
    return html.escape(display.safe(text), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def markup(text: str | bytes) -> str:
    """The same for `st.html`."""
    return html.escape(display.safe(text))


def notice(kind: NoticeKind, text: str, *, has_code: bool = False) -> None:
    """With `has_code`, what stands between backticks is set as code, as in a report."""
    role = "alert" if kind == "error" else "status"
    st.html(f'<p class="notice {kind}" role="{role}">{prose_html(text) if has_code else markup(text)}</p>')


def caption(text: str, *, has_code: bool = False) -> None:
    st.html(f'<p class="caption">{prose_html(text) if has_code else markup(text)}</p>')
