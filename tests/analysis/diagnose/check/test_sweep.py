import shutil

import gguf
import pytest

from mergescope.analysis.diagnose.check import check, sweep
from mergescope.errors import MergescopeError
from tests.analysis.diagnose.planted import SAMPLES, bpe, folder, write


@pytest.fixture
def models(tmp_path):
    root = tmp_path / "models"
    (root / "deep/.cache").mkdir(parents=True)
    write(root / "a.gguf", bpe())
    write(root / "deep/B.GGUF", bpe() | {"merges": None})
    write(root / "deep/.cache/hidden.gguf", bpe())
    write(root / "sha256-0a1b", bpe() | {"pre": None})
    folder(root / "hf", tokenizer_config={"eos_token": "<|endoftext|>"})
    shutil.copy(SAMPLES / "byte-level.json", root / "loose.json")
    (root / "cut.gguf").write_bytes((root / "a.gguf").read_bytes()[:5000])
    (root / "scores.json").write_text('{"steps": 5}')
    (root / "README").write_text("My models.")
    (root / "deep/loop").symlink_to(root)
    sidecar = gguf.GGUFWriter(root / "mmproj-a.gguf", "clip")
    sidecar.write_header_to_file()
    sidecar.write_kv_data_to_file()
    sidecar.close()
    return root


def test_every_model_in_a_folder_is_checked_once(models):
    steps = []
    result = sweep([models, models / "a.gguf"], progress=lambda *step: steps.append(step))
    codes = {
        model.name.removeprefix(f"{models}/"): [
            finding.code for finding in model.findings if finding.severity != "note"
        ]
        for model in result.models
    }
    assert codes == {
        "a.gguf": [],
        "cut.gguf": ["unreadable"],
        "loose.json": [],
        "sha256-0a1b": ["pre-tokenizer"],
        "deep/B.GGUF": ["merges-missing"],
        "hf": [],
    }
    assert list(result.passed_over) == [str(models / "mmproj-a.gguf")]
    assert steps[-1] == (6, 6)
    assert result.summary == "6 models checked: 2 with errors, 1 with warnings and 3 with no error or warning."
    assert "is truncated" in result.markdown()


def test_a_name_that_is_no_model_fails_the_sweep(models):
    (models / "empty").mkdir()
    for place in "absent.gguf", "empty":
        assert sweep([models / "a.gguf", models / place]).fails()


def test_check_says_that_it_took_only_one_of_a_folder(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.gguf", bpe())
    assert "folder's 1 other model" in dict(check(tmp_path).not_examined)


def test_loose_files_of_every_format_are_checked_or_listed(tmp_path):
    (tmp_path / "en.codes").write_text("#version: 0.2\nt h\nth e</w>\n")
    rwkv = "".join(f"{byte + 1} {bytes([byte])!r} 1\n" for byte in range(256))
    (tmp_path / "rwkv_vocab.txt").write_text(rwkv)
    shutil.copy(SAMPLES / "tokenizer.bin", tmp_path / "stories.bin")
    (tmp_path / "weights.bin").write_bytes(b"\x05\0\0\0" + bytes(range(256)))
    (tmp_path / "sp.model").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "tokenizer.py").write_text("import json")
    shutil.copy(SAMPLES / "tokenizer.bin", folder(tmp_path / "hf"))
    result = sweep(tmp_path)
    checked = {model.name.removeprefix(f"{tmp_path}/") for model in result.models}
    assert checked == {"en.codes", "rwkv_vocab.txt", "stories.bin", "hf"}
    assert list(result.passed_over) == [str(tmp_path / "sp.model"), str(tmp_path / "hf/tokenizer.bin")]
    assert "Git LFS pointer" in result.markdown()


def test_no_model_is_left_out_in_silence(tmp_path):
    content = (SAMPLES / "byte-level.json").read_bytes()
    files = {"good/tokenizer.json": content, "good/tokenizer (1).json": content}
    files |= {"bare/config.json": b"{}", "bare/model.safetensors": b""}
    files["blobs/sha256-abc"] = (SAMPLES / "byte-level.gguf").read_bytes()[:3000]
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    result = sweep(tmp_path)
    assert [model.name for model in result.models if model.errors] == [str(tmp_path / "blobs/sha256-abc")]
    assert set(result.passed_over) == {str(tmp_path / "bare"), str(tmp_path / "good/tokenizer (1).json")}


def test_a_class_that_needs_no_vocabulary_is_not_called_damaged(tmp_path):
    (tmp_path / "byt5").mkdir()
    (tmp_path / "byt5/tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    write(tmp_path / "a.gguf", bpe())
    result = sweep([tmp_path]).to_dict()
    assert len(result["models"]) == 1
    assert "has no vocabulary to check" in result["passed_over"][str(tmp_path / "byt5")]
    with pytest.raises(MergescopeError, match="works ids out from bytes"):
        check(tmp_path / "byt5")


def test_a_tokenizer_json_under_the_name_of_an_older_file(tmp_path):
    shutil.copy(SAMPLES / "byte-level.json", tmp_path / "vocab.json")
    assert not check(tmp_path).fails("warning")


def test_a_config_that_is_a_broken_link_does_not_stop_the_others(tmp_path):
    (tmp_path / "lost").mkdir()
    (tmp_path / "lost/tokenizer_config.json").symlink_to(tmp_path / "nowhere")
    write(tmp_path / "a.gguf", bpe())
    assert len(sweep([tmp_path]).to_dict()["models"]) == 2
