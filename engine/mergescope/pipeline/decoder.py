"""Ids back to text."""

import codecs

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.decode import decoded_size, join_tokens
from mergescope.kernels.tables.index import packed
from mergescope.pipeline.compile.validation import check_ids, check_strings
from mergescope.spec import Kind, Spec

_SPARE = 16


class Decoder:
    def __init__(self, spec: Spec) -> None:
        check_strings(spec.vocabulary.contents, len(spec.vocabulary))
        contents, kinds = packed(spec.vocabulary.contents), spec.vocabulary.kinds
        self.rules, self._name = spec.decoding, spec.about.name
        self._contents = np.append(contents.data, np.zeros(_SPARE, np.uint8))
        self._shown = contents.starts << 32 | contents.lengths
        self._without_special = np.where((kinds == Kind.CONTROL) | (kinds == Kind.UNKNOWN), 0, self._shown)
        self._leading = {*spec.wrap.before, *(spec.roles[role] for role in ("bos", "cls") if role in spec.roles)}

    def checked(self, ids: ArrayLike) -> NDArray[np.int32]:
        """The ids as an int32 array, if all of them exist."""
        try:
            values = np.asarray(ids)
        except ValueError:
            values = np.empty((0, 0))
        if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
            raise MergescopeError(
                f"{self._name}: ids must be a flat list of whole numbers from 0 to {len(self._shown) - 1}"
            )
        check_ids(values, f"{self._name}: the list", len(self._shown))
        return np.ascontiguousarray(values, np.int32)

    def join(self, ids: NDArray[np.int32], skip_special: bool) -> bytes:
        spans = self._without_special if skip_special else self._shown
        out = np.empty(decoded_size(spans, ids) + _SPARE, np.uint8)
        join_tokens(spans, self._contents, ids, out)
        return out[:-_SPARE].tobytes()

    def leads(self, token: int, skip_special: bool) -> bool:
        """Whether the dummy space may still come after this token."""
        return token in self._leading or (skip_special and not self._without_special[token])

    def decode(self, ids: ArrayLike, skip_special: bool) -> bytes:
        values = self.checked(ids)
        data = self.join(values, skip_special)
        if self.rules.strip_first_space:
            first = next((at for at, token in enumerate(values) if not self.leads(token, skip_special)), 0)
            at = len(self.join(values[:first], skip_special))
            data = data[:at] + data[at + 1 :] if data[at : at + 1] == b" " else data
        return data.removesuffix(b" ") if self.rules.strip_last_space else data


class StreamDecoder:
    """The texts that `step` returns, and then `finish`, add up to `decode` of all the ids."""

    def __init__(self, decoder: Decoder, skip_special: bool) -> None:
        self._decoder, self._skip_special = decoder, skip_special
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._at_start, self._held_space = decoder.rules.strip_first_space, b""

    def step(self, token_id: int) -> str:
        """The text that this id completes, which is empty if it ends inside a character."""
        data = self._held_space + self._decoder.join(self._decoder.checked([token_id]), self._skip_special)
        if self._at_start and not self._decoder.leads(token_id, self._skip_special):
            self._at_start, data = False, data.removeprefix(b" ")
        self._held_space = b" " if self._decoder.rules.strip_last_space and data.endswith(b" ") else b""
        return self._characters.decode(data.removesuffix(self._held_space))

    def finish(self) -> str:
        """U+FFFD if the ids ended inside a character."""
        return self._characters.decode(b"", final=True)
