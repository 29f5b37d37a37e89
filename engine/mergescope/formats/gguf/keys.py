"""A GGUF's tokenizer keys, read as llama.cpp reads them, with a record of whatever it would not accept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.gguf.header import Header, ValueType
from mergescope.formats.spelling import first_place
from mergescope.spec import Refusal, RefusalCode
from mergescope.strings import Strings

PREFIX = "tokenizer.ggml."


class Keys:
    """Reads keys by name. A value of the wrong type is recorded as a refusal, but used if its meaning is clear."""

    def __init__(self, header: Header) -> None:
        self._keys = {key.name: key for key in reversed(header.keys)}  # Of a repeated key, the first counts.
        self.refusals: dict[Refusal, None] = {}  # Why llama.cpp would not open the file, each reason once.
        self.obstacles: list[Refusal] = []  # Why mergescope cannot encode with the file.
        self.notes: list[str] = []

    def refuse(self, reason: str, code: RefusalCode = "runtime-refuses", key: str | None = None) -> None:
        """Record that llama.cpp would not open the file. mergescope may still encode with it."""
        self.refusals[Refusal(reason, code, key)] = None

    def cannot_run(self, reason: str, code: RefusalCode = "unsupported") -> None:
        """Record that mergescope cannot encode with the file."""
        self.obstacles.append(Refusal(reason, code))

    def block(self, reason: str, code: RefusalCode = "runtime-refuses") -> None:
        """Record that llama.cpp would not open the file, and that mergescope cannot encode with it either."""
        self.refuse(reason, code)
        self.cannot_run(reason, code)

    def text(self, name: str, prefix: str = PREFIX) -> str:
        """Return a key's text, or "" if it is absent or not a string."""
        value = self._value(prefix + name, ValueType.STRING)
        return readable(value) if isinstance(value, str) else ""

    def flag(self, name: str, default: bool) -> bool:
        """Return a key as a bool. Integers and the texts "true" and "false" are understood; otherwise the default."""
        value = self._value(PREFIX + name, ValueType.BOOL)
        if isinstance(value, str):
            return {"true": True, "false": False}.get(value.lower(), default)
        return bool(value) if isinstance(value, int) else default

    def number(self, name: str) -> int | None:
        """Return a key's integer, or None if it is absent or not an integer."""
        value = self._value(PREFIX + name, ValueType.UINT32)
        return value if type(value) is int else None

    def strings(self, name: str) -> Strings | None:
        """Return an array of strings, or None. Each ends at its first NUL, as llama.cpp takes it for a C string."""
        value = self._value(PREFIX + name, ValueType.ARRAY, ValueType.STRING)
        if not isinstance(value, Strings):
            return None
        return Strings(value.data, value.starts, first_place(value, b"\0"))

    def numbers(self, name: str, *types: ValueType) -> NDArray[Any] | None:
        """Return an array of numbers, or None. `types` are the item types that llama.cpp accepts."""
        value = self._value(PREFIX + name, ValueType.ARRAY, *types)
        if value is not None and not isinstance(value, np.ndarray):
            self.cannot_run(f"{PREFIX}{name} is not an array of numbers.")
        return value if isinstance(value, np.ndarray) else None

    def column(self, name: str, count: int, fill: int, *types: ValueType) -> NDArray[Any] | None:
        """Return one number for each of `count` tokens, or None. A short array is refused, and padded with `fill`."""
        values = self.numbers(name, *types)
        if values is None:
            return None
        if len(values) < count:
            self.block(f"{PREFIX}{name} has {len(values):,} entries for {count:,} tokens.")
            return np.pad(values, (0, count - len(values)), constant_values=fill)
        return values[:count]

    def _value(self, name: str, wanted: ValueType, *item_types: ValueType) -> Any:
        """Return a key's value whatever its type, and record a refusal if that is not the wanted type."""
        key = self._keys.get(name)
        if key is None:
            return None
        has_wrong_items = bool(item_types) and key.item_type not in item_types
        if key.type != wanted or has_wrong_items:
            stored = _type_name(key.type, key.item_type)
            expected = _type_name(wanted, item_types[0] if item_types else None)
            self.refuse(f"{name} is stored as {stored}, and llama.cpp reads it only as {expected}.", key=name)
        return key.value


def readable(text: str) -> str:
    """A key's name or text, with U+FFFD for what was not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _type_name(value_type: ValueType, item_type: ValueType | None) -> str:
    return value_type.name.lower() if item_type is None else f"an array of {item_type.name.lower()}"
