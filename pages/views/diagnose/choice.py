"""Which tokenizers the Diagnose page looks at. Until the visitor opens one, they are a broken sample pair."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import streamlit as st

import mergescope
from mergescope import Tokenizer
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.rewrite import rewritten
from mergescope.formats.stored import (
    require_gguf,
)
from mergescope.spec import Kind
from pages.components import safe
from pages.state import session

Result = TypeVar("Result")

BROKEN = "broken-sample"
_ORIGINAL = "byte-level.json"
_NONE = "None"


@st.cache_resource(show_spinner=False)
def _broken_sample() -> Tokenizer:
    """The original's GGUF, with three of the faults that conversions really have."""
    original, header = session.samples()[_ORIGINAL], require_gguf(session.samples()["byte-level.gguf"].spec).header
    types = np.array(header.values[PREFIX + "token_type"])
    types[original.token_to_id("<|im_start|>")] = Kind.NORMAL
    faults = {"pre": None, "token_type": types, "eos_token_id": original.token_to_id("<|endoftext|>")}
    data = rewritten(header, {PREFIX + key: value for key, value in faults.items()})
    return mergescope.load(MemoryFile(f"{BROKEN}.gguf", data))


class Choice:
    """The subject is the tokenizer under suspicion, and the reference is the one that it should match."""

    def __init__(self) -> None:
        self._all = session.loaded() | {BROKEN: _broken_sample()}
        chosen, current = session.chosen(), session.current_label()
        is_sample = not chosen and current.startswith("byte-level")
        others = [label for label in chosen if label != current]
        subject, reference = (BROKEN, _ORIGINAL) if is_sample else (current, next(iter(others), _NONE))
        self.has_pair = reference != _NONE
        # Opening or picking another tokenizer in the sidebar starts afresh.
        self._key = f"{current}-{len(chosen)}"
        self._state = st.session_state.setdefault("diagnose-picks", {})
        if self._state.get("key") != self._key:
            # A conversion is usually to GGUF, so that is the suspect.
            swap = self.has_pair and self._is_gguf(reference) and not self._is_gguf(subject)
            pair = (reference, subject) if swap else (subject, reference)
            self._state.clear()
            self._state |= {"key": self._key, "one": subject, "subject": pair[0], "reference": pair[1]}
            self._state["healthy"] = _ORIGINAL if is_sample else current

    def one(self, label: str, healthy: bool = False) -> Tokenizer:
        with st.container(width=420):
            return self._all[self._pick(label, "healthy" if healthy else "one", list(self._all))]

    def pair(self, subject_label: str, reference_label: str) -> tuple[Tokenizer, Tokenizer | None]:
        left, right = st.columns(2)
        with left:
            reference = self._pick(reference_label, "reference", [*self._all, _NONE])
        with right:
            subject = self._pick(subject_label, "subject", list(self._all))
        if subject == BROKEN:
            safe.caption("This pair is a sample, broken on purpose. Open your own files in the sidebar.")
        return self._all[subject], self._all.get(reference)

    def remembered(self, function: Callable[..., Result], *tokenizers: Any, **options: Any) -> Result:
        """The last result of each function is kept, so that moving between views is instant."""
        kept = self._state.get(function)
        if kept is None or kept[0] != (tokenizers, options):
            with st.spinner("Looking…"):
                kept = self._state[function] = (tokenizers, options), function(*tokenizers, **options)
        return kept[1]

    def _is_gguf(self, label: str) -> bool:
        return self._all[label].spec.about.format == "gguf"

    def _pick(self, label: str, role: str, options: list[str]) -> str:
        index = options.index(self._state[role]) if self._state[role] in options else 0
        self._state[role] = st.selectbox(label, options, index, key=f"diagnose-{role}-{self._key}")
        return self._state[role]
