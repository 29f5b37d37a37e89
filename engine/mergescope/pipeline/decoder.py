"""Ids back to text."""

import codecs
from array import array
from collections.abc import Iterable
from itertools import accumulate, islice
from operator import index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.decode import SPARE, Content, DecodingTable, decode_rows, decoded_size
from mergescope.kernels.tables.index import packed
from mergescope.pipeline.compile.validation import check_ids, check_strings
from mergescope.spec import Kind, Spec

_ROWS_AT_ONCE = 1024  # So that they stay in the CPU's cache from step to step.


class Decoder:
    """The tables that decode one spec's ids. Each pair of them is indexed by `skip_special`."""

    def __init__(self, spec: Spec) -> None:
        check_strings(spec.vocabulary.contents, len(spec.vocabulary))
        self.rules = spec.decoding
        self._about = spec.about
        self._count = len(spec.vocabulary)
        contents = packed(spec.vocabulary.contents)
        data = np.append(contents.data, np.zeros(SPARE, np.uint8))
        kinds = spec.vocabulary.kinds
        leading_ids = [*spec.wrap.before, *(spec.roles[role] for role in ("bos", "cls") if role in spec.roles)]
        leads = np.isin(np.arange(self._count), leading_ids)

        def table(skipped: NDArray[np.bool_]) -> DecodingTable:
            rows = np.empty(self._count, Content.dtype)
            rows["start"] = contents.starts
            rows["size"] = np.where(skipped, 0, contents.lengths)
            return DecodingTable(data=data, contents=rows, leads=leads | skipped)

        is_special = (kinds == Kind.CONTROL) | (kinds == Kind.UNKNOWN)
        self._plain_tables = (table(np.zeros(self._count, np.bool_)), table(is_special))
        strips = {"strip_first_space": self.rules.strip_first_space, "strip_last_space": self.rules.strip_last_space}
        self._stripping_tables = tuple(plain.replaced(**strips) for plain in self._plain_tables)
        # The text of each token that a stream has met, if it is whole characters.
        self.whole_texts: tuple[dict[int, str], ...] = ({}, {})

    def checked(self, ids: ArrayLike) -> NDArray[np.int32]:
        """The ids as an int32 array, if all of them exist."""
        try:
            values = np.asarray(ids)
        except ValueError:
            values = np.empty((0, 0))
        if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
            raise MergescopeError(
                f"{self._about.name}: ids must be a flat list of whole numbers from 0 to {self._count - 1}"
            )
        if values.size and not 0 <= values.min() <= values.max() < self._count:
            self._refuse_spare_row(int(values[(values < 0) | (values >= self._count)][0]))
            check_ids(values, f"{self._about.name}: the list", self._count)
        return np.ascontiguousarray(values, np.int32)

    def content(self, token_id: int, skip_special: bool) -> bytes:
        """The bytes of one token, if it exists."""
        if type(token_id) is not int or not 0 <= token_id < self._count:
            token_id = int(self.checked([token_id])[0])
        table = self._plain_tables[bool(skip_special)]
        start, size = table.contents[token_id : token_id + 1].item()
        return table.data[start : start + size].tobytes()

    def leads(self, token: int, skip_special: bool) -> bool:
        """Whether the dummy space may still come after this token."""
        return bool(self._plain_tables[bool(skip_special)].leads[token])

    def join(self, ids: NDArray[np.int32], skip_special: bool) -> bytes:
        """The tokens' bytes end to end, with no space stripped."""
        return self._decode_rows(self._plain_tables[bool(skip_special)], [ids])[0].tobytes()

    def decode(self, ids: ArrayLike, skip_special: bool) -> bytes:
        """The bytes of some ids, without the dummy space."""
        return self._decode_rows(self._stripping_tables[bool(skip_special)], [ids])[0].tobytes()

    def decode_batch(self, batch: Iterable[ArrayLike], skip_special: bool) -> list[str]:
        """The text of each row of ids."""
        rows = iter(batch)
        texts: list[str] = []
        while block := list(islice(rows, _ROWS_AT_ONCE)):
            texts += self._decode_block(block, skip_special)
        return texts

    def _decode_block(self, rows: list[Any], skip_special: bool) -> list[str]:
        data, text_ends = self._decode_rows(self._stripping_tables[bool(skip_special)], rows)
        texts = str(data, "utf-8", "replace").split("\0")
        if len(texts) == len(rows):
            return texts
        # Some text holds a NUL of its own.
        starts = [0, *(text_ends[:-1] + 1).tolist()]
        return [str(data[start:end], "utf-8", "replace") for start, end in zip(starts, text_ends.tolist(), strict=True)]

    def _decode_rows(self, table: DecodingTable, rows: list[Any]) -> tuple[memoryview, NDArray[np.int64]]:
        """The rows' texts with a NUL between each two, and where each text ends."""
        ids = _as_int32(rows[0]) if len(rows) == 1 else _flattened(rows)
        if ids is None or (size := decoded_size(table, ids)) < 0:
            # The rows are of another type, or hold something that `checked` will name.
            rows = list(map(self.checked, rows))
            ids = np.concatenate(rows)
            size = decoded_size(table, ids)
        id_ends = np.fromiter(accumulate(map(len, rows)), np.int64, len(rows))
        out = np.empty(size + len(rows) + SPARE, np.uint8)
        text_ends = np.empty(len(rows), np.int64)
        end = decode_rows(table, ids, id_ends, out, text_ends)
        return out.data[:end], text_ends

    def _refuse_spare_row(self, token_id: int) -> None:
        rows = self._about.embedding_rows or 0
        if self._count <= token_id < rows:
            raise MergescopeError(
                f"{self._about.name}: the id {token_id} has no token. It is one of the embedding's spare rows "
                f"({self._count} to {rows - 1}), which a model can produce, but which stand for no text"
            )


def _as_int32(ids: Any) -> NDArray[np.int32] | None:
    """The quick cases: a flat int32 array, or a list of small integers. The ids may not exist."""
    if type(ids) is np.ndarray and ids.dtype == np.int32 and ids.ndim == 1:
        return np.ascontiguousarray(ids)
    return _lists_as_int32([ids]) if type(ids) is list else None


def _lists_as_int32(rows: list[list[Any]]) -> NDArray[np.int32] | None:
    # Python converts to unsigned numbers far more quickly. One that then reads as negative is refused later.
    ids = array("I")
    try:
        for row in rows:
            ids.fromlist(row)
    except (TypeError, OverflowError):
        return None
    return np.frombuffer(ids, np.int32)


def _flattened(rows: list[Any]) -> NDArray[np.int32] | None:
    """All the ids of a batch, if its rows are all lists or all flat arrays of integers. The ids may not exist."""
    types = set(map(type, rows))
    if types == {list}:
        return _lists_as_int32(rows)
    if types != {np.ndarray}:
        return None
    try:
        values = np.concatenate(rows)
    except (TypeError, ValueError):
        return None
    if values.ndim != 1 or values.dtype.kind not in "iu":
        return None
    small = values.astype(np.int32, copy=False)
    return small if small is values or np.array_equal(small, values) else None


class StreamDecoder:
    """The texts that `step` returns, and then `finish`, add up to `decode` of all the ids."""

    def __init__(self, decoder: Decoder, skip_special: bool) -> None:
        self._decoder = decoder
        self._skip_special = skip_special
        self._at_start = decoder.rules.strip_first_space  # The dummy space may still come.
        self._held = b""  # The start of a character, or a space that is stripped if nothing follows it.
        self._whole_texts = decoder.whole_texts[bool(skip_special)]

    def step(self, token_id: int) -> str:
        """The text that this id completes. It is empty if the id ends inside a character."""
        if not (self._held or self._at_start):
            try:
                return self._whole_texts[index(token_id)]
            except (KeyError, TypeError):
                pass
        return self._step_with_care(token_id)

    def finish(self) -> str:
        """The rest of the text: U+FFFD if the ids ended inside a character, and otherwise nothing."""
        rest = self._held.removesuffix(b" ").decode("utf-8", "replace")
        self._held = b""
        return rest

    def _step_with_care(self, token_id: int) -> str:
        stands_alone = not (self._held or self._at_start)
        data = self._held + self._decoder.content(token_id, self._skip_special)
        if self._at_start and not self._decoder.leads(token_id, self._skip_special):
            self._at_start = False
            data = data.removeprefix(b" ")
        text, used = codecs.utf_8_decode(data, "replace", False)
        self._held = data[used:]
        if self._decoder.rules.strip_last_space and data.endswith(b" "):
            self._held = b" "
            text = text[:-1]
        if stands_alone and not self._held:
            self._whole_texts[int(token_id)] = text
        return text
