"""The parts that every page is built from."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ParamSpec

import streamlit as st

from mergescope import MergescopeError
from mergescope.formats.overrides import ASK_FOR_SPLIT
from pages.components import safe
from pages.state import session

Arguments = ParamSpec("Arguments")

# Where the app does what each subcommand does. Each name can start a sentence.
_PLACES = {
    "chat": "Chat",
    "check": "Diagnose's “Check one”",
    "convert": "Train's “Save as”",
    "diff": "Diagnose's “Diff two”",
    "fix": "Diagnose's “Fix”",
    "train": "Train's “Extend a vocabulary”",
    "verify": "Diagnose's “Verify a program”",
}
# Such as `mergescope fix FILE --like ORIGINAL`.
_ADVISED_COMMAND = re.compile(rf"`mergescope ({'|'.join(_PLACES)})(?: --?[a-z]+| [A-Z]+| \w+\.(?:gguf|json))*`")


def title(name: str, sentence: str) -> None:
    parts = f"<h1>{safe.markup(name)}</h1><p>{safe.markup(sentence)}</p>"
    if session.has_arrived():
        parts += f'<p class="current-tokenizer">Tokenizer: <b>{safe.markup(session.current_label())}</b></p>'
    st.html(f'<header class="title">{parts}</header>')


def section(name: str, sentence: str = "") -> None:
    st.html(f'<header class="section"><h2>{safe.markup(name)}</h2><p>{safe.markup(sentence)}</p></header>')


def counts(figures: Mapping[str, int | float | str]) -> None:
    """A row of figures, each followed by its name."""
    cells = (f"<li><b>{safe.markup(_figure(value))}</b> {safe.markup(name)}</li>" for name, value in figures.items())
    st.html(f'<ul class="counts">{"".join(cells)}</ul>')


def facts(rows: Mapping[str, str]) -> None:
    cells = (f"<div><dt>{safe.markup(name)}</dt><dd>{safe.markup(value)}</dd></div>" for name, value in rows.items())
    st.html(f'<dl class="facts">{"".join(cells)}</dl>')


def _figure(value: int | float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"


def for_a_page(message: str) -> str:
    """A message of the library, with the page's own controls in place of its options and commands."""
    message = message.replace(ASK_FOR_SPLIT, "Give the model's split pattern in the sidebar.")
    message = message.replace(" with `--runtime` twice", ", with the other runtime opened in the sidebar,")
    return _ADVISED_COMMAND.sub(lambda command: _PLACES[command[1]], message)


def message(kind: safe.NoticeKind, text: str) -> None:
    """A notice in the library's words."""
    safe.notice(kind, for_a_page(text), has_code=True)


@contextmanager
def errors_shown() -> Iterator[None]:
    try:
        yield
    except MergescopeError as error:
        message("error", str(error))


@contextmanager
def result(key: str, is_current: bool, advice: str) -> Iterator[None]:
    """Draw a result inside. If it belongs to other inputs than those on screen, it is faded, under a notice."""
    name = re.sub(r"[^\w-]", "-", f"result-{key}", flags=re.ASCII)  # Streamlit makes a class of it.
    with st.container(key=name):
        if is_current:
            st.empty()  # Holds the notice's place, so that the result is not drawn anew when that comes.
        else:
            message = safe.markup(f"These results are for earlier inputs. {advice}")
            fading = f"<style>.st-key-{name} > :not(:first-child) {{ opacity: 0.5 }}</style>"
            st.html(f'<p class="notice warning outdated" role="status">{message}</p>{fading}')
        yield


def live(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """A part of a page that reruns alone, so that a keystroke in it costs nothing elsewhere."""
    return st.fragment(errors_shown()(function))
