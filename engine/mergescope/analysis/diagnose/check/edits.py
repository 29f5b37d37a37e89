"""The changes that repair a finding. `check` proposes them, and `fix` makes them."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from mergescope.spec import Kind


class SetKey(NamedTuple):
    """Set a key of a GGUF, named in full or without `tokenizer.ggml.`. The value None removes it."""

    key: str
    value: Any
    reason: str


class Retype(NamedTuple):
    """Give some tokens of a GGUF other types."""

    kinds: Mapping[int, Kind]
    reason: str


class Resize(NamedTuple):
    """Cut a GGUF's vocabulary short, or pad it with unused tokens."""

    size: int
    reason: str


REMOVED: Final = object()
JsonPath = tuple[str | int, ...]


class SetJson(NamedTuple):
    """Set a value in one of a folder's JSON files. A `path` such as ("added_tokens", 2, "normalized") leads to it.

    The value `REMOVED` takes the key out.
    """

    file: str
    path: JsonPath
    value: Any
    reason: str


class Resave(NamedTuple):
    """Write one of a folder's files as UTF-8 without a byte order mark."""

    file: str
    reason: str


Edit = SetKey | Retype | Resize | SetJson | Resave
