"""One line of the list of changes that `fix` shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.display import counted
from mergescope.report.prose import listed, quoted
from mergescope.strings import Strings

_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class Change:
    key: str  # A GGUF's key, or a file and a place in it, such as "generation_config.json: eos_token_id".
    change: str
    reason: str


def shown_value(value: Any) -> str:
    """Return a few words for the value of a key: `qwen2`, true, [0, 2] or "151,936 values"."""
    if isinstance(value, list) and len(value) < 8 and all(type(item) is int for item in value):
        return str(value)
    if isinstance(value, Strings | np.ndarray | list):
        return counted(len(value), "value")
    if isinstance(value, dict):
        name = value.get("content") or value.get("type")
        return quoted(name) if isinstance(name, str) else counted(len(value), "setting")
    if isinstance(value, str):
        return quoted(value) if len(value) < _LONGEST_SHOWN else counted(len(value), "character")
    return "absent" if value is None else str(value).lower()


def renamed_tokens(old: Strings, new: Strings) -> str:
    """Return the first few places at which two lists hold other texts, or "" if there are none."""
    ids = np.flatnonzero(~equal_at_each_id(old, new))
    return listed((f"{quoted(old[i])} → {quoted(new[i])} at {i}" for i in ids[:3]), 3, len(ids)) if len(ids) else ""
