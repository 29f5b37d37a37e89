import gguf
import numpy as np
import pytest

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import LocalFile, MemoryFile
from mergescope.formats.gguf.header import ValueType, read_header
from mergescope.strings import Strings
from tests.formats.building import bpe_keys, gguf_file, ids, opened, spm_keys

EMBEDDING = [("token_embd.weight", (2, 300))]


class Watched:
    """A file of 40 GiB that starts with some bytes."""

    name, size = "large.gguf", 40 << 30

    def __init__(self, data, path=None):
        self.data, self.path, self.reads = data, path, []

    def read(self, offset, length):
        self.reads.append(offset + length)
        return self.data[offset : offset + length].ljust(length, b"\0")


def plain(value):
    if isinstance(value, Strings):
        return [item.decode() for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("endian", gguf.GGUFEndian)
def test_agrees_with_the_gguf_package(tmp_path, endian):
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama", endianess=endian)
    for kind in set(gguf.GGUFValueType) - {gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING}:
        writer.add_key_value(f"one.{kind.name}", 1, kind)
        writer.add_key_value(f"many.{kind.name}", [1, 0, 1], gguf.GGUFValueType.ARRAY, kind)
    writer.add_array("strings", ["", "é", "x" * 300])
    writer.add_custom_alignment(64)
    writer.add_tensor("a", np.zeros((3, 5), np.float32))
    writer.add_tensor("b", np.zeros(7, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    header, oracle = read_header(LocalFile(tmp_path / "a.gguf")), gguf.GGUFReader(tmp_path / "a.gguf")
    fields = [field for name, field in oracle.fields.items() if not name.startswith("GGUF.")]
    assert [(key.name, plain(key.value), key.start) for key in header.keys] == [
        (field.name, field.contents(), field.offset) for field in fields
    ]
    assert [(t.name, list(t.shape), t.type, header.data_start + t.offset) for t in header.tensors] == [
        (t.name, t.shape.tolist(), t.tensor_type, t.data_offset) for t in oracle.tensors
    ]


@pytest.mark.parametrize(("version", "order"), [(1, "<"), (2, "<"), (3, "<"), (3, ">")])
def test_every_version_gives_the_same_ids(version, order):
    tokenizer = opened(gguf_file(spm_keys(), EMBEDDING, version, order))
    assert ids(tokenizer, "abc") == [1, 262, 266]
    assert tokenizer.spec.about.embedding_rows == 300
    assert bool(tokenizer.spec.about.stored.refusals) == (version == 1 or order == ">")


def test_nested_arrays_are_read_and_reported():
    about = opened(gguf_file(spm_keys(**{".nest": [["a"], [1, 2]]}))).spec.about
    assert [plain(item) for item in about.stored.header.values["nest"]] == [["a"], [1, 2]]
    assert "array of arrays" in about.stored.refusals[0].message


def test_a_local_file_is_read_to_the_end_of_its_header_and_no_further():
    file = Watched(gguf_file(bpe_keys(), EMBEDDING), path="large.gguf")
    assert len(mergescope.load(file).spec.about.stored.header.data) == max(file.reads)


def test_a_remote_header_takes_few_reads():
    tokens = [f"token{number}" for number in range(150_000)]
    file = Watched(gguf_file({"model": "rwkv", "tokens": tokens, "merges": tokens}, EMBEDDING))
    size = len(read_header(file).data)
    assert len(file.reads) <= 4
    assert max(file.reads) < size + (2 << 20)


def test_every_truncation_is_named():
    whole = gguf_file({"model": "rwkv", "tokens": ["a", "bc"], "scores": [0.0, 1.0]}, [("t", (1,))])
    size = len(read_header(MemoryFile("a", whole)).data)
    for length in range(1, size):
        with pytest.raises(MergescopeError, match="truncated"):
            opened(whole[:length])
    assert "partial download" in opened(whole[:size]).spec.about.notes[0]


def test_huge_counts_are_refused_before_anything_is_allocated():
    whole = gguf_file({"tokens": ["a"]})
    for place in 8, 16, 24, len(whole) - 17, len(whole) - 9:
        with pytest.raises(MergescopeError, match="limit"):
            read_header(Watched(whole[:place] + b"\xff" * 7 + whole[place + 7 :]))


def test_split_files(tmp_path):
    first, second = (tmp_path / f"m-0000{number}-of-00002.gguf" for number in (1, 2))
    second.write_bytes(gguf_file({".split.no": ("u16", 1), ".split.count": ("u16", 2)}, EMBEDDING))
    with pytest.raises(MergescopeError, match="part 2 of a split GGUF"):
        mergescope.load(second)
    first.write_bytes(gguf_file(spm_keys(**{".split.no": ("u16", 0), ".split.count": ("u16", 2)})))
    for source in first, second, tmp_path, [second, first]:
        about = mergescope.load(source).spec.about
        assert (about.files, about.embedding_rows) == ((first.name,), 300)
    second.write_bytes(b"GGUF")
    assert mergescope.load(first).spec.about.embedding_rows is None


def test_the_value_types_are_those_of_the_gguf_package():
    assert {kind.name: kind.value for kind in ValueType} == {kind.name: kind.value for kind in gguf.GGUFValueType}
