import errno
import struct
import tracemalloc

import gguf
import numpy as np
import pytest

import mergescope
from mergescope import MergescopeError
from mergescope.formats.files import MemoryFile
from tests.analysis.diagnose.planted import SAMPLES, bpe, document, edited, folder, id_of, model_data, read, spm, write

END = "<|im_end|>"


def repaired(tmp_path, keys, like=None, **options):
    broken, out = write(tmp_path / "broken.gguf", keys, **options), tmp_path / "out.gguf"
    before = broken.read_bytes()
    repair = mergescope.fix(broken, out, like=like)
    assert broken.read_bytes() == before
    keys, tensors = model_data(out)
    assert keys == {"general.architecture": "llama", "general.name": "model", "llama.rope.freq_base": 0.25}
    assert all(data in before for data in tensors.values())
    assert len(tensors) == 2 * options.get("tensors", True)
    return repair, read(out)


@pytest.mark.parametrize(
    ("base", "change"),
    [
        (bpe, lambda k: edited(k, "token_type", {id_of("<|im_start|>"): 1})),
        (bpe, lambda k: k | {"eos_token_id": 10**6}),
        (bpe, lambda k: k | {"eos_token_id": np.int64(id_of(END)), "add_bos_token": 0}),
        (spm, lambda k: k | {"bos_token_id": 2**32 - 1}),
        (spm, lambda k: edited(k, "token_type", {id_of("<0xF0>", k): 1})),
    ],
)
def test_the_findings_restore_the_healthy_file(tmp_path, base, change):
    repair, keys = repaired(tmp_path, change(base()))
    assert keys == base()
    assert not repair.remaining


@pytest.mark.parametrize(
    ("base", "references", "change"),
    [
        (bpe, ("byte-level.gguf", "byte-level.json"), lambda k: k | {"pre": "made-up", "add_bos_token": True}),
        (bpe, ("byte-level.gguf", "byte-level.json"), lambda k: k | {"merges": None}),
        (bpe, ("byte-level.gguf", "byte-level.json"), lambda k: edited(k, "tokens", {3001: k["tokens"][3000]})),
        (bpe, ("byte-level.gguf",), lambda k: k | {"chat_template": "{{ 1 }}"}),
        (spm, ("score-based.gguf", "tokenizer.bin"), lambda k: k | {"add_space_prefix": False}),
        (spm, ("score-based.gguf",), lambda k: k | {"scores": [-1000.0] * len(k["tokens"])}),
    ],
)
def test_a_reference_restores_the_healthy_file(tmp_path, base, references, change):
    for name in references:
        (tmp_path / name).mkdir()
        repair, keys = repaired(tmp_path / name, change(base()), SAMPLES / name)
        assert keys == base()
        assert repair.diff.verdict == "same"


def test_padding_fills_the_rows_and_survives_a_shorter_reference(tmp_path):
    size = len(bpe()["tokens"])
    repair, keys = repaired(tmp_path, bpe() | {"pre": None}, SAMPLES / "byte-level.json", rows=size + 3)
    assert (keys["tokens"][size:], keys["token_type"][size:]) == ([f"[PAD{size + i}]" for i in range(3)], [5] * 3)
    assert not repair.remaining


def test_what_the_file_does_not_show_is_not_guessed(tmp_path):
    broken = write(tmp_path / "a.gguf", spm() | {"scores": None}, rows=len(spm()["tokens"]) - 1)
    repair = mergescope.fix(broken, tmp_path / "out.gguf")
    assert (repair.changes, repair.output) == ((), None)
    assert {finding.code for finding in repair.remaining} == {"flat-scores", "embedding-rows"}
    assert list(tmp_path.iterdir()) == [broken]


def test_a_warning_that_the_reference_shares_is_left_and_not_sent_back_to_fix(tmp_path):
    keys = bpe() | {"eos_token_id": id_of("<|endoftext|>")}
    repair, _ = repaired(tmp_path, keys | {"pre": None}, write(tmp_path / "original.gguf", keys))
    assert [finding.code for finding in repair.remaining] == ["stop-token"]
    assert "mergescope fix" not in repair.remaining[0].repair


def test_what_gguf_cannot_express_is_said(tmp_path):
    reference = folder(tmp_path / "original", document() | {"normalizer": {"type": "NFC"}})
    repair, _ = repaired(tmp_path, bpe() | {"pre": None}, reference)
    assert [witness.stage for witness in repair.diff.witnesses if witness.origin == "file"] == ["normalize"]
    assert "GGUF has no key" in repair.markdown()


def test_version_1_becomes_version_3(tmp_path):
    def string(text):
        return struct.pack("<I", len(text)) + text

    tokens = [b"<unk>", b"<s>", b"</s>", "▁".encode(), b"a"]
    header = b"GGUF" + struct.pack("<III", 1, 1, 3)
    header += string(b"tokenizer.ggml.model") + struct.pack("<I", 8) + string(b"llama")
    header += string(b"llama.count") + struct.pack("<Ih", 3, -7)
    header += string(b"tokenizer.ggml.tokens") + struct.pack("<III", 9, 8, 5) + b"".join(map(string, tokens))
    header += string(b"token_embd.weight") + struct.pack("<IIIIQ", 2, 2, 5, 0, 0)
    weights = np.arange(10, dtype="<f4").tobytes()
    (tmp_path / "old.gguf").write_bytes(header + bytes(-len(header) % 32) + weights)
    mergescope.fix(tmp_path / "old.gguf", tmp_path / "new.gguf")
    assert model_data(tmp_path / "new.gguf") == ({"llama.count": -7}, {"token_embd.weight": weights})
    assert read(tmp_path / "new.gguf")["tokens"] == [token.decode() for token in tokens]


def test_byte_order_is_changed_only_without_tensors(tmp_path):
    assert repaired(tmp_path, spm(), endian=gguf.GGUFEndian.BIG, tensors=False)[1] == spm()
    with pytest.raises(MergescopeError, match="big-endian"):
        mergescope.fix(write(tmp_path / "big.gguf", spm(), endian=gguf.GGUFEndian.BIG))


@pytest.fixture
def broken(tmp_path):
    path = write(tmp_path / "broken.gguf", bpe() | {"eos_token_id": 10**6})
    with open(path, "ab") as file:
        file.truncate(100 << 20)
    return path


def test_tensors_stream_in_constant_memory(broken):
    repair, steps = mergescope.fix(broken), []
    tracemalloc.start()
    repair.write(broken.with_name("out.gguf"), progress=lambda *step: steps.append(step))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20
    assert len(steps) > 10
    assert steps[-1] == (100 << 20, 100 << 20)


@pytest.mark.parametrize(
    ("trouble", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), MergescopeError)]
)
def test_a_run_that_stops_leaves_no_file(broken, trouble, raised):
    def stop(done, total):
        raise trouble

    with pytest.raises(raised):
        mergescope.fix(broken, broken.with_name("out.gguf"), progress=stop)
    assert list(broken.parent.iterdir()) == [broken]


def test_refusals(broken, tmp_path):
    taken = tmp_path / "taken.gguf"
    taken.write_bytes(b"mine")
    other = mergescope.train(["совсем другой язык"], vocab_size=40, split="characters")
    uploaded = mergescope.load(
        MemoryFile("a.gguf", write(tmp_path / "a.gguf", bpe() | {"eos_token_id": 10**6}).read_bytes())
    )
    for cause, arguments, options in [
        ("exists", (broken, taken), {}),
        ("is an input", (broken, broken), {"overwrite": True}),
        ("not a GGUF", (SAMPLES / "byte-level.json",), {"pre": "qwen2"}),
        ("nothing in it to repair", (SAMPLES / "tokenizer.bin",), {}),
        ("several models", (tmp_path,), {}),
        ("another model", (broken,), {"like": other}),
        ("no pre-tokenizer", (broken,), {"pre": "made-up"}),
        ("not a file on this computer", (uploaded, tmp_path / "out.gguf"), {}),
    ]:
        with pytest.raises(MergescopeError, match=cause):
            mergescope.fix(*arguments, **options)
    assert taken.read_bytes() == b"mine"
    repair = mergescope.fix(broken)
    write(broken, spm())
    with pytest.raises(MergescopeError, match="has changed"):
        repair.write(tmp_path / "out.gguf")
    assert not (tmp_path / "out.gguf").exists()
