"""What follows one visitor from page to page: their tokenizers, their switches and their text."""

import time
from dataclasses import replace
from functools import cache
from itertools import chain, count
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
    """The sample tokenizers, by file name. The first is byte-level BPE."""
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
            tokenizers[_free_label(Entry(tokenizer), samples() | tokenizers)] = tokenizer
        except MergescopeError as error:
            problems.append(str(error))
    return tokenizers, problems


def has_arrived() -> bool:
    return "visitor" in st.session_state


def arrive(known: Visitor | None) -> None:
    """Join this session to a visitor's earlier work, or start afresh."""
    arrived = known or _newcomer()
    arrived.is_owner = hosting.is_owner()
    if arrived.is_owner or hosting.is_shared():
        _offer_launched(arrived)
    connection = Connection()
    arrived.connections.add(connection)
    visitors.keep(arrived)
    st.session_state.update(visitor=arrived, connection=connection)


def _newcomer() -> Visitor:
    entries = {label: Entry(tokenizer, label, chosen=False) for label, tokenizer in samples().items()}
    return Visitor(entries, next(iter(entries)), Draft(_FIRST_TEXT))


def _offer_launched(visitor: Visitor) -> None:
    """Put the files from the command line at the top of the sidebar, unless they are there already."""
    new = {label: Entry(tokenizer, label) for label, tokenizer in launched()[0].items() if label not in visitor.entries}
    if new and not visitor.entry.chosen:
        visitor.label = next(iter(new))
    visitor.entries = new | visitor.entries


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


def in_use() -> list[str]:
    """The current label, then those of the others that were opened on purpose or have a switch set."""
    others = [label for label, entry in visitor().entries.items() if entry.chosen or entry.switches]
    return list(dict.fromkeys([current_label(), *others]))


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
    return add_entry(visitor(), Entry(tokenizer, name), select)


def add_entry(to: Visitor, entry: Entry, select: bool = True) -> str:
    """The same, on any thread. A tokenizer that is there already moves to the top, and keeps its switches."""
    label = next((label for label, other in to.entries.items() if other.original is entry.original), None)
    if label is None:
        quotas.admit(to, entry)
        label = _free_label(entry, {label: other.original for label, other in to.entries.items()})
    entry = to.entries.get(label, entry)
    entry.chosen = True
    to.entries = {label: entry} | to.entries
    if select:
        to.label = label
    return label


def is_removable(label: str) -> bool:
    """Samples and the files from the command line stay."""
    entry = visitor().entries.get(label)
    permanent = [*samples().values(), *launched()[0].values()]
    return entry is not None and not any(entry.original is tokenizer for tokenizer in permanent)


def remove(label: str) -> None:
    if not is_removable(label):
        return
    state = visitor()
    entries = {other: entry for other, entry in state.entries.items() if other != label}
    if state.label == label:
        state.label = next(iter(entries))
    state.entries = entries


def _free_label(entry: Entry, taken: dict[str, Tokenizer]) -> str:
    """The tokenizer's name. If that is taken, as when a GGUF meets its original, its format or a number is added."""
    about = entry.original.spec.about
    name = " ".join(display.safe(about.name).split())[:80] or "unnamed"
    if entry.other_runtime:
        name = f"{name} as {entry.other_runtime}"
    if name not in taken:
        return name
    labels = [] if taken[name].spec.about.format == about.format else [f"{name} ({about.format})"]
    numbered = (f"{name} ({number})" for number in count(2))
    return next(label for label in chain(labels, numbered) if label not in taken)
