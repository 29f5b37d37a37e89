"""Opening tokenizers, choosing one, and its switches."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from mergescope import MergescopeError, Tokenizer, sources
from mergescope.display import counted
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.overrides import with_split
from mergescope.pipeline.settings import has_dummy_space
from pages.components import layout, safe
from pages.server import hosting
from pages.state import link, opening, session
from pages.views.sidebar import drop


def draw() -> None:
    with st.sidebar:
        # What is opened below is listed above in the same run.
        choice, openers = st.container(gap="xsmall"), st.container(gap="xsmall")
        with openers:
            _openers()
        with choice:
            _choice()
            _switches()
        link.offer()


def _openers() -> None:
    layout.section("Open")
    with layout.errors_shown():
        drop.drop_zone()
    label = "Hugging Face name" if hosting.is_shared() else "Path or Hub name"
    # A form, so that Enter opens the same path again after its file has changed.
    with (
        st.form("source", border=False),
        st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False),
    ):
        typed = st.text_input(label, placeholder="Qwen/Qwen3-0.6B").strip()
        source = typed if st.form_submit_button("Open") else ""
    menus = {"Well known": sources.WELL_KNOWN, "Installed": [] if hosting.is_shared() else _local_models()}
    with st.container(horizontal=True, gap="xsmall"):
        for name, listed in menus.items():
            if listed and (picked := st.menu_button(name, listed, format_func=_menu_label, width="stretch")):
                source = picked.source
    with st.container():
        if source:
            with layout.errors_shown():
                opening.open_typed(source)
        if not hosting.is_shared():  # They name the server's paths.
            for problem in session.launched()[1]:
                safe.notice("error", problem)


def _menu_label(listed: sources.Listed) -> str:
    return f"{safe.plain(listed.label)} :gray[· {listed.store}]"


@st.cache_resource(ttl=60, show_spinner=False)
def _local_models() -> list[sources.Listed]:
    return sources.local_models()


def _choice() -> None:
    state = session.visitor()

    def choose() -> None:
        if st.session_state["tokenizer"] in state.entries:
            state.label = st.session_state["tokenizer"]

    st.session_state["tokenizer"] = state.label
    samples = session.samples()
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
        st.selectbox(
            "Tokenizer",
            list(state.entries),
            format_func=lambda label: f"Sample: {label}" if label in samples else label,
            key="tokenizer",
            on_change=choose,
        )
        if session.is_removable(state.label):
            st.button("Close", type="tertiary", on_click=session.remove, args=(state.label,))
    about = state.entry.original.spec.about
    safe.caption(f"{about.scheme}\n{counted(state.entry.original.vocab_size, 'token')} · runtime: {about.runtime}")
    for note in about.notes:
        safe.notice("info", note)
    refusal = state.entry.original.spec.refusal
    if refusal and refusal.code == "needs-split":
        _ask_for_pattern(state.entry.original)


def _ask_for_pattern(tokenizer: Tokenizer) -> None:
    hint = "The regular expression that cuts text into chunks."
    if pattern := st.text_input("Split pattern", key=f"pattern-{session.current_label()}", help=hint):
        with layout.errors_shown():
            if pattern.strip() in PRE:
                raise MergescopeError("That is a `pre` name, not a pattern. Diagnose can write it into a GGUF.")
            complete = Tokenizer(with_split(tokenizer.spec, None, pattern))
            if complete.refusal:
                raise MergescopeError(complete.refusal)
            session.remove(session.current_label())
            session.add(complete)
            st.rerun()


def _switches() -> None:
    state = session.visitor()
    entry = state.entry
    spec, original = entry.tokenizer.spec, entry.original.spec
    for role, stand_in, place in (("bos", "cls", "before"), ("eos", "sep", "after")):
        exists = bool({role, stand_in} & set(original.roles) or getattr(original.wrap, place))
        hint = f"A token {place} the text." if exists else f"This file names no {role.upper()} token."
        _toggle(f"Add {role.upper()}", bool(getattr(spec.wrap, place)), hint, partial(entry.switch, role), exists)
    _toggle(
        "Dummy space",
        has_dummy_space(spec),
        "A space before the text, so that the first word is cut like any other.",
        partial(entry.switch, "dummy_space"),
    )
    _toggle(
        "Parse special tokens",
        state.parse_special,
        "Read a typed `<s>` as that token, and not as ordinary text.",
        partial(setattr, state, "parse_special"),
    )


def _toggle(label: str, value: bool, hint: str, change: Callable[[bool], None], enabled: bool = True) -> None:
    """It shows the session's value, which changes with the tokenizer."""
    key = f"switch-{label}"

    def changed() -> None:
        with layout.errors_shown():
            change(st.session_state[key])

    st.session_state[key] = value
    st.toggle(label, key=key, help=hint, on_change=changed, disabled=not enabled)
