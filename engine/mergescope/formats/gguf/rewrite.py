"""A copy of a GGUF with some keys changed. Tensor offsets count from the end of the header, so the data just moves."""

import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

from mergescope.errors import MergescopeError
from mergescope.formats.files import File
from mergescope.formats.gguf.header import CODES, MAGIC, Header, Key, Tensor
from mergescope.formats.gguf.writer import pack_key, pack_string
from mergescope.progress import Progress

_BLOCK_BYTES = 8 << 20


def rewritten(header: Header, changes: Mapping[str, Any]) -> bytes:
    """A little-endian version 3 header, padded up to the tensor data. None removes a key; a repeated key stays once."""
    entries: dict[str, bytes] = {}
    for key in header.keys:
        entries.setdefault(key.name, b"" if key.name in changes else _kept(header, key))
    entries |= {name: b"" if value is None else pack_key(name, value) for name, value in changes.items()}
    keys = [entry for entry in entries.values() if entry]
    data = b"".join(
        [MAGIC, struct.pack("<IQQ", 3, len(header.tensors), len(keys)), *keys, *map(_record, header.tensors)]
    )
    return data + bytes(-len(data) % header.alignment if header.tensors else 0)


def _kept(header: Header, key: Key) -> bytes:
    if header.version > 1 and header.byte_order == "<":
        return header.data[key.start : key.end]
    if key.type in CODES:
        return pack_string(key.name) + struct.pack(f"<I{CODES[key.type]}", key.type, key.value)
    return pack_key(key.name, key.value)


def _record(tensor: Tensor) -> bytes:
    size = len(tensor.shape)
    return pack_string(tensor.name) + struct.pack(f"<I{size}QIQ", size, *tensor.shape, tensor.type, tensor.offset)


def copy_tensors(header: Header, file: File, out: BinaryIO, progress: Progress | None) -> None:
    """Everything after the header, a block at a time."""
    changed = MergescopeError(f"{file.name} has changed since it was opened, so nothing was written. Open it again.")
    if file.size != header.file_size or file.read(0, len(header.data)) != header.data:
        raise changed
    for offset in range(header.data_start, file.size, _BLOCK_BYTES):
        block = file.read(offset, _BLOCK_BYTES)
        if len(block) != min(_BLOCK_BYTES, file.size - offset):
            raise changed
        out.write(block)
        if progress:
            progress(offset + len(block), file.size)
