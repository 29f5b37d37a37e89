import pytest

import mergescope
from mergescope.analysis.explore.file_groups import file_groups, named_for_its_model
from mergescope.formats.files import MemoryFile
from tests.analysis.explore import models

JSON = models.byte_bpe().to_str().encode()
GGUF = (models.SAMPLES / "score-based.gguf").read_bytes()
BIN = (models.SAMPLES / "tokenizer.bin").read_bytes()
CONTENTS = {
    "tokenizer_config.json": b'{"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 8}',
    "vocab.json": b'{"a": 0, "b": 1, "ab": 2}',
    "merges.txt": b"#version: 0.2\na b\n",
}


def file(name):
    by_ending = {"json": JSON, "gguf": GGUF, "bin": BIN}
    return MemoryFile(name, CONTENTS.get(name) or by_ending.get(name.rpartition(".")[2], b"Some other words here."))


@pytest.mark.parametrize(
    ("groups", "is_folder"),
    [
        (["tokenizer.json", "a.gguf"], False),
        (["tokenizer.json+tokenizer_config.json", "a.gguf", "b.gguf"], False),
        (["mine.json+tokenizer_config.json", "other.json"], False),
        (["tokenizer (1).json", "tokenizer.json"], False),
        (["tokenizer.json", "merges.txt+vocab.json", "tokenizer.bin"], False),
        (["merges.txt+tokenizer.json+tokenizer_config.json+vocab.json"], False),
        (["README.md+merges.txt+tokenizer.json+vocab.json", "a.gguf"], True),
        (["a-00001-of-00002.gguf+a-00002-of-00002.gguf"], False),
        (["tokenizer.json+tokenizer_config.json", "notes.doc"], False),
        (["tokenizer.model", "merges.txt+vocab.json", "a.gguf"], False),
        (["README.md+tokenizer.model", "a.gguf"], True),
        (["config.json+merges.txt+vocab.json+tokenizer.model"], False),
    ],
)
def test_files_are_sorted_into_tokenizers(groups, is_folder):
    names = sorted(name for group in groups for name in group.split("+"))
    expected = sorted("+".join(sorted(group.split("+"))) for group in groups)
    for order in (names, names[::-1]):
        found = file_groups([file(name) for name in order], is_folder)
        assert sorted("+".join(sorted(each.name for each in group)) for group in found) == expected


def test_a_usual_file_name_gives_way_to_the_folder_the_config_or_the_scheme():
    def name(*files, folder=None):
        return named_for_its_model(mergescope.load(list(files)), folder).name

    config = MemoryFile("config.json", b'{"_name_or_path": "C:\\\\models\\\\tiny"}')
    assert name(file("tokenizer.json"), config, folder="mine") == "mine"
    assert name(file("tokenizer.json"), config) == "tiny"
    assert name(file("tokenizer.json")) == "Byte-level BPE tokenizer.json"
    assert name(file("special.json"), folder="mine") == "special"
