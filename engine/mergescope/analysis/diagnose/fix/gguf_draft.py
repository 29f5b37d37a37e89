"""A GGUF's keys while they are being repaired."""

from dataclasses import replace
from typing import Any

import numpy as np

from mergescope.analysis.diagnose.check.edits import Edit, Resize, Retype, SetKey
from mergescope.analysis.diagnose.check.faults.files.container import container_faults
from mergescope.analysis.diagnose.diff.vocabularies import equal_at_each_id
from mergescope.analysis.diagnose.fix.change import Change, renamed_tokens, shown_value
from mergescope.analysis.inputs import name_of
from mergescope.analysis.vocabulary import kind_name
from mergescope.display import counted
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.header import Header, read_header
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.reader import from_header
from mergescope.formats.gguf.rewrite import rewritten
from mergescope.formats.stored import require_gguf
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed
from mergescope.spec import Kind
from mergescope.strings import Strings

_PADDING_SCORE = -10_000


class GgufDraft:
    """Keys are named in full, or without `tokenizer.ggml.`."""

    def __init__(self, original: Tokenizer) -> None:
        self.original = original
        self.header: Header = require_gguf(original.spec).header
        self._values: dict[str, Any] = {}  # The keys that change. None removes one.
        self._reasons: dict[str, str] = {}
        self._mistyped = {refusal.key for refusal in require_gguf(original.spec).refusals}
        # Goes up with each change. A container that llama.cpp refuses is repaired just by being written again.
        self.revision = len(container_faults(self.header))

    def get(self, key: str) -> Any:
        name = self._full_name(key)
        return self._values[name] if name in self._values else self.header.values.get(name)

    def set(self, key: str, value: Any, reason: str) -> None:
        name = self._full_name(key)
        needs_retyping = name in self._mistyped and name not in self._values
        if needs_retyping or not _equal(self.get(name), value):
            self._values[name] = value
            self._reasons[name] = reason
            self.revision += 1

    def apply(self, edit: Edit) -> None:
        match edit:
            case SetKey(key, value, reason):
                self.set(key, value, reason)
            case Retype(kinds, reason):
                types = self.types()
                types[list(kinds)] = list(kinds.values())
                self.set("token_type", types, reason)
            case Resize(size, reason):
                self.resize(size, reason)

    def column(self, key: str, fill: float, dtype: type) -> np.ndarray:
        """A copy of `token_type` or `scores`, with one entry for each token."""
        stored = self.get(key)
        count = len(self.get("tokens"))
        values: np.ndarray = stored[:count].astype(dtype) if isinstance(stored, np.ndarray) else np.empty(0, dtype)
        return np.pad(values, (0, count - len(values)), constant_values=fill)

    def types(self) -> np.ndarray:
        return self.column("token_type", Kind.NORMAL, np.int32)

    def resize(self, size: int, reason: str) -> None:
        """Cut the vocabulary short, or pad it with unused tokens."""
        tokens = self.get("tokens")
        types = self.types()[:size]
        scores = self.column("scores", 0, np.float32)[:size]
        padding = Strings.of(b"[PAD%d]" % token_id for token_id in range(len(tokens), size))
        self.set("tokens", tokens.take(slice(size)) + padding, reason)
        self.set("token_type", np.pad(types, (0, len(padding)), constant_values=Kind.UNUSED), reason)
        if self.get("scores") is not None:
            self.set("scores", np.pad(scores, (0, len(padding)), constant_values=_PADDING_SCORE), reason)

    def files(self) -> dict[str, bytes]:
        """The copy's header, under the original's name. The tensors follow it when it is written."""
        return {self.original.spec.about.files[0]: rewritten(self.header, self._values)}

    def tokenizer(self) -> Tokenizer:
        """What the copy will be, read back from the very bytes that would be written."""
        about = self.original.spec.about
        file = MemoryFile(*self.files().popitem())
        header = read_header(file)
        tensor_bytes = max(0, self.header.file_size - self.header.data_start)
        header = replace(header, file_size=file.size + tensor_bytes)
        spec = from_header(header, file, ollama=about.runtime == "ollama")
        stored = replace(require_gguf(spec), later_parts=require_gguf(self.original.spec).later_parts)
        # The copy's weights are the original's, so `check` may read them at the original's path.
        named = replace(
            spec.about, name=f"{about.name}-fixed", path=about.path, embedding_rows=about.embedding_rows, stored=stored
        )
        return Tokenizer(replace(spec, about=named))

    def changes(self, copy: Tokenizer) -> list[Change]:
        container = container_faults(self.header)
        changes = [Change(what, change, "llama.cpp refuses the file otherwise.") for what, change in container.items()]
        for name, value in self._values.items():
            old = self.header.values.get(name)
            if name in self._mistyped or not _equal(old, value):  # A later repair may have undone an earlier one.
                changes.append(Change(name, _described(name, old, value, copy), self._reasons[name]))
        return changes

    def _full_name(self, key: str) -> str:
        return key if key.startswith("tokenizer.") or key in self.header.values else PREFIX + key


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Strings) and isinstance(b, Strings):
        return len(a) == len(b) and bool(equal_at_each_id(a, b).all())
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b) and (a.dtype.kind == "f") == (b.dtype.kind == "f")
    return type(a) is type(b) and a == b


def _described(name: str, old: Any, new: Any, copy: Tokenizer) -> str:
    if type(old) is type(new) and isinstance(new, Strings | np.ndarray) and len(old) == len(new):
        return _described_array(name, old, new, copy)
    if name.endswith("_token_id") and type(new) is int:
        return f"{name_of(copy, old) if type(old) is int else shown_value(old)} → {name_of(copy, new)}"
    return f"{shown_value(old)} → {shown_value(new)}"


def _described_array(name: str, old: Any, new: Strings | np.ndarray, copy: Tokenizer) -> str:
    if isinstance(new, Strings):
        return renamed_tokens(old, new) or "stored as another type"
    ids = np.flatnonzero(old != new)
    if not len(ids):
        return "stored as another type"
    if name.endswith("token_type"):
        retyped = (f"{name_of(copy, i)} to {kind_name(new[i]) if new[i] in list(Kind) else new[i]}" for i in ids[:3])
        return listed(retyped, 3, len(ids))
    return f"{len(ids):,} of {counted(len(new), 'value')} change"
