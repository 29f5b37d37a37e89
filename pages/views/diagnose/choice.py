"""Which tokenizers the Diagnose page looks at. Until the visitor opens one, they are a broken sample pair."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import streamlit as st

import mergescope
from mergescope import Tokenizer
from mergescope.analysis.diagnose.fix.pairing import is_related, more_suspect
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.rewrite import rewritten
from mergescope.formats.stored import require_gguf
from mergescope.spec import Kind
from pages.components import safe
from pages.state import kept, session

Result = TypeVar("Result")

VIEW_WIDGET = "diagnose-view"
CHECK_VIEW = "Check one"
DIFF_VIEW = "Diff two"
FIX_VIEW = "Fix"

BROKEN = "broken-sample"
_ORIGINAL = "byte-level.json"
_NONE = "None"
# The keys of the menus.
_ONE = "diagnose-one"
_HEALTHY = "diagnose-healthy"
_SUBJECT = "diagnose-subject"
_REFERENCE = "diagnose-reference"


@st.cache_resource(show_spinner=False)
def _broken_sample() -> Tokenizer:
    """The original's GGUF, with three of the faults that conversions really have."""
    original = session.samples()[_ORIGINAL]
    header = require_gguf(session.samples()["byte-level.gguf"].spec).header
    types = np.array(header.values[PREFIX + "token_type"])
    types[original.token_to_id("<|im_start|>")] = Kind.NORMAL
    faults = {"pre": None, "token_type": types, "eos_token_id": original.token_to_id("<|endoftext|>")}
    data = rewritten(header, {PREFIX + key: value for key, value in faults.items()})
    return mergescope.load(MemoryFile(f"{BROKEN}.gguf", data))


def show_check(label: str) -> None:
    """Make the page open on the check of a tokenizer in the sidebar."""
    kept.set_widget(VIEW_WIDGET, CHECK_VIEW)
    kept.set_widget(_ONE, label)


def is_checking(label: str) -> bool:
    """Whether the page is set to the check of this tokenizer."""
    return kept.widget_value(VIEW_WIDGET) == CHECK_VIEW and kept.widget_value(_ONE) == label


def offer_repair(on_click: Callable[[], None]) -> None:
    st.button("See the repair", type="primary", icon=":material/build:", on_click=on_click)


def show_fix() -> None:
    """Go from the check of a tokenizer to its repair."""
    label = kept.widget_value(_ONE)
    kept.set_widget(VIEW_WIDGET, FIX_VIEW)
    if label == kept.widget_value(_REFERENCE):
        _swap()
    elif label != kept.widget_value(_SUBJECT):
        kept.set_widget(_SUBJECT, label)
        kept.set_widget(_REFERENCE, _NONE)


def _swap() -> None:
    subject = kept.widget_value(_SUBJECT)
    kept.set_widget(_SUBJECT, kept.widget_value(_REFERENCE))
    kept.set_widget(_REFERENCE, subject)


class TokenizerChoice:
    """The subject is the tokenizer under suspicion, and the reference is the one that it should match."""

    def __init__(self) -> None:
        self._all = session.loaded() | {BROKEN: _broken_sample()}
        sidebar = (session.current_label(), frozenset(session.chosen()))
        last = kept.values().get("diagnose-sidebar")
        picks = [kept.widget_value(key) for key in (_ONE, _HEALTHY, _SUBJECT, _REFERENCE)]
        if sidebar != last or any(pick not in (*self._all, _NONE) for pick in picks):
            kept.values()["diagnose-sidebar"] = sidebar
            self._follow_sidebar()

    @property
    def has_pair(self) -> bool:
        return kept.widget_value(_REFERENCE) != _NONE

    def one(self, label: str, healthy: bool = False) -> Tokenizer:
        """Draw a menu of tokenizers. With `healthy`, a newcomer starts with the sample that is not broken."""
        with st.container(width=420):
            picked = st.selectbox(label, list(self._all), key=kept.key(_HEALTHY if healthy else _ONE))
        self._remarks(picked)
        return self._all[picked]

    def pair(self, subject_label: str, reference_label: str) -> tuple[Tokenizer, Tokenizer | None]:
        """Draw the menus of the reference and the subject. Returns the subject first."""
        left, middle, right = st.columns([5, 2, 5], vertical_alignment="bottom")
        reference = left.selectbox(reference_label, [*self._all, _NONE], key=kept.key(_REFERENCE))
        middle.button(
            "Swap", icon=":material/swap_horiz:", on_click=_swap, disabled=reference == _NONE, width="stretch"
        )
        subject = right.selectbox(subject_label, list(self._all), key=kept.key(_SUBJECT))
        self._remarks(subject, reference)
        return self._all[subject], self._all.get(reference)

    def remembered(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """The last result of each function is kept, so that moving between views is instant."""
        name = f"diagnose-{function.__name__}"
        return kept.computed(name, (arguments, options), lambda: function(*arguments, **options), "Looking…")

    def _remarks(self, *labels: str) -> None:
        if BROKEN in labels:
            safe.notice("info", f"{BROKEN} is a sample that was broken on purpose. Open your own files in the sidebar.")
        for label in dict.fromkeys(labels):
            if label in self._all and session.switched(self._all[label]) is not self._all[label]:
                safe.notice("info", f"Diagnose looks at {label} as its files have it, without the sidebar's switches.")
        if not session.parse_special():
            safe.notice("info", "Diagnose reads special tokens in a text, though the sidebar has that switched off.")

    def _follow_sidebar(self) -> None:
        current = session.current_label()
        is_newcomer = not session.chosen() and current.startswith("byte-level")
        kept.set_widget(_ONE, BROKEN if is_newcomer else current)
        kept.set_widget(_HEALTHY, _ORIGINAL if is_newcomer else current)
        pair = (kept.widget_value(_SUBJECT), kept.widget_value(_REFERENCE))
        # Looking at the other one of a pair in the sidebar must not undo a swap.
        if current in pair and BROKEN not in pair and all(label in self._all for label in pair):
            return
        subject, reference = (BROKEN, _ORIGINAL) if is_newcomer else self._pair_with(current)
        kept.set_widget(_SUBJECT, subject)
        kept.set_widget(_REFERENCE, reference)

    def _pair_with(self, current: str) -> tuple[str, str]:
        """The subject and the reference, out of this tokenizer and the newest other one with its vocabulary."""
        newest_first = session.chosen()
        for other in newest_first:
            if other != current and is_related(self._all[current], self._all[other]):
                is_older = current in newest_first and newest_first.index(current) > newest_first.index(other)
                first, second = (current, other) if is_older else (other, current)
                suspect = more_suspect(self._all[first], self._all[second])
                return (first, second) if suspect is self._all[first] else (second, first)
        return current, _NONE
