"""A GGUF's keys while they are being repaired."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.inputs import name_of
from mergescope.analysis.vocabulary import kind_name
from mergescope.display import counted
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.header import Header, read_header
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.reader import from_header
from mergescope.formats.gguf.rewrite import rewritten
from mergescope.formats.stored import (
    require_gguf,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Kind
from mergescope.strings import Strings


@dataclass(frozen=True)
class Change:
    key: str
    change: str
    reason: str


class Draft:
    """Keys are named in full, or without `tokenizer.ggml.`."""

    def __init__(self, original: Tokenizer) -> None:
        self.original = original
        self.header: Header = require_gguf(original.spec).header
        self.values: dict[str, Any] = {}  # None removes a key.
        self._reasons: dict[str, str] = {}

    def get(self, key: str) -> Any:
        name = self._named(key)
        return self.values[name] if name in self.values else self.header.values.get(name)

    def set(self, key: str, value: Any, reason: str, *, even_if_equal: bool = False) -> None:
        if even_if_equal or not _equal(self.get(key), value):
            self.values[self._named(key)], self._reasons[self._named(key)] = value, reason

    def column(self, key: str, fill: float, dtype: type) -> np.ndarray:
        """A copy of `token_type` or `scores`, with one entry for each token."""
        stored, count = self.get(key), len(self.get("tokens"))
        values: np.ndarray = stored[:count].astype(dtype) if isinstance(stored, np.ndarray) else np.empty(0, dtype)
        return np.pad(values, (0, count - len(values)), constant_values=fill)

    def types(self) -> np.ndarray:
        return self.column("token_type", Kind.NORMAL, np.int32)

    def packed(self) -> bytes:
        return rewritten(self.header, self.values)

    def tokenizer(self) -> Tokenizer:
        """What the copy will be, read back from the very bytes that would be written."""
        about = self.original.spec.about
        file = MemoryFile(about.files[0], self.packed())
        spec = from_header(read_header(file), file)
        named = replace(spec.about, name=f"{about.name}-fixed", embedding_rows=about.embedding_rows)
        return Tokenizer(replace(spec, about=named))

    def changes(self, result: Tokenizer) -> list[Change]:
        return [
            Change(name, _described(name, self.header.values.get(name), value, result), self._reasons[name])
            for name, value in self.values.items()
        ]

    def _named(self, key: str) -> str:
        return key if key.startswith("tokenizer.") or key in self.header.values else PREFIX + key


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Strings) and isinstance(b, Strings):
        return len(a) == len(b) and bool(equal_at_each_id(a, b).all())
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return type(a) is type(b) and a == b


def _described(name: str, old: Any, new: Any, result: Tokenizer) -> str:
    if type(old) is type(new) and isinstance(new, Strings | np.ndarray) and len(old) == len(new):
        ids = np.flatnonzero(~equal_at_each_id(old, new) if isinstance(new, Strings) else old != new)
        if name.endswith("token_type") and isinstance(new, np.ndarray) and len(ids):
            retyped = (
                f"{name_of(result, i)} to {kind_name(new[i]) if new[i] in list(Kind) else new[i]}" for i in ids[:3]
            )
            return listed(retyped, 3, len(ids))
        if isinstance(new, Strings) and len(ids):
            return listed((f"{quoted(old[i])} → {quoted(new[i])} at {i}" for i in ids[:3]), 3, len(ids))
        return f"{len(ids):,} of {counted(len(new), 'value')} change" if len(ids) else "stored as another type"
    if name.endswith("_token_id") and type(new) is int:
        return f"{_shown(old)} → {name_of(result, new)}"
    return f"{_shown(old)} → {_shown(new)}"


def _shown(value: Any) -> str:
    if isinstance(value, Strings | np.ndarray | list):
        return counted(len(value), "value")
    if isinstance(value, str):
        return quoted(value) if len(value) < 60 else counted(len(value), "character")
    return "absent" if value is None else str(value).lower()
