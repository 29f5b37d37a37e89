"""Opening tokenizers, choosing one, and its switches."""

import time
from collections.abc import Callable
from functools import partial

import streamlit as st

from mergescope import MergescopeError, Tokenizer, sources
from mergescope.display import counted
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.overrides import with_split
from mergescope.loading import runtimes
from mergescope.pipeline.settings import has_dummy_space
from pages.components import layout, safe
from pages.server import hosting
from pages.state import link, opening, session
from pages.state.visitors import Visitor
from pages.views.sidebar import drop

_DOUBLE_CLICK_SECONDS = 0.6


def draw() -> None:
    with st.sidebar:
        choice = st.container(gap="xsmall")
        # The openers run first, so that what they open is listed above them in the same run.
        with st.container(gap="xsmall"):
            _openers()
        with choice:
            _choice()
            _switches()
        link.offer()


def _openers() -> None:
    layout.section("Open")
    drop.drop_zone()
    is_owner = hosting.is_owner()
    # A form, so that Enter opens the same path again after its file has changed.
    with (
        st.form("source", border=False),
        st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False),
    ):
        typed = st.text_input("Path or Hub name" if is_owner else "Hugging Face name", placeholder="Qwen/Qwen3-0.6B")
        source = typed.strip() if st.form_submit_button("Open") else ""
    menus = {"Well known": sources.WELL_KNOWN, "Installed": _local_models() if is_owner else []}
    with st.container(horizontal=True, gap="xsmall"):
        for name, listed in menus.items():
            if listed and (picked := st.menu_button(name, listed, format_func=_menu_label, width="stretch")):
                source = picked.source
    with st.container():
        if source:
            with layout.errors_shown():
                opening.open_typed(source)
        if is_owner:  # They name the server's paths.
            for problem in session.launched()[1]:
                layout.message("error", problem)
        elif not hosting.is_shared():
            safe.notice(
                "info",
                "You are a guest here. To open this computer's files and models, use the address with ?token= "
                "that mergescope printed in its terminal.",
            )


def _menu_label(listed: sources.Listed) -> str:
    return f"{safe.plain(listed.label)} :gray[· {listed.store}]"


@st.cache_resource(ttl=60, show_spinner=False)
def _local_models() -> list[sources.Listed]:
    return sources.local_models()


def _choice() -> None:
    state = session.visitor()
    picker = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False)
    details = st.container(gap="xsmall")
    if runtime := st.session_state.pop("runtime-wanted", None):
        with details, layout.errors_shown():
            opening.open_runtime(state.label, runtime)
    with picker:
        _tokenizer_picker(state)
    with details:
        _details(state.entry.original)


def _tokenizer_picker(state: Visitor) -> None:
    def choose() -> None:
        if st.session_state["tokenizer"] in state.entries:
            state.label = st.session_state["tokenizer"]

    st.session_state["tokenizer"] = state.label
    samples = session.samples()
    st.selectbox(
        "Tokenizer",
        list(state.entries),
        format_func=lambda label: f"Sample: {label}" if label in samples else label,
        key="tokenizer",
        on_change=choose,
    )
    if session.is_removable(state.label):
        st.button("Close", key=f"close-{state.label}", type="tertiary", on_click=_close, args=(state.label,))


def _close(label: str) -> None:
    """The second half of a double click would land on the next tokenizer's button."""
    if time.monotonic() - st.session_state.get("closed-at", 0.0) > _DOUBLE_CLICK_SECONDS:
        session.remove(label)
    st.session_state["closed-at"] = time.monotonic()


def _details(tokenizer: Tokenizer) -> None:
    about = tokenizer.spec.about
    summary = f"{about.scheme}\n{counted(tokenizer.vocab_size, 'token')}"
    if len(runtimes(tokenizer)) > 1:
        safe.caption(summary.replace("\n", " · "))
        _runtime_picker(tokenizer)
    else:
        safe.caption(f"{summary} · runtime: {about.runtime}")
    for note in about.notes:
        layout.message("info", note)
    refusal = tokenizer.spec.refusal
    if refusal and refusal.code == "needs-split":
        _ask_for_pattern(tokenizer)


def _runtime_picker(tokenizer: Tokenizer) -> None:
    def choose() -> None:
        st.session_state["runtime-wanted"] = st.session_state["runtime"]

    st.session_state["runtime"] = tokenizer.spec.about.runtime
    hint = "The program whose ids are shown. Another one opens beside this, so that Diagnose can diff the two."
    st.selectbox("Runtime", runtimes(tokenizer), key="runtime", help=hint, on_change=choose, filter_mode=None)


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
    spec = entry.tokenizer.spec
    original = entry.original.spec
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
