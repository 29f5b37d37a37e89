"""The header of a GGUF file: its keys and tensor records, with the place of each. The tensor data is not needed."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, path_of, truncated
from mergescope.kernels.parsing.records import scan_records
from mergescope.strings import Strings

MAGIC = b"GGUF"
_READ_AHEAD = 1 << 20
_SMALLEST_ENTRY = 9  # The fewest bytes that a key or a tensor record can take.
_USUAL_STRING = 12  # The bytes of a typical token with its length, for guessing how far to read ahead.


class ValueType(IntEnum):
    """The same as `gguf.GGUFValueType`. Importing that package would slow every start."""

    UINT8 = 0
    INT8 = 1
    UINT16 = 2
    INT16 = 3
    UINT32 = 4
    INT32 = 5
    FLOAT32 = 6
    BOOL = 7
    STRING = 8
    ARRAY = 9
    UINT64 = 10
    INT64 = 11
    FLOAT64 = 12


# The `struct` code of each type that has a fixed size.
CODES = {
    ValueType.UINT8: "B",
    ValueType.INT8: "b",
    ValueType.UINT16: "H",
    ValueType.INT16: "h",
    ValueType.UINT32: "I",
    ValueType.INT32: "i",
    ValueType.FLOAT32: "f",
    ValueType.BOOL: "?",
    ValueType.UINT64: "Q",
    ValueType.INT64: "q",
    ValueType.FLOAT64: "d",
}


class Key(NamedTuple):
    """One key of the header. `Header.data[start:end]` is its whole entry, the name included.

    `value` is a number, a bool or a str (decoded with `surrogateescape`). For an array it is a NumPy array in the
    file's byte order, `Strings`, or a list of arrays.
    """

    name: str
    type: ValueType
    item_type: ValueType | None
    value: Any
    start: int
    end: int


class Tensor(NamedTuple):
    """One tensor's record. `Header.data[start:end]` is the record, not the tensor's data."""

    name: str
    shape: tuple[int, ...]  # Fastest first, so an embedding is (width, rows).
    type: int
    offset: int  # From `Header.data_start`.
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Header:
    version: int
    byte_order: Literal["<", ">"]
    keys: tuple[Key, ...] = field(repr=False)
    tensors: tuple[Tensor, ...] = field(repr=False)
    data: bytes = field(repr=False)  # From the magic to the end of the last tensor record.
    file_size: int

    @cached_property
    def values(self) -> dict[str, Any]:
        """Each key's value. Of a repeated key, the first."""
        return {key.name: key.value for key in reversed(self.keys)}

    def rows_of(self, tensor_name: str) -> int | None:
        """How many rows a tensor has, or None if this file does not hold it."""
        for tensor in self.tensors:
            if tensor.name == tensor_name:
                return tensor.shape[1] if len(tensor.shape) > 1 else 1
        return None

    @property
    def alignment(self) -> int:
        """The tensor data starts at a multiple of this many bytes."""
        value = self.values.get("general.alignment")
        return value if type(value) is int and value > 0 else 32

    @property
    def data_start(self) -> int:
        """The place in the file where the tensor data starts."""
        padding = -len(self.data) % self.alignment
        return len(self.data) + padding


def read_header(file: File) -> Header:
    """Return the header of a GGUF. Raises an error if it is damaged or cut short."""
    return _Scanner(file).header()


class _Spans(NamedTuple):
    """Where an array lies in the header. `_view` turns this into the array once the buffer has stopped growing."""

    dtype: str | None  # None for strings.
    starts: Any  # One offset for an array of numbers, or one for each string.
    ends: Any


class _Scanner:
    """Reads a local file up to the header's last byte and no further. Where each read is a request, it reads ahead."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.buffer = bytearray()
        self.at = 0  # The next byte to read.
        self.order: Literal["<", ">"] = "<"
        self.count_code = "Q"  # The `struct` code of counts and lengths.
        self.part = "its header"  # What is being read, for error messages.
        self.entries = 0  # Keys, tensors and inner arrays so far. Each costs time, so they are limited.
        self.bytes_to_come = 0  # The least that the remaining keys and tensor records can take.

    def header(self) -> Header:
        if self.take(4) != MAGIC:
            raise MergescopeError(f"{self.file.name} is not a GGUF file.")
        version = self.number("I")
        if version and not version & 0xFFFF:  # A small number with its low bytes zero was written big-endian.
            self.order = ">"
            version = int.from_bytes(version.to_bytes(4, "little"), "big")
        if not 1 <= version <= 3:
            raise MergescopeError(f"{self.file.name} is GGUF version {version}, and only versions 1 to 3 are known.")
        self.count_code = "I" if version == 1 else "Q"
        tensor_count = self.count()
        key_count = self.count()
        self.count_entries(tensor_count + key_count)
        self.bytes_to_come = _SMALLEST_ENTRY * (tensor_count + key_count)
        keys = [self.key() for _ in range(key_count)]
        self.part = "its list of tensors"
        tensors = tuple(self.tensor() for _ in range(tensor_count))
        del self.buffer[self.at :]
        data = bytes(self.buffer)
        keys_with_arrays = tuple(key._replace(value=_view(key.value, data)) for key in keys)
        return Header(version, self.order, keys_with_arrays, tensors, data, self.file.size)

    def key(self) -> Key:
        start = self.at
        self.part = "its list of keys"
        self.bytes_to_come -= _SMALLEST_ENTRY
        name = self.string()
        self.part = f"the key {name[:80]!r}"
        kind = self.value_type()
        if kind == ValueType.ARRAY:
            item_type, items = self.array(depth=1)
            return Key(name, kind, item_type, items, start, self.at)
        value = self.string() if kind == ValueType.STRING else self.number(CODES[kind])
        return Key(name, kind, None, value, start, self.at)

    def tensor(self) -> Tensor:
        start = self.at
        self.bytes_to_come -= _SMALLEST_ENTRY
        name = self.string()
        dimensions = self.number("I")
        if dimensions > 8:
            raise damaged(self.file, f"the tensor {name[:80]!r} has {dimensions:,} dimensions")
        shape = tuple(self.count() for _ in range(dimensions))
        tensor_type = self.number("I")
        offset = self.number("Q")
        return Tensor(name, shape, tensor_type, offset, start, self.at)

    def array(self, depth: int) -> tuple[ValueType, Any]:
        """Read an array, and return the type of its items and where they lie."""
        check_limit(self.file, "levels of nested arrays", depth, limits.MAX_NESTING)
        kind = self.value_type()
        count = self.count()
        if kind == ValueType.STRING:
            return kind, self.strings(count)
        if kind == ValueType.ARRAY:
            self.count_entries(count)
            return kind, [self.array(depth + 1)[1] for _ in range(count)]
        start = self.skip(count * struct.calcsize(self.order + CODES[kind]))
        return kind, _Spans(self.order + CODES[kind], start, self.at)

    def strings(self, count: int) -> _Spans:
        """Find `count` strings, each stored after its length. A kernel scans the buffer, which grows as needed."""
        width = struct.calcsize(self.order + self.count_code)
        check_limit(self.file, f"strings in {self.part}", count, limits.MAX_MERGES)
        self.need(count * width, ahead=count * _USUAL_STRING)
        starts = np.empty(count, np.int64)
        ends = np.empty(count, np.int64)
        done = 0
        while done < count:
            found = scan_records(
                np.frombuffer(self.buffer, np.uint8), self.at, 0, width, self.order == ">", starts[done:], ends[done:]
            )
            done += found
            if found:
                self.at = int(ends[done - 1])
            left = count - done
            if left:
                self.need(left * width)
                length = struct.unpack_from(self.order + self.count_code, self.buffer, self.at)[0]
                self.need(length + left * width, ahead=left * _USUAL_STRING)
        return _Spans(None, starts, ends)

    def value_type(self) -> ValueType:
        number = self.number("I")
        if number >= len(ValueType):
            raise damaged(self.file, f"{self.part} has the unknown type {number}")
        return ValueType(number)

    def string(self) -> str:
        return self.take(self.count()).decode("utf-8", "surrogateescape")

    def count(self) -> int:
        return self.number(self.count_code)

    def number(self, code: str) -> Any:
        return struct.unpack(self.order + code, self.take(struct.calcsize(self.order + code)))[0]

    def take(self, length: int) -> bytearray:
        start = self.skip(length)
        return self.buffer[start : self.at]

    def skip(self, length: int) -> int:
        """Move past `length` bytes, and return where they start."""
        self.need(length)
        self.at += length
        return self.at - length

    def count_entries(self, entries: int) -> None:
        self.entries += entries
        check_limit(self.file, "keys, tensors and nested arrays", self.entries, limits.MAX_HEADER_ENTRIES)

    def need(self, length: int, ahead: int = 0) -> None:
        """Have the next `length` bytes in the buffer. A remote file is read about `ahead` bytes further."""
        end = self.at + length
        if end <= len(self.buffer):
            return
        if end > limits.MAX_HEADER_BYTES:
            limit = f"the limit for a header is {limits.MAX_HEADER_BYTES:,}"
            raise damaged(self.file, f"{self.part} claims to reach byte {end:,}, and {limit}")
        if end <= self.file.size:
            wanted = end + (self.bytes_to_come if path_of(self.file) else ahead + _READ_AHEAD)
            self.buffer += self.file.read(len(self.buffer), min(wanted, self.file.size) - len(self.buffer))
        if end > len(self.buffer):
            raise truncated(self.file, self.part)


def _view(value: Any, data: bytes) -> Any:
    """Return a key's value with each `_Spans` in it replaced by an array that shares the header's bytes."""
    if isinstance(value, list):
        return [_view(item, data) for item in value]
    if not isinstance(value, _Spans):
        return value
    if value.dtype is None:
        return Strings(np.frombuffer(data, np.uint8), value.starts, value.ends)
    return np.frombuffer(memoryview(data)[value.starts : value.ends], value.dtype)
