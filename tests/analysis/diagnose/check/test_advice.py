"""Each fault is found by itself, and the advice that comes with it works for that file."""

import json
import os

import gguf
import numpy as np
import pytest
import tokenizers

import mergescope
from mergescope import MergescopeError
from mergescope.analysis.diagnose.check import Checkup, Finding
from mergescope.formats.families import GPT2_PATTERN
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    PROMPT,
    SAMPLES,
    TURNS,
    added,
    bpe,
    chat_folder,
    document,
    edited,
    folder,
    id_of,
    loud,
    model_with,
    read,
    sample_family,
    split_by,
    spm,
    with_tokens,
    write,
)

PARTS = CHATML.replace("{{ m.content }}", "{% for part in m.content %}{{ part.text }}{% endfor %}")
WITH_EOS = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ m.content }}{{ eos_token }}"
    "{% else %}[INST]{{ m.content }}[/INST]{% endif %}{% endfor %}"
)
LIMIT = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": False}


def notes(source):
    return {f.code for f in mergescope.check(source).findings if f.severity == "note"}


def flagged(**flags):
    return {"added_tokens": [token | flags for token in document()["added_tokens"]]}


def assert_advice_works(path, code, severity, original, out):
    findings = loud(path)
    assert {name: finding.severity for name, finding in findings.items()} == {code: severity}
    advice = findings[code].repair
    assert ("`mergescope fix` does this" in advice) == bool(findings[code].edits)
    if "mergescope fix" in advice:
        mergescope.fix(path, out, like=original if "--like" in advice else None)
        assert not loud(out)


GGUF_FAULTS = [
    ("stop-token", "error", bpe, lambda k: k | {"eos_token_id": id_of(".")}),
    ("stop-token", "error", bpe, lambda k: k | {"eot_token_id": id_of("Ġthe")}),
    ("stop-token", "error", bpe, lambda k: k | {"eos_token_id": None, "chat_template": None}),
    ("stop-token", "error", spm, lambda k: k | {"eos_token_id": id_of(".", k), "chat_template": WITH_EOS}),
    ("stop-token", "warning", spm, lambda k: k | {"eos_token_id": 1}),
    ("stop-token", "error", spm, lambda k: k | {"eos_token_id": 1, "chat_template": WITH_EOS}),
    ("stop-token", "warning", bpe, lambda k: k | {"eos_token_id": END_OF_TEXT, "chat_template": PARTS}),
    ("stop-token", "warning", spm, lambda k: k | {"chat_template": WITH_EOS.replace("{{ eos_token }}", "")}),
    ("stop-token", "warning", spm, lambda k: edited(k, "tokens", {2: "[PAD2]"})),
    ("byte-coverage", "warning", bpe, lambda k: edited(k, "token_type", {id_of("Ċ"): 4})),
    ("bos-missing", "warning", spm, lambda k: k | {"add_bos_token": False}),
    ("bos-wrong", "warning", spm, lambda k: k | {"bos_token_id": 2}),
    ("bos-wrong", "error", spm, lambda k: k | {"bos_token_id": id_of(".", k)}),
    ("eos-appended", "warning", bpe, lambda k: k | {"add_eos_token": True}),
    ("double-bos", "warning", spm, lambda k: k | {"chat_template": "<s>{{ bos_token }}" + WITH_EOS}),
    ("wrong-scheme", "error", bpe, lambda k: k | {"model": "llama"}),
    ("wrong-scheme", "error", spm, lambda k: k | {"model": "gpt2", "merges": ["▁ t"]}),
    ("flat-scores", "error", spm, lambda k: k | {"scores": [float(i) for i in range(len(k["tokens"]))]}),
    ("merges-missing", "warning", bpe, lambda k: k | {"merges": k["merges"][:2000]}),
    ("marker-split", "warning", bpe, lambda k: with_tokens(["<|fim_hole|>"], 1)),
    ("lossy-decode", "warning", bpe, lambda k: with_tokens(["中文"], 1)),
    (
        "hidden-token",
        "warning",
        bpe,
        lambda k: with_tokens(["<think>"], 3, chat_template=CHATML + "{{ '' and '<think>' }}"),
    ),
    ("hidden-token", "warning", bpe, lambda k: with_tokens(["assessee", "levy", "total income"], 3)),
    ("template-missing", "warning", bpe, lambda k: k | {"chat_template": None}),
    ("template-invalid", "warning", bpe, lambda k: k | {"chat_template": "{{ messages[0].missing.deeper }}"}),
    ("template-invalid", "warning", bpe, lambda k: k | {"chat_template": "{{ raise_exception('No') }}"}),
    ("template-invalid", "warning", bpe, lambda k: k | {"chat_template": CHATML.replace("content", "value")}),
    ("template-invalid", "warning", bpe, lambda k: k | {"chat_template": CHATML.replace("\n", "\\n")}),
    ("generation-prompt", "warning", bpe, lambda k: k | {"chat_template": TURNS}),
    (
        "system-dropped",
        "warning",
        bpe,
        lambda k: k | {"chat_template": CHATML.replace("messages", "messages if m.role != 'system'")},
    ),
]


@pytest.mark.parametrize(("code", "severity", "base", "change"), GGUF_FAULTS)
def test_a_fault_in_a_gguf(tmp_path, monkeypatch, code, severity, base, change):
    sample_family(monkeypatch, "score-based.gguf", bos="<s>")
    original = write(tmp_path / "original.gguf", base())
    path = write(tmp_path / "model.gguf", change(base()))
    assert_advice_works(path, code, severity, original, tmp_path / "out.gguf")
    assert bool(mergescope.check(path, errors_only=True).findings) == (severity == "error")


FOLDER_FAULTS = [
    ("stop-token", "warning", lambda: {"generation_config": {"eos_token_id": [END_OF_TEXT]}}),
    ("stop-token", "warning", lambda: {"generation_config": {"temperature": 0.7}}),
    ("stop-token", "error", lambda: {"generation_config": {"eos_token_id": [0, END]}}),
    ("id-out-of-range", "error", lambda: {"generation_config": {"eos_token_id": [END, 9000]}}),
    ("id-conflict", "warning", lambda: {"added_tokens": {"<|im_start|>": END}}),
    (
        "id-conflict",
        "warning",
        lambda: {"config": {"added_tokens_decoder": {"4200": added(0, "<|im_start|>", special=True)}}},
    ),
    ("id-conflict", "warning", lambda: {"config": {"pad_token": "<|pad|>"}}),
    ("fixed-length", "warning", lambda: {"parts": {"truncation": LIMIT}}),
    ("marker-split", "error", lambda: {"parts": flagged(single_word=True)}),
    ("pre-tokenizer", "warning", lambda: {"parts": split_by(r" ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+")}),
    ("wrong-scheme", "error", lambda: {"parts": {"pre_tokenizer": METASPACE, "decoder": None}}),
    (
        "text-altered",
        "warning",
        lambda: {"parts": {"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}}},
    ),
    ("merges-missing", "error", lambda: {"parts": model_with(merges=[])}),
    ("merge-dropout", "warning", lambda: {"parts": model_with(dropout=0.1)}),
    ("lossy-decode", "warning", lambda: {"config": {"clean_up_tokenization_spaces": True}}),
    ("lossy-decode", "warning", lambda: {"parts": {"decoder": {"type": "Fuse"}}}),
    ("loader-class", "warning", lambda: {"config": {"tokenizer_class": "TokenizersBackend"}}),
    ("loader-class", "warning", lambda: {"config": {"extra_special_tokens": ["<|im_start|>"]}}),
    ("loader-class", "warning", lambda: {"config": {"add_eos_token": True}}),
    ("template-invalid", "warning", lambda: {"config": {"chat_template": "{% for %}"}}),
]


@pytest.mark.parametrize(("code", "severity", "fault"), FOLDER_FAULTS)
def test_a_fault_in_a_folder(tmp_path, monkeypatch, code, severity, fault):
    sample_family(monkeypatch, pres=("gpt-2",), pattern=GPT2_PATTERN)
    original = chat_folder(tmp_path / "original")
    assert not loud(original)
    path = chat_folder(tmp_path / "model", **fault())
    before = {file: file.read_bytes() for file in path.iterdir()}
    assert_advice_works(path, code, severity, original, tmp_path / "out")
    assert {file: file.read_bytes() for file in path.iterdir()} == before


def test_tokenizers_agrees_that_a_normalized_token_is_missed_and_that_the_copy_finds_it(tmp_path):
    path = chat_folder(tmp_path / "a", flagged(normalized=True) | {"normalizer": {"type": "Prepend", "prepend": " "}})
    (marker, *_) = loud(path)["marker-split"].evidence["markers"]
    mergescope.fix(path, tmp_path / "out")
    before, after = (tokenizers.Tokenizer.from_file(str(each / "tokenizer.json")) for each in (path, tmp_path / "out"))
    assert before.encode("Hi" + marker["text"]).ids == marker["pieces"]
    assert marker["id"] not in marker["pieces"]
    assert after.encode("Hi" + marker["text"]).ids[-1] == marker["id"]


def test_tokenizers_adds_bos_with_the_repaired_post_processor(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("gpt-2",), bos="<|endoftext|>")
    path = folder(tmp_path / "a")
    assert list(loud(path)) == ["bos-missing"]
    mergescope.fix(path, tmp_path / "out")
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    assert oracle.encode("a").ids == [END_OF_TEXT, id_of("a")]


def test_no_bos_is_asked_of_a_template_that_writes_it_or_of_another_architecture(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("gpt-2",), bos="<|endoftext|>")
    assert not loud(chat_folder(tmp_path / "a", config={"chat_template": "<|endoftext|>" + CHATML}))
    assert not loud(write(tmp_path / "a.gguf", bpe(), architecture="phi3"))


def test_the_ids_in_the_config_of_a_model_that_never_generates_are_no_stop_tokens(tmp_path):
    assert not loud(folder(tmp_path, config={"architectures": ["CLIPModel"], "eos_token_id": 2}))


def test_naming_a_full_stop_as_eos_does_not_make_it_a_marker(tmp_path):
    path = chat_folder(tmp_path / "a", config={"eos_token": "."})
    assert loud(path)["stop-token"].evidence["ordinary"] == [id_of(".")]
    assert not mergescope.fix(path).remaining


def test_a_turn_may_end_with_several_tokens(tmp_path):
    texts = ["<|END_RESPONSE|>", "<|END_OF_TURN|>"]
    keys = with_tokens(texts, 3, chat_template=CHATML.replace("<|im_end|>", "".join(texts)))
    assert loud(write(tmp_path / "a.gguf", keys))["stop-token"].evidence["terminator"] == END + 2
    assert not loud(write(tmp_path / "b.gguf", keys | {"eos_token_id": END + 2}))


def test_notes(tmp_path):
    assert "stop-token" in notes(chat_folder(tmp_path / "e", config={"eos_token": "<|endoftext|>"}))
    assert "pad-is-eos" in notes(chat_folder(tmp_path / "a", config={"pad_token": "<|im_end|>"}))
    assert "generation-prompt" in notes(chat_folder(tmp_path / "b", config={"chat_template": TURNS + PROMPT}))
    assert "whitespace-stripped" in notes(chat_folder(tmp_path / "c", flagged(rstrip=True)))
    calls = (
        "{% for m in messages %}{% for c in m.tool_calls %}{{ c.function.arguments.items() }}{% endfor %}{% endfor %}"
    )
    assert "tool-calls" in notes(chat_folder(tmp_path / "d", config={"chat_template": CHATML + calls}))


@pytest.mark.parametrize(
    ("model", "normalizer", "code"),
    [
        (tokenizers.models.WordPiece, None, "letter-case"),
        (tokenizers.models.WordLevel, tokenizers.normalizers.Lowercase(), "unknown-token"),
    ],
)
def test_words_that_an_uncased_vocabulary_loses(tmp_path, model, normalizer, code):
    words = ["hello", *(token[1:] for token in bpe()["tokens"] if token[0] == "Ġ" and token[1:].islower())]
    words += ["[UNK]"] if code == "letter-case" else []
    oracle = tokenizers.Tokenizer(model({word: i for i, word in enumerate(dict.fromkeys(words))}, unk_token="[UNK]"))
    oracle.decoder = tokenizers.decoders.WordPiece()
    if normalizer:
        oracle.normalizer = normalizer
    oracle.save(str(tmp_path / "tokenizer.json"))
    assert list(loud(tmp_path)) == [code]


def test_the_text_on_which_the_two_versions_of_transformers_differ(tmp_path):
    # Version 5 gives GPT2Tokenizer its own pattern, which is the one that the sample's tokenizer.json has.
    path = chat_folder(tmp_path / "a", split_by(r"\S|\s"), {"tokenizer_class": "GPT2Tokenizer"})
    evidence = loud(path)["loader-class"].evidence
    for file, ids in (path / "tokenizer.json", "ids"), (SAMPLES / "byte-level.json", "class_ids"):
        assert tokenizers.Tokenizer.from_file(str(file)).encode(evidence["text"]).ids == evidence[ids]
    assert not loud(chat_folder(tmp_path / "b", config={"tokenizer_class": "LlamaTokenizerFast"}))


def test_a_download_that_lacks_its_last_byte_of_weights(tmp_path):
    path = write(tmp_path / "a.gguf", bpe() | {"eos_token_id": END_OF_TEXT})
    last = gguf.GGUFReader(path).tensors[-1]
    end = last.data_offset + last.n_bytes
    del last
    os.truncate(path, end)
    assert list(loud(path)) == ["stop-token"]
    os.truncate(path, end - 1)
    assert loud(path)["runtime-refuses"].evidence["needed"] == end
    assert "mergescope fix" not in mergescope.check(path).markdown()
    with pytest.raises(MergescopeError, match="cut off"):
        mergescope.fix(path)


def test_a_missing_or_cut_part_of_a_split_model(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=1)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(spm()["tokens"])
    writer.add_token_scores(spm()["scores"])
    writer.add_token_types(spm()["token_type"])
    for name in "token_embd", "output", "other":
        writer.add_tensor(f"{name}.weight", np.zeros((len(spm()["tokens"]), 2), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    first, second, third = sorted(tmp_path.iterdir())
    assert not loud(first)
    assert len(mergescope.sweep(tmp_path).models) == 1
    os.truncate(third, 1000)
    assert loud(first)["runtime-refuses"].evidence["file"] == third.name
    third.write_bytes(second.read_bytes())
    second.unlink()
    assert loud(first)["runtime-refuses"].evidence["missing_parts"] == [second.name]
    with pytest.raises(MergescopeError, match="is an input"):
        mergescope.fix(first, third, like=first, overwrite=True)


@pytest.mark.parametrize("architecture", ["inkling2", "inkling2_loop", "eagle3"])
def test_some_architectures_have_spare_rows_and_keep_them(tmp_path, architecture):
    path = write(tmp_path / "a.gguf", bpe(), rows=END + 65, architecture=architecture)
    assert not loud(path)
    assert not mergescope.fix(path, like=SAMPLES / "byte-level.gguf").changes


def test_an_id_in_the_spare_rows_is_called_that(tmp_path):
    finding = loud(folder(tmp_path, config={"vocab_size": END + 65, "pad_token_id": END + 1}))["id-out-of-range"]
    assert (finding.severity, finding.evidence["spare_row"]) == ("warning", True)
    assert "64 spare rows" in finding.message


def test_what_ollama_repairs_is_not_reported_for_it(tmp_path):
    path = write(tmp_path / "a.gguf", bpe() | {"pre": "made-up"}, architecture="gptoss")
    assert list(loud(path)) == ["pre-tokenizer"]
    # The pattern that Ollama puts in is not this vocabulary's: it cuts tokens such as " 1".
    assert list(loud(mergescope.load(path, runtime="ollama"))) == ["tokens-out-of-reach"]


def test_a_config_that_cannot_be_read_is_named_and_never_overwritten(tmp_path):
    path = chat_folder(tmp_path / "a", config={"eos_token": "<|endoftext|>"})
    (path / "generation_config.json").write_text('{"eos_token_id": [1,')
    assert loud(path)["runtime-refuses"].evidence["file"] == "generation_config.json"
    assert not mergescope.fix(path).changes
    assert not mergescope.fix(path, like=chat_folder(tmp_path / "b", config={"eos_token": "<|endoftext|>"})).changes


def test_a_clean_result_says_what_was_examined_and_how_to_get_it_again():
    checkup = mergescope.check(SAMPLES / "byte-level.json")
    assert "merges or scores" in checkup.examined
    assert {"chat template", "embedding's size"} <= dict(checkup.not_examined).keys()
    assert "mergescope check byte-level.json" in checkup.markdown()


def test_fix_takes_eos_from_a_bare_vocabulary_but_keeps_a_fine_tunes(tmp_path):
    keys = edited(spm(), "tokens", {2: "<stop>"})
    (tmp_path / "a").mkdir()
    mergescope.load(write(tmp_path / "named.gguf", spm())).save(tmp_path / "a/tokenizer.bin")
    mergescope.fix(write(tmp_path / "b.gguf", keys | {"eos_token_id": 900}), tmp_path / "out.gguf", like=tmp_path / "a")
    assert read(tmp_path / "out.gguf")["eos_token_id"] == 2
    assert not mergescope.fix(SAMPLES / "byte-level.gguf", like=SAMPLES / "byte-level.json").changes


def test_fix_refuses_a_reference_that_would_ruin_the_model(tmp_path):
    path = write(tmp_path / "a.gguf", bpe())
    tokens = bpe()["tokens"]
    shifted = write(
        tmp_path / "shifted.gguf", bpe() | {"tokens": tokens[:2000] + tokens[2000:4000][::-1] + tokens[4000:]}
    )
    faulty = write(tmp_path / "faulty.gguf", edited(bpe(), "tokens", {3001: tokens[3000]}))
    for reference, cause in (shifted, "another model's vocabulary"), (faulty, "a new error"):
        with pytest.raises(MergescopeError, match=cause):
            mergescope.fix(path, tmp_path / "out.gguf", like=reference)
    assert not (tmp_path / "out.gguf").exists()


def test_a_folders_copy_keeps_everything_else_and_never_replaces_an_input(tmp_path):
    path = chat_folder(tmp_path / "a", generation_config={"eos_token_id": END_OF_TEXT, "top_k": 5})
    (path / "weights.safetensors").write_bytes(b"weights")
    mergescope.fix(path, tmp_path / "out")
    assert {file.name for file in (tmp_path / "out").iterdir()} == {file.name for file in path.glob("*.json")}
    assert (tmp_path / "out/tokenizer.json").read_bytes() == (path / "tokenizer.json").read_bytes()
    repaired = json.loads((tmp_path / "out/generation_config.json").read_text())
    assert repaired == {"eos_token_id": [END_OF_TEXT, END], "top_k": 5}
    for target, cause in (path, "input"), (path / "tokenizer.json", "folder"):
        with pytest.raises(MergescopeError, match=cause):
            mergescope.fix(path, target, overwrite=True)


def test_a_lone_tokenizer_json_is_repaired_as_a_file_even_from_a_gguf(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(document() | model_with(merges=document()["model"]["merges"][:9])))
    repair = mergescope.fix(tmp_path / "cut.json", tmp_path / "out.json", like=SAMPLES / "byte-level.gguf")
    assert repair.diff.verdict == "same"
    oracles = [
        tokenizers.Tokenizer.from_file(str(each)) for each in (tmp_path / "out.json", SAMPLES / "byte-level.json")
    ]
    assert oracles[0].encode("It is a truth").ids == oracles[1].encode("It is a truth").ids


def test_common_notes_neither_pass_for_faults_nor_crowd_out_an_error():
    note = Finding("pad-is-eos", "note", "PAD is EOS", "The long story.", "None.", {}, is_common=True)
    error = Finding("flat-scores", "error", "The scores are lost", "All are 0.", "Copy them.", {})
    alone = Checkup("model", (note,))
    assert alone.summary == "No error or warning was found in `model`."
    assert note.message in alone.markdown()
    beside = Checkup("model", (error, note)).markdown()
    assert note.title in beside and note.message not in beside


def test_many_notes_are_first_listed_by_when_they_matter():
    codes = ("unreachable-token", "reader-support", "pad-is-eos", "stop-token")
    notes = tuple(Finding(code, "note", f"About {code}", "Why.", "None.", {}) for code in codes)
    _, _, overview, *_ = Checkup("model", notes).blocks()
    assert overview.rows[0] == ("If it does not stop", "About stop-token")
    assert len(overview.rows) == len(codes)


def test_a_clean_result_says_if_nothing_could_be_encoded():
    note = Finding("cannot-run", "note", "It cannot be run", "Why.", "None.", {})
    assert "its ids were not examined" in Checkup("model", (note,)).summary
