"""What follows one visitor from page to page: their tokenizers, their switches and their text."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path

import streamlit as st

import mergescope
from mergescope import MergescopeError, Tokenizer, display
from mergescope.pipeline.trace.result import Trace
from pages.server import hosting
from pages.state.draft import Draft

_SAMPLES = Path(__file__).parents[2] / "sample_models"
_FIRST_TEXT = "Models don't see words, just unbelievable pieces.\nIn 2048 a naïve 🦙 paid $12,345 for 寿司!"
# Tracing briefly takes about a hundred times a text's size, so visitors with long texts take turns.
_LONG_TEXT = 1 << 16
_LONG_TRACES = threading.Semaphore(2)


@dataclass(eq=False)
class Entry:
    original: Tokenizer
    name: str | None = None  # What a link calls it. A dropped file has none.
    chosen: bool = True  # Not merely on offer.
    switches: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tokenizer = self.original

    def switch(self, setting: str, value: bool) -> None:
        switches = self.switches | {setting: value}
        self.tokenizer, self.switches = self.original.configured(**switches), switches


@dataclass(eq=False)
class Visitor:
    entries: dict[str, Entry]
    label: str
    draft: Draft
    parse_special: bool = True

    @property
    def entry(self) -> Entry:
        return self.entries[self.label]

    def trace(self, tokenizer: Tokenizer | None = None, text: str | bytes | None = None, by_word: bool = True) -> Trace:
        data = self.draft.data if text is None else text
        with _LONG_TRACES if len(data) > _LONG_TEXT else nullcontext():
            return (tokenizer or self.entry.tokenizer).trace(data, parse_special=self.parse_special, by_word=by_word)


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


def visitor() -> Visitor:
    if "visitor" not in st.session_state:
        entries = {label: Entry(tokenizer, label) for label, tokenizer in launched()[0].items()}
        entries |= {label: Entry(tokenizer, label, chosen=False) for label, tokenizer in samples().items()}
        st.session_state["visitor"] = Visitor(entries, next(iter(entries)), Draft(_FIRST_TEXT))
    return st.session_state["visitor"]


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
        hosting.admit(tokenizer)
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
