"""Parsed JSON, read so that a value of the wrong shape is reported with its place."""

from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from mergescope import limits
from mergescope.formats.files import File, damaged

Value = TypeVar("Value")

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a whole number"}


@dataclass(frozen=True, slots=True)
class Node:
    """`node["model"]["fuse_unk"].get(bool, False)`. A value that is absent is the same as null."""

    file: File
    value: Any
    place: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        return Node(self.file, self.get(dict).get(key), f"{self.place}.{key}" if self.place else key)

    def has(self, *keys: str) -> bool:
        return all(self[key] for key in keys)

    def get(self, kind: type[Value], default: Value | None = None) -> Value:
        if self.value is None and default is not None:
            return default
        if type(self.value) is not kind:
            self.fail(_KINDS[kind])
        return self.value

    def items(self) -> list["Node"]:
        if self.place.count("[") >= limits.MAX_NESTING:
            raise damaged(self.file, f"its lists are nested more than {limits.MAX_NESTING} deep")
        return [Node(self.file, item, f"{self.place}[{index}]") for index, item in enumerate(self.get(list))]

    def number(self, default: int | None = None) -> int:
        """An id or a length."""
        if not 0 <= (number := self.get(int, default)) < 1 << 31:
            self.fail("a whole number from 0 up")
        return number

    def token_count(self, default: int) -> int:
        if (count := self.number(default)) > limits.MAX_SPECIAL_TOKENS:
            self.fail(f"at most {limits.MAX_SPECIAL_TOKENS:,}")
        return count

    def character(self) -> str:
        if len(self.get(str)) != 1:
            self.fail("one character")
        return self.value

    def one_of(self, choices: dict[str, Value], default: str | None = None) -> Value:
        if (name := self.get(str, default)) not in choices:
            self.fail(f"one of {', '.join(choices)}")
        return choices[name]

    def fail(self, wanted: str) -> NoReturn:
        found = "missing" if self.value is None else _KINDS[type(self.value)] if self._nests else f"{self.value!r:.40}"
        raise damaged(self.file, f"{self.place or 'its content'} is {found}, and should be {wanted}")

    @property
    def _nests(self) -> bool:
        return isinstance(self.value, dict | list)
