"""A GGUF's tokenizer keys, read as llama.cpp reads them, with a record of whatever it would not accept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.gguf.header import Header, Key, ValueType
from mergescope.formats.spelling import first_place
from mergescope.spec import Refusal, RefusalCode
from mergescope.strings import Strings

PREFIX = "tokenizer.ggml."


class Keys:
    """Reads keys by name. A value of another type than llama.cpp wants is still used, if its meaning is plain."""

    def __init__(self, header: Header) -> None:
        self._keys = {key.name: key for key in reversed(header.keys)}
        self.refusals: dict[Refusal, None] = {}  # Why llama.cpp would not open the file, each reason once.
        self.obstacles: list[Refusal] = []  # Why there are no ids to give.
        self.notes: list[str] = []

    def refuse(self, reason: str, code: RefusalCode = "runtime-refuses", key: str | None = None) -> None:
        """Record that llama.cpp would not open the file. Its ids may still be plain."""
        self.refusals[Refusal(reason, code, key)] = None

    def cannot_run(self, reason: str, code: RefusalCode = "unsupported") -> None:
        """Record that mergescope has no ids to give."""
        self.obstacles.append(Refusal(reason, code))

    def block(self, reason: str, code: RefusalCode = "runtime-refuses") -> None:
        """Record both: llama.cpp would not open the file, and there are no ids to give."""
        self.refuse(reason, code)
        self.cannot_run(reason, code)

    def text(self, name: str, prefix: str = PREFIX) -> str:
        value = self._value(prefix + name, ValueType.STRING)
        return readable(value) if isinstance(value, str) else ""

    def flag(self, name: str, default: bool) -> bool:
        value = self._value(PREFIX + name, ValueType.BOOL)
        if isinstance(value, str):
            return {"true": True, "false": False}.get(value.lower(), default)
        return bool(value) if isinstance(value, int) else default

    def number(self, name: str) -> int | None:
        value = self._value(PREFIX + name, ValueType.UINT32)
        return value if type(value) is int else None

    def strings(self, name: str) -> Strings | None:
        """An array of strings. llama.cpp takes each as a C string, so it ends at a NUL."""
        value = self._value(PREFIX + name, ValueType.ARRAY, ValueType.STRING)
        return Strings(value.data, value.starts, first_place(value, b"\0")) if isinstance(value, Strings) else None

    def numbers(self, name: str, *types: ValueType) -> NDArray[Any] | None:
        value = self._value(PREFIX + name, ValueType.ARRAY, *types)
        if value is not None and not isinstance(value, np.ndarray):
            self.cannot_run(f"{PREFIX}{name} is not an array of numbers.")
        return value if isinstance(value, np.ndarray) else None

    def column(self, name: str, count: int, fill: int, *types: ValueType) -> NDArray[Any] | None:
        """One number for each token."""
        values = self.numbers(name, *types)
        if values is not None and len(values) < count:
            self.block(f"{PREFIX}{name} has {len(values):,} entries for {count:,} tokens.")
            return np.pad(values, (0, count - len(values)), constant_values=fill)
        return None if values is None else values[:count]

    def _value(self, name: str, wanted: ValueType, *item_types: ValueType) -> Any:
        key = self._keys.get(name)
        if key and (key.type != wanted or (item_types and key.item_type not in item_types)):
            expected = _type_name(key._replace(type=wanted, item_type=item_types[0] if item_types else None))
            self.refuse(f"{name} is stored as {_type_name(key)}, and llama.cpp reads it only as {expected}.", key=name)
        return key.value if key else None


def readable(text: str) -> str:
    """A key's name or text, with U+FFFD for what was not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _type_name(key: Key) -> str:
    return key.type.name.lower() if key.item_type is None else f"an array of {key.item_type.name.lower()}"
