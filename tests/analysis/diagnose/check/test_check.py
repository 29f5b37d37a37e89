import zlib

import gguf
import numpy as np
import pytest
import tokenizers

import mergescope
from mergescope.formats.families import QWEN_PATTERN
from tests.analysis.diagnose.planted import (
    SAMPLES,
    added,
    bpe,
    document,
    edited,
    folder,
    id_of,
    loud,
    sample_family,
    spm,
    with_template,
    write,
)


def renamed_terminator():
    keys = edited(bpe(), "tokens", {id_of("<|im_end|>"): "<|done|>"})
    return with_template("<|im_end|>", "<|done|>", keys) | {"eos_token_id": id_of("<|endoftext|>")}


FAULTS = [
    ("stop-token", "warning", lambda: bpe() | {"eos_token_id": id_of("<|endoftext|>")}),
    ("stop-token", "error", renamed_terminator),
    ("id-out-of-range", "error", lambda: bpe() | {"padding_token_id": len(bpe()["tokens"])}),
    ("pre-tokenizer", "warning", lambda: bpe() | {"pre": None}),
    ("pre-tokenizer", "error", lambda: bpe() | {"pre": "made-up"}),
    ("marker-split", "error", lambda: edited(bpe(), "token_type", {id_of("<|im_start|>"): 1})),
    ("marker-missing", "warning", lambda: with_template("<|im_start|>", "<|turn_open|>")),
    ("marker-missing", "warning", lambda: with_template("<|im_start|>", "<start_of_turn>")),
    ("merges-missing", "error", lambda: bpe() | {"merges": None}),
    ("merge-invalid", "warning", lambda: edited(bpe(), "merges", {3000: "Ġqzqz xjxj"})),
    ("merge-invalid", "warning", lambda: edited(bpe(), "merges", {3000: "nospace"})),
    ("flat-scores", "error", lambda: spm() | {"scores": [-1000.0] * len(spm()["tokens"])}),
    ("flat-scores", "error", lambda: spm() | {"scores": None}),
    ("byte-coverage", "warning", lambda: edited(spm(), "tokens", {id_of("<0x04>", spm()): "<gone>"})),
    ("byte-coverage", "warning", lambda: edited(spm(), "token_type", {id_of("<0xF0>", spm()): 1})),
    ("duplicate-token", "error", lambda: edited(spm(), "tokens", {2001: spm()["tokens"][2000]})),
    ("runtime-refuses", "error", lambda: bpe() | {"eos_token_id": np.int64(id_of("<|im_end|>"))}),
    ("lossy-decode", "warning", lambda: bpe() | {"clean_spaces": True}),
    ("template-invalid", "warning", lambda: bpe() | {"chat_template": "{% for %}"}),
]


@pytest.mark.parametrize(("code", "severity", "keys"), FAULTS)
def test_a_planted_fault_is_the_only_one_found(tmp_path, code, severity, keys):
    path = write(tmp_path / "model.gguf", keys())
    assert {name: finding.severity for name, finding in loud(path).items()} == {code: severity}
    quick = mergescope.check(path, errors_only=True)
    assert [finding.code for finding in quick.findings] == [code] * (severity == "error")


@pytest.mark.parametrize("name", [path.name for path in SAMPLES.iterdir() if path.suffix not in (".md", ".txt")])
def test_the_samples_are_healthy(name):
    assert not loud(SAMPLES / name)


@pytest.mark.parametrize(
    "keys",
    [
        lambda: with_template("<|im_start|>", "[INST] <think></think> <b>"),
        lambda: bpe() | {"chat_template": "{# <|old|> #}{% for m in messages %}### {{ m.content }}\n\n{% endfor %}"},
        lambda: bpe() | {"chat_template": "chatml"},
        lambda: bpe() | {"eos_token_id": id_of("<|endoftext|>"), "eot_token_id": id_of("<|im_end|>")},
        lambda: bpe() | {"scores": [-1000.0] * len(bpe()["tokens"])},
        lambda: edited(spm(), "tokens", {id_of("<0xFF>", spm()): "<a>", id_of("<0x65>", spm()): "<b>"}),
    ],
)
def test_no_false_alarm(tmp_path, keys):
    assert not loud(write(tmp_path / "model.gguf", keys()))


def test_double_bos_is_a_note(tmp_path):
    start = id_of("<|im_start|>")
    findings = mergescope.check(write(tmp_path / "a.gguf", bpe() | {"add_bos_token": True, "bos_token_id": start}))
    (finding,) = (each for each in findings.findings if each.code == "double-bos")
    assert (finding.severity, finding.evidence["ids"][:2]) == ("note", [start, start])


def test_a_near_match_is_shown_with_its_code_points(tmp_path):
    checkup = mergescope.check(write(tmp_path / "a.gguf", with_template("<|im_start|>", "<｜im_start｜>")))
    assert checkup.findings[0].evidence["markers"] == [{"text": "<｜im_start｜>", "near": ["<|im_start|>"]}]
    assert "U+007C for `｜` U+FF5C" in checkup.markdown()


def test_embedding_rows(tmp_path):
    size = len(bpe()["tokens"])
    short = loud(write(tmp_path / "short.gguf", bpe(), rows=size - 2))["embedding-rows"]
    assert short.evidence == {"tokens": size, "rows": size - 2, "surplus": ["<|im_start|>", "<|im_end|>"]}
    assert "embedding-rows" in loud(write(tmp_path / "long.gguf", bpe(), rows=size + 2))
    assert not loud(folder(tmp_path / "spare", config={"vocab_size": size + 64, "pad_token_id": -1}))
    assert "embedding-rows" in loud(folder(tmp_path / "few", config={"vocab_size": size - 1}))


def test_the_other_byte_order_is_refused(tmp_path):
    assert list(loud(write(tmp_path / "big.gguf", bpe(), endian=gguf.GGUFEndian.BIG))) == ["runtime-refuses"]


def test_a_known_vocabulary_names_its_pre_even_when_damaged(tmp_path, monkeypatch):
    healthy = mergescope.load(SAMPLES / "byte-level.gguf")
    family = sample_family(monkeypatch, pres=("gpt-2",))
    assert int(family.sketch.split()[0], 16) == min(zlib.crc32(healthy.token_bytes(i)) for i in range(family.size))
    assert not loud(write(tmp_path / "alias.gguf", bpe() | {"pre": "olmo"}))
    wrong = write(tmp_path / "wrong.gguf", edited(bpe(), "tokens", {3000: "damaged"}) | {"pre": "qwen2"})
    evidence = loud(wrong)["pre-tokenizer"].evidence
    assert evidence["fits"] == "gpt-2"
    oracle = tokenizers.Tokenizer.from_file(str(SAMPLES / "byte-level.json"))
    assert oracle.encode(evidence["text"]).ids == evidence["right_ids"] != evidence["ids"]


def test_the_default_pattern_is_a_note_where_only_some_of_the_family_use_it(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("qwen2", "gpt-2"), pattern=QWEN_PATTERN)
    (finding,) = [f for f in mergescope.check(folder(tmp_path / "default")).findings if f.code == "pre-tokenizer"]
    assert finding.severity == "note"
    split = {"type": "Split", "pattern": {"Regex": QWEN_PATTERN}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    steps = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    usual = folder(tmp_path / "usual", document() | {"pre_tokenizer": steps})
    assert "pre-tokenizer" not in [f.code for f in mergescope.check(usual).findings]
    oracle = tokenizers.Tokenizer.from_file(str(usual / "tokenizer.json"))
    assert oracle.encode(finding.evidence["text"]).ids == finding.evidence["right_ids"] != finding.evidence["ids"]


@pytest.mark.parametrize(("pad", "severities"), [("<|im_end|>", ["note"]), ("<|endoftext|>", [])])
def test_two_special_tokens_as_pad_are_a_note(tmp_path, pad, severities):
    config = {"architectures": ["LlamaForCausalLM"], "pad_token_id": id_of("<|endoftext|>")}
    path = folder(tmp_path / "model", config=config, tokenizer_config={"pad_token": pad})
    assert [f.severity for f in mergescope.check(path).findings if f.code == "id-conflict"] == severities


def test_side_configs(tmp_path):
    config = {"eos_token": "<|endoftext|>", "chat_template": bpe()["chat_template"]}
    assert list(loud(folder(tmp_path / "a", tokenizer_config=config))) == ["stop-token"]
    stops = {"eos_token_id": [id_of("<|im_end|>")]}
    assert not loud(folder(tmp_path / "b", tokenizer_config=config, generation_config=stops))
    assert list(loud(folder(tmp_path / "c", generation_config={"eos_token_id": [id_of("<|im_end|>"), 50256]}))) == [
        "id-out-of-range"
    ]
    assert not loud(folder(tmp_path / "d", tokenizer_config={"tokenizer_class": "GPT2Tokenizer"}))


def test_an_added_word_is_garbled_just_as_reported(tmp_path):
    content = document()
    content["added_tokens"].append(added(len(bpe()["tokens"]), "đem"))
    evidence = loud(folder(tmp_path, content))["lossy-decode"].evidence
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).decode(evidence["ids"]) == "\x11em"
    assert evidence["decoded"] == "\x11em"


def test_a_token_without_its_merge_is_unreachable(tmp_path):
    path = write(tmp_path / "a.gguf", bpe() | {"merges": bpe()["merges"][:-1]})
    (note,) = (finding for finding in mergescope.check(path).findings if finding.code == "unreachable-token")
    assert note.evidence["ids"] == [id_of(bpe()["merges"][-1].replace(" ", ""))]
