"""The parts that every page is built from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ParamSpec

import streamlit as st

from mergescope import MergescopeError
from mergescope.formats.overrides import ASK_FOR_SPLIT
from pages.components import safe

Arguments = ParamSpec("Arguments")


def title(name: str, sentence: str) -> None:
    st.html(f'<header class="title"><h1>{safe.markup(name)}</h1><p>{safe.markup(sentence)}</p></header>')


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
    """The library's messages speak of its options."""
    return message.replace(ASK_FOR_SPLIT, "Give the model's split pattern in the sidebar.")


@contextmanager
def errors_shown() -> Iterator[None]:
    try:
        yield
    except MergescopeError as error:
        safe.notice("error", for_a_page(str(error)))


def live(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """A part of a page that reruns alone, so that a keystroke in it costs nothing elsewhere."""
    return st.fragment(errors_shown()(function))
