import gzip
import json
import pickle
import struct

import pytest

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import MemoryFile
from tests.formats import building
from tests.formats.building import gguf_file, ids, opened, spm_keys, trained

TOKENIZER_JSON = trained()[0].to_str().encode()
VOCAB = json.dumps({token: i for i, token in enumerate(trained()[1])}).encode()
MERGES = "\n".join(trained()[2]).encode()
WORDS = b"[PAD]\n[UNK]\n[CLS]\n[SEP]\nthe\n##n\n"


def folder(path, files):
    for name, data in files.items():
        (path / name).write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (gguf_file(spm_keys()), "gguf"),
        (TOKENIZER_JSON, "tokenizer.json"),
        (TOKENIZER_JSON.decode().encode("utf-16"), "tokenizer.json"),
        (building.rank_file(), "tiktoken"),
        (building.tekken_file(".", 300), "tekken.json"),
        (building.llama2_file(), "tokenizer.bin"),
        (building.characters_file(), "vocab.json"),
        (WORDS, "vocab.txt"),
        (WORDS.replace(b"\n", b"\r"), "vocab.txt"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("name", ["download", "tokenizer.model", "model.gguf"])
def test_the_content_decides_the_format(data, expected, name):
    assert opened(data, name).spec.about.format == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"# Mine\r\nFROM ./a.gguf\r\nPARAMETER stop <|im_end|>\r\n", "`ollama:NAME`"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html>\n<html>", "HTML"),
        (b"Entry not found", "error message"),
        (struct.pack("<Q", 8) + b'{"a":{}}', "safetensors"),
        (gguf_file({".general.architecture": "clip"}), "mmproj"),
        (gguf_file({".general.type": "adapter"}), "LoRA"),
        (gguf_file({"model": "none"}), "no tokenizer"),
        (gguf_file({}, version=4), "version 4"),
        (struct.pack("<7i", 288, 768, 6, 6, 6, 32000, 256) + bytes(99), "checkpoint"),
        (gzip.compress(TOKENIZER_JSON), "compressed"),
        (pickle.dumps({}), "pickle"),
        (bytes(999), "zeros"),
        (TOKENIZER_JSON[:100], "truncated"),
        (TOKENIZER_JSON[:-100], "truncated"),
        (b'{"a": 1,, "b": 2}', "line 1, column 9"),
        (b'{"name": "x"}', "holds no tokenizer"),
        (b'{"model_type": "llama", "vocab_size": 9}', "model's settings"),
        (b'{"tokenizer_class": "LlamaTokenizer"}', "not its vocabulary"),
        (b'{"bos_token_id": 1, "eos_token_id": 2}', "model's settings"),
        (b'{"<|im_end|>": 32000}', "only special tokens"),
        (b'{"a": 0, "b": "1", "c": 2}', "b is '1'"),
        (b"```json\n" + VOCAB + b"\n```", "line 1, column 1"),
        (MERGES, r"vocab\.json"),
        ("<unk>\t0\n<s>\t0\n▁t\t-0\nhe\t-1.5\n".encode(), r"SentencePiece's \.vocab.*\.model"),
        (b"[a] 97\n[b] 98\n[a][b] -> [ab] 256\n", r"minbpe's \.vocab"),
        (b"1234 850\nthat 800\nwith 800\nun@@ 12\n", r"fairseq's dict\.txt"),
        (b"".join(b"word%d %d\n" % (n, n) for n in range(20)), "tokens with their ids"),
        (b"".join(b"word%d\n" % n for n in range(20)), "plain list"),
        (b'{"class_name": "Tokenizer", "config": {}}', "Keras"),
        (b"Dear reader,\nthis is a letter.\n", "not a tokenizer"),
        (bytes(range(1, 256)) * 9, "not a tokenizer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_tokenizer_is_named(data, cause):
    with pytest.raises(MergescopeError, match=f"^mine.*{cause}"):
        opened(data, "mine")


def test_precedence_in_a_folder(tmp_path):
    files = {
        "tokenizer.json": TOKENIZER_JSON,
        "tekken.json": building.tekken_file(".", 300),
        "tokenizer.model": building.rank_file(),
        "merges.txt": MERGES,
        "vocab.txt": WORDS,
        "vocab.json": VOCAB,
        "model.gguf": gguf_file(spm_keys()),
    }
    folder(tmp_path, files | {"README.md": b"# A model", "model.safetensors": struct.pack("<Q", 8) + b'{"a":{}}'})
    for name in files:
        about = mergescope.load(tmp_path).spec.about
        assert about.files[0] == ("vocab.json" if name == "merges.txt" else name)
        assert name == "model.gguf" or about.notes[0].startswith(f"Read from {about.files[0]}, in preference to")
        (tmp_path / name).unlink()
    with pytest.raises(MergescopeError, match=r"no tokenizer in .* safetensors"):
        mergescope.load(tmp_path)


@pytest.mark.parametrize(
    "names", [("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe"), ("my-vocab.json", "my-merges.txt")]
)
def test_either_half_finds_the_other(tmp_path, names):
    folder(tmp_path, dict(zip(names, (VOCAB, MERGES), strict=True)))
    for source in tmp_path, tmp_path / names[0], str(tmp_path / names[1]):
        assert ids(mergescope.load(source), "the cat") == trained()[0].encode("the cat").ids


def test_files_dropped_together_under_any_names():
    files = {"b": MERGES, "a": VOCAB, "Tokenizer_Config (1).json": b'{"chat_template": "hello"}'}
    tokenizer = mergescope.load([MemoryFile(name, data) for name, data in files.items()])
    assert ids(tokenizer, "the cat") == trained()[0].encode("the cat").ids
    assert tokenizer.spec.about.chat_templates == {"default": "hello"}


def test_only_a_usual_name_claims_the_configs_beside_it(tmp_path):
    config = b'{"chat_template": "hello"}'
    folder(tmp_path, {"tokenizer.json": TOKENIZER_JSON, "other.json": TOKENIZER_JSON, "tokenizer_config.json": config})
    usual, other = (mergescope.load(tmp_path / name).spec.about for name in ("tokenizer.json", "other.json"))
    assert (usual.name, usual.chat_templates) == (tmp_path.name, {"default": "hello"})
    assert (other.name, other.chat_templates) == ("other", {})


def test_overrides():
    assert ids(opened(gguf_file(spm_keys()), bos=False, eos=True, dummy_space=False), "ab") == [259, 2]
    with pytest.raises(MergescopeError, match="pre"):
        opened(building.llama2_file(), pre="qwen2")


@pytest.mark.parametrize("source", ["./no/such.gguf", "", "a\0b", [], b"GGUF", None])
def test_a_bad_source(source):
    with pytest.raises(MergescopeError):
        mergescope.load(source)


def test_a_sidecar_in_a_folder_is_passed_over(tmp_path):
    folder(
        tmp_path, {"a-mmproj-f16.gguf": gguf_file({".general.architecture": "clip"}), "b.gguf": gguf_file(spm_keys())}
    )
    assert mergescope.load(tmp_path).spec.about.files == ("b.gguf",)


def test_a_model_in_the_hub_cache_has_its_own_name(tmp_path):
    snapshot = tmp_path / "models--owner--model" / "snapshots" / "607a30d7"
    snapshot.mkdir(parents=True)
    assert mergescope.load(folder(snapshot, {"tokenizer.json": TOKENIZER_JSON})).name == "owner/model"
