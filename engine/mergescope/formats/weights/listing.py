"""Lists the matrices in a GGUF or a safetensors file, from its header alone."""

from collections.abc import Iterator

from gguf import GGMLQuantizationType

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, MemoryFile, check_limit, damaged, read_json, truncated
from mergescope.formats.gguf.header import MAGIC, read_header
from mergescope.formats.json_nodes import Node
from mergescope.formats.weights.matrix import StoredMatrix

_LENGTH_BYTES = 8  # A safetensors file starts with the length of its JSON header.
_GGUF_TYPE_NAMES = {int(member): member.name for member in GGMLQuantizationType}


def matrices_in(file: File) -> list[StoredMatrix]:
    """The tensors of two dimensions. A file of another format, such as a config, has none."""
    start = file.read(0, _LENGTH_BYTES + 1)
    if start.startswith(MAGIC):
        return list(_in_gguf(file))
    if start[4:] == b"\0\0\0\0{":
        return list(_in_safetensors(file, int.from_bytes(start[:_LENGTH_BYTES], "little")))
    if file.name.lower().endswith(".safetensors"):
        is_pointer = start.startswith(b"version h")
        what = "a Git LFS pointer. Run `git lfs pull`" if is_pointer else "not a safetensors file. Download it again"
        raise MergescopeError(f"{file.name} is {what}.")
    return []


def _in_gguf(file: File) -> Iterator[StoredMatrix]:
    header = read_header(file)
    if header.byte_order == ">" and header.tensors:
        raise MergescopeError(f"{file.name} is big-endian. Convert it with `gguf-convert-endian FILE little`.")
    for tensor in header.tensors:
        if len(tensor.shape) == 2:
            width, rows = tensor.shape
            type_name = _GGUF_TYPE_NAMES.get(tensor.type, str(tensor.type))
            yield StoredMatrix(tensor.name, file, header.data_start + tensor.offset, rows, width, type_name)


def _in_safetensors(file: File, header_length: int) -> Iterator[StoredMatrix]:
    check_limit(file, "bytes of header", header_length, limits.MAX_HEADER_BYTES)
    data_start = _LENGTH_BYTES + header_length
    if data_start > file.size:
        raise truncated(file, "its header")
    header = Node(file, read_json(MemoryFile(file.name, file.read(_LENGTH_BYTES, header_length))))
    for name in header.get(dict):
        entry = header[name]
        shape = [] if name == "__metadata__" else entry["shape"].get(list)
        if len(shape) == 2:
            offsets = entry["data_offsets"].get(list)
            if not offsets or not all(type(number) is int and number >= 0 for number in (*shape, *offsets)):
                raise damaged(file, f"the shape or place of the tensor {name[:80]} is not whole numbers")
            rows, width = shape
            yield StoredMatrix(name, file, data_start + offsets[0], rows, width, entry["dtype"].get(str))
