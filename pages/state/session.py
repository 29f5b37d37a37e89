"""What follows one visitor from page to page: their tokenizers, their switches and their text."""

import time
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import streamlit as st

import mergescope
from mergescope import MergescopeError, Tokenizer, display
from mergescope.pipeline.trace.result import Trace
from pages.server import hosting
from pages.state import quotas, visitors
from pages.state.draft import Draft
from pages.state.visitors import Connection, Entry, Visitor

_SAMPLES = Path(__file__).parents[2] / "sample_models"
_FIRST_TEXT = "Models don't see words, just unbelievable pieces.\nIn 2048 a naïve 🦙 paid $12,345 for 寿司!"


@cache
def samples() -> dict[str, Tokenizer]:
    """By file name. The first is byte-level BPE."""
    paths = [path for path in _SAMPLES.iterdir() if path.name[0] not in "._" and path.suffix not in (".md", ".txt")]
    specs = {path.name: mergescope.load(path).spec for path in sorted(paths)}
    return {name: Tokenizer(replace(spec, about=replace(spec.about, name=name))) for name, spec in specs.items()}


@st.cache_resource(show_spinner="Opening the files named on the command line…")
def launched() -> tuple[dict[str, Tokenizer], list[str]]:
    """The tokenizers named on the command line, and why any could not be opened."""
    tokenizers: dict[str, Tokenizer] = {}
    problems = []
    for source in hosting.launch_sources():
        try:
            tokenizer = mergescope.load(source)
            tokenizers[_free_label(tokenizer, {*tokenizers, *samples()})] = tokenizer
        except MergescopeError as error:
            problems.append(str(error))
    return tokenizers, problems


def has_arrived() -> bool:
    return "visitor" in st.session_state


def arrive(known: Visitor | None) -> None:
    """Join this session to a visitor's earlier work, or start afresh."""
    arrived = known or _newcomer()
    arrived.is_owner = hosting.is_owner()
    st.session_state["visitor"] = arrived
    st.session_state["connection"] = connection = Connection()
    arrived.connections.add(connection)
    visitors.keep(arrived)


def _newcomer() -> Visitor:
    entries = {label: Entry(tokenizer, label) for label, tokenizer in launched()[0].items()}
    entries |= {label: Entry(tokenizer, label, chosen=False) for label, tokenizer in samples().items()}
    return Visitor(entries, next(iter(entries)), Draft(_FIRST_TEXT))


def visitor() -> Visitor:
    """All the work of the browser tab that this run belongs to."""
    present: Visitor = st.session_state["visitor"]
    present.last_seen = time.time()
    return present


def current() -> Tokenizer:
    """The tokenizer picked in the sidebar, with its switches applied."""
    return visitor().entry.tokenizer


def current_label() -> str:
    return visitor().label


def loaded() -> dict[str, Tokenizer]:
    """Every tokenizer in the sidebar, as its file has it."""
    return {label: entry.original for label, entry in visitor().entries.items()}


def chosen() -> list[str]:
    """The labels of those that were opened on purpose, newest first."""
    return [label for label, entry in visitor().entries.items() if entry.chosen]


def switched(tokenizer: Tokenizer) -> Tokenizer:
    """One of `loaded`, with the switches that were set for it."""
    return next((entry.tokenizer for entry in visitor().entries.values() if entry.original is tokenizer), tokenizer)


def parse_special() -> bool:
    return visitor().parse_special


def text() -> bytes:
    return visitor().draft.data


def set_text(new: str | bytes) -> None:
    visitor().draft.set(new)


def trace(tokenizer: Tokenizer | None = None, text: str | bytes | None = None) -> Trace:
    """By default, what the current tokenizer does to the shared text."""
    return visitor().trace(tokenizer, text)


def add(tokenizer: Tokenizer, select: bool = True, *, name: str | None = None) -> str:
    """Put a tokenizer in the sidebar, from the next rerun on, and return its label."""
    state = visitor()
    label = next((label for label, entry in state.entries.items() if entry.original is tokenizer), None)
    if label is None:
        quotas.admit(state, tokenizer)
        label = _free_label(tokenizer, set(state.entries))
    entry = state.entries.pop(label, None) or Entry(tokenizer, name)
    entry.chosen = True
    state.entries = {label: entry, **state.entries}
    if select:
        state.label = label
    return label


def is_removable(label: str) -> bool:
    return label not in samples() and label not in launched()[0]


def remove(label: str) -> None:
    state = visitor()
    if is_removable(label):
        state.entries.pop(label, None)
    if state.label not in state.entries:
        state.label = next(iter(state.entries))


def _free_label(tokenizer: Tokenizer, taken: set[str]) -> str:
    """The tokenizer's name; if that is taken, as when a GGUF meets its original, with its format or a number."""
    name = " ".join(display.safe(tokenizer.name).split())[:80] or "unnamed"
    if name in ("tokenizer", "vocab"):  # A dropped file has no folder to be named after.
        name = f"{name} of {tokenizer.vocab_size:,}"
    for label in (name, f"{name} ({tokenizer.spec.about.format})"):
        if label not in taken:
            return label
    return next(label for number in count(2) if (label := f"{name} ({number})") not in taken)
