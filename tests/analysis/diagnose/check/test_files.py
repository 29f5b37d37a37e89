"""Settings that cannot be loaded, and files of one folder that disagree."""

import json
import struct

import numpy as np
import pytest
import tokenizers
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

import mergescope
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    SAMPLES,
    START,
    added,
    assert_named,
    bpe,
    chat_folder,
    document,
    first_fault,
    folder,
    loud,
    sample_family,
    split_by,
    titles,
    write,
)
from tests.oracles.common import train_sentencepiece

SIZE = END + 1
DECODER = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": SIZE}
ENCODER = {"model_type": "roberta", "architectures": ["RobertaModel"], "max_position_embeddings": 514}
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\n"


def model_folder(path, model=None, **settings):
    """A chat model's folder, with a config.json."""
    chat_folder(path, config=settings)
    (path / "config.json").write_text(json.dumps(DECODER | (model or {})))
    return path


def without(entry, key):
    return {name: value for name, value in entry.items() if name != key}


REFUSED_BY_TOKENIZERS = [
    ("`chat_template`", {"chat_template": "x"}),
    ("`normalized`", {"added_tokens": [without(token, "normalized") for token in document()["added_tokens"]]}),
    ("`trim_offsets`", {"decoder": {"type": "ByteLevel", "add_prefix_space": True}}),
    ("`prepend_scheme`", {"decoder": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": False}}),
]


@pytest.mark.parametrize(("words", "parts"), REFUSED_BY_TOKENIZERS)
def test_what_tokenizers_refuses_is_an_error(tmp_path, words, parts):
    path = folder(tmp_path / "a", document() | parts)
    with pytest.raises(Exception, match="line 1"):
        tokenizers.Tokenizer.from_file(str(path / "tokenizer.json"))
    assert_named(path, "invalid-setting", "error", words, tmp_path / "out")
    if (tmp_path / "out").exists():
        assert tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).get_vocab_size() == SIZE


# transformers 4.57 raised an error on each of the errors and of the `loader-class` warnings.
SETTINGS = [
    ("invalid-setting", "error", "conflicts with", {"add_special_tokens": False}),
    ("invalid-setting", "error", "`padding_side`", {"padding_side": "Left"}),
    ("invalid-setting", "error", "a string", {"model_max_length": "2048"}),
    ("invalid-setting", "error", "empty text", {"unk_token": "", "bos_token": ""}),
    ("invalid-setting", "error", "__type", {"eos_token": {"content": "<|im_end|>"}}),
    ("invalid-setting", "error", "a string", {"additional_special_tokens": "<|im_end|>"}),
    ("invalid-setting", "error", "objects", {"additional_special_tokens": [{"content": "<|im_end|>"}]}),
    ("invalid-setting", "error", "a list", {"chat_template": [CHATML]}),
    ("invalid-setting", "error", "plain texts", {"added_tokens_decoder": {str(END): "<|im_end|>"}}),
    ("loader-class", "warning", "is empty", {"extra_special_tokens": None}),
    ("invalid-setting", "warning", "not an id", {"model": {"eos_token_id": "<|im_end|>"}}),
    ("loader-class", "warning", "does not exist", {"tokenizer_class": "YiTokenizer"}),
    ("loader-class", "warning", "misspelled", {"tokenizer_class": "Gpt2Tokenizer"}),
    ("loader-class", "warning", "No config names", {"tokenizer_class": None, "model": {"model_type": "mine"}}),
    ("loader-class", "warning", "`own.py`", {"auto_map": {"AutoTokenizer": ["own.OwnTokenizer", None]}}),
    ("loader-class", "warning", "`tokenizer_file`", {"tokenizer_file": "/home/me/tokenizer.json"}),
    ("embedding-rows", "warning", "lacks 1 token", {"model": {"vocab_size": SIZE + 1}}),
    ("embedding-rows", "warning", "far smaller", {"model": {"vocab_size": 32000}}),
    ("max-length", "note", "far below", {"model_max_length": 512, "model": {"max_position_embeddings": 8192}}),
]


@pytest.mark.parametrize(("code", "severity", "words", "settings"), SETTINGS)
def test_a_setting(tmp_path, code, severity, words, settings):
    assert_named(model_folder(tmp_path / "a", **settings), code, severity, words, tmp_path / "out")


@pytest.mark.parametrize(
    ("code", "severity", "words", "settings"),
    [
        ("max-length", "note", "no length limit", {}),
        ("max-length", "warning", "512 usable", {"model_max_length": 514}),
        ("padding-side", "warning", "on the left", {"model_max_length": 512, "padding_side": "left"}),
    ],
)
def test_an_encoders_lengths(tmp_path, code, severity, words, settings):
    path = folder(tmp_path / "a", config=ENCODER, tokenizer_config=GENERIC | settings)
    assert_named(path, code, severity, words, tmp_path / "out")


def test_what_published_models_have_is_no_more_than_a_common_note(tmp_path):
    path = model_folder(tmp_path / "a", {"vocab_size": SIZE + 64}, padding_side="right", chat_template=None)
    (path / "chat_template.jinja").write_text(CHATML)
    findings = mergescope.check(path).findings
    assert all(finding.is_common and finding.severity == "note" for finding in findings)
    codes = {"spare-rows", "padding-side", "role-missing", "reader-support", "stop-token"}
    assert {finding.code for finding in findings} == codes
    for words in "stored as pairs", "only in chat_template.jinja", "`token_type_ids`":
        assert any(words in finding.title for finding in findings)


def test_an_unusual_fault_is_shown_before_those_that_published_models_have(tmp_path):
    settings = {"clean_up_tokenization_spaces": True, "model_max_length": 8}
    report = mergescope.check(model_folder(tmp_path / "a", {"max_position_embeddings": 64}, **settings)).markdown()
    assert report.index("far below") < report.index("many published models") < report.rindex("removes spaces")


@pytest.mark.parametrize("extra_ids", [None, 100])
def test_t5s_sentinels_must_be_as_many_as_the_config_says(tmp_path, extra_ids):
    sentinels = ["<extra_id_0>", "<extra_id_1>"]
    pieces = [("<pad>", 0), ("</s>", 0), ("<unk>", 0), ("▁", -1), ("a", -2), *((text, 0) for text in sentinels)]
    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 2))
    config = {"tokenizer_class": "T5Tokenizer", "additional_special_tokens": sentinels, "extra_ids": extra_ids}
    path = folder(tmp_path / "a", json.loads(unigram.to_str()), tokenizer_config=config)
    assert "lists 2 tokens" in loud(path)["invalid-setting"].message
    mergescope.fix(path, tmp_path / "out")
    assert json.loads((tmp_path / "out/tokenizer_config.json").read_text())["extra_ids"] == 2
    assert "invalid-setting" not in loud(tmp_path / "out")


@pytest.mark.parametrize(
    ("value", "words"), [("<|im_end|>", "as `additional"), ([{"content": "<|im_end|>"}], "objects")]
)
def test_a_list_in_the_older_config(tmp_path, value, words):
    path = chat_folder(tmp_path / "a", special_tokens_map={"additional_special_tokens": value})
    assert_named(path, "invalid-setting", "warning", words, tmp_path / "out")


def test_a_config_without_a_class_or_a_model(tmp_path):
    assert "No config names the tokenizer's class" in titles(
        chat_folder(tmp_path / "a", config={"tokenizer_class": None})
    )


def test_a_byte_order_mark(tmp_path):
    path = chat_folder(tmp_path / "a")
    file = path / "tokenizer.json"
    file.write_text(file.read_text("utf-8"), "utf-8-sig")
    with pytest.raises(Exception, match="line 1"):
        tokenizers.Tokenizer.from_file(str(file))
    assert "byte order mark" in first_fault(path).title


def with_older_files(path):
    model_folder(path)
    tokenizers.Tokenizer.from_file(str(path / "tokenizer.json")).model.save(str(path))
    return path


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("vocab.json", lambda text: text.replace('"Ġthe":', '"Ġthee!":'), "disagree on 1 token"),
        (
            "vocab.json",
            lambda text: json.dumps({key: 4000 - i for i, key in enumerate(bpe()["tokens"][:3000])}),
            "stale",
        ),
        ("vocab.json", lambda text: LFS_POINTER, "Git LFS pointer"),
        ("merges.txt", lambda text: "".join(text.splitlines(True)[:101]), "part at merge 100"),
    ],
)
def test_a_second_vocabulary_that_disagrees(tmp_path, name, change, words):
    path = with_older_files(tmp_path / "a")
    assert not loud(path)
    (path / name).write_text(change((path / name).read_text("utf-8")), "utf-8")
    assert_named(path, "file-conflict", "warning", words, tmp_path / "out")


def test_fix_still_reports_a_conflict_that_it_cannot_repair(tmp_path):
    path = model_folder(tmp_path / "a", add_special_tokens=False)
    (path / "tokenizer.model").write_text(LFS_POINTER)
    assert [finding.code for finding in mergescope.fix(path).remaining] == ["file-conflict"]


def test_a_sentencepiece_model_beside_tokenizer_json(tmp_path):
    path = tmp_path / "a"
    path.mkdir()
    original = mergescope.load(SAMPLES / "score-based.gguf")
    original.save(path / "tokenizer.json")
    (path / "config.json").write_text(json.dumps(DECODER | {"vocab_size": original.vocab_size + 64}))
    assert "There is no tokenizer.model" in titles(path)
    original.save(path / "tokenizer.model")
    assert "file-conflict" not in loud(path)
    stored = json.loads((path / "tokenizer.json").read_text("utf-8"))
    stored["added_tokens"].append(added(original.vocab_size, "<|tool|>", special=True))
    (path / "tokenizer.json").write_text(json.dumps(stored))
    assert loud(path)["file-conflict"].evidence["ids"] == [original.vocab_size]


def test_a_sentencepiece_model_that_normalizes_otherwise(tmp_path):
    original = mergescope.load(SAMPLES / "score-based.gguf")
    original.save(tmp_path / "tokenizer.json")
    original.save(tmp_path / "tokenizer.model")
    model = sentencepiece_model_pb2.ModelProto.FromString((tmp_path / "tokenizer.model").read_bytes())
    model.normalizer_spec.remove_extra_whitespaces = True
    (tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
    text = loud(tmp_path)["file-conflict"].evidence["text"]
    slow = SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(text)
    fast = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text, add_special_tokens=False)
    assert slow != fast.ids


def test_llamas_class_on_a_byte_level_vocabulary(tmp_path):
    title = "Early releases of transformers 5 lose spaces, or show `Ġ`"
    assert title in titles(model_folder(tmp_path / "a", tokenizer_class="LlamaTokenizerFast"))
    assert title not in titles(model_folder(tmp_path / "b", **GENERIC))


@pytest.mark.parametrize(("model_type", "is_overruled"), [("granite", True), ("gpt2", False)])
def test_gpt2s_class_on_another_pattern(tmp_path, model_type, is_overruled):
    path = chat_folder(tmp_path / "a", split_by(r"\p{N}{1,3}|\D+"), {"tokenizer_class": "GPT2Tokenizer"})
    (path / "config.json").write_text(json.dumps(DECODER | {"model_type": model_type}))
    assert any("GPT-2's pattern" in title for title in titles(path)) == is_overruled
    assert ("loader-class" in loud(path)) != is_overruled


def test_the_size_in_the_config_is_held_against_the_weights(tmp_path):
    path = model_folder(tmp_path / "a")
    rows = SIZE + 8
    safetensors_with(path, np.zeros((rows, 1)))
    assert_named(path, "embedding-rows", "warning", f"{rows:,} rows", tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text())["vocab_size"] == rows


def test_a_vocabulary_without_its_merges_file(tmp_path):
    path = with_older_files(tmp_path / "a")
    for name in "tokenizer.json", "merges.txt":
        (path / name).unlink()
    assert "merges.txt" in loud(path)["merges-missing"].message


def test_a_gguf_padded_for_another_model(tmp_path):
    padding = [f"[PAD{i}]" for i in range(SIZE, 12000)]
    keys = bpe() | {"tokens": bpe()["tokens"] + padding, "token_type": bpe()["token_type"] + [5] * len(padding)}
    assert_named(write(tmp_path / "a.gguf", keys), "embedding-rows", "warning", "far smaller", None)


ROLES = [
    ("role-wrong", "ordinary text", {"model": {"image_token_id": 300}}),
    ("role-wrong", "no token with that id", {"model": {"image_token_index": SIZE, "vocab_size": SIZE + 64}}),
    ("role-wrong", "ordinary text", {"pad_token": "!"}),
    ("role-wrong", "prompts hold", {"pad_token": "<|im_start|>"}),
    ("role-missing", "no EOS", {"eos_token": None}),
    ("id-out-of-range", "negative", {"model": {"pad_token_id": -1}}),
    ("id-conflict", "config.json", {"model": {"eos_token_id": 300}}),
    ("template-missing", "default", {"chat_template": [{"name": "tool_use", "template": CHATML}]}),
]


@pytest.mark.parametrize(("code", "words", "settings"), ROLES)
def test_a_role(tmp_path, code, words, settings):
    assert_named(model_folder(tmp_path / "a", **settings), code, "warning", words, tmp_path / "out")


def test_a_role_at_the_token_of_another_role(tmp_path):
    tokens = [added(SIZE + i, text, special=True) for i, text in enumerate(["<image>", "</image>", "<video>"])]
    path = chat_folder(tmp_path / "a", {"added_tokens": document()["added_tokens"] + tokens})
    (path / "config.json").write_text(json.dumps({"image_start_token_id": SIZE, "video_start_token_id": SIZE + 1}))
    assert loud(path)["role-wrong"].evidence["fitting"] == [SIZE + 2]
    assert [change.key for change in mergescope.fix(path).changes] == ["config.json: video_start_token_id"]


@pytest.mark.parametrize(
    ("code", "severity", "words", "files"),
    [
        ("id-conflict", "warning", "disagree on EOS", {"special_tokens_map": {"eos_token": "<|endoftext|>"}}),
        ("template-conflict", "warning", "chat_template.json", {"chat_template": {"chat_template": "{{ 1 }}"}}),
        ("id-conflict", "warning", "`lang_to_id`", {"generation_config": {"lang_to_id": {"<|im_start|>": START - 1}}}),
        ("stop-token", "warning", "suppress", {"generation_config": {"eos_token_id": END, "suppress_tokens": [END]}}),
        ("id-out-of-range", "error", "decoder_start", {"generation_config": {"decoder_start_token_id": SIZE}}),
    ],
)
def test_a_side_file(tmp_path, code, severity, words, files):
    assert_named(chat_folder(tmp_path / "a", **files), code, severity, words, tmp_path / "out")


def test_a_template_that_only_a_processor_finds(tmp_path):
    path = chat_folder(tmp_path / "a", config={"chat_template": None}, chat_template={"chat_template": CHATML})
    assert_named(path, "template-missing", "warning", "only in chat_template.json", tmp_path / "out")


def safetensors_with(path, embedding):
    data = embedding.astype("<f4").tobytes()
    tensor = {"dtype": "F32", "shape": embedding.shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"model.embed_tokens.weight": tensor}).encode()
    (path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    return path


def test_markers_whose_rows_were_never_trained(tmp_path):
    path = model_folder(tmp_path / "a")
    embedding = np.random.default_rng(0).normal(size=(SIZE, 8))
    assert not loud(safetensors_with(path, embedding))
    embedding[START] = embedding[END]
    assert loud(safetensors_with(path, embedding))["untrained-marker"].evidence["ids"] == [START, END]
    embedding[END] = 0
    assert loud(safetensors_with(path, embedding))["untrained-marker"].evidence["ids"] == [END]


def test_an_adapters_tokenizer_that_has_outgrown_its_base_model(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("gpt-2",), rows=END)
    path = chat_folder(tmp_path / "a")
    assert first_fault(path).severity == "note"
    (path / "adapter_config.json").write_text("{}")
    assert_named(path, "embedding-rows", "warning", "`<|im_end|>`", None)


def test_a_later_name_for_a_pre_tokenizer_is_given_with_the_first(tmp_path):
    findings = mergescope.check(write(tmp_path / "a.gguf", bpe() | {"pre": "phi-2"})).findings
    assert "`mpt`" in next(finding.repair for finding in findings if finding.code == "reader-support")


def test_a_stop_token_in_both_model_configs_is_no_conflict(tmp_path):
    path = model_folder(tmp_path / "a", {"eos_token_id": END}, eos_token="<|endoftext|>")
    assert "id-conflict" not in [finding.code for finding in mergescope.check(path).findings]


def test_stop_ids_that_only_a_nested_config_has(tmp_path):
    title = "The stop ids are only in a nested part of config.json"
    path = model_folder(tmp_path, {"text_config": {"eos_token_id": END}})
    assert title not in titles(path)
    (path / "generation_config.json").unlink()
    assert title in titles(path)


def test_a_gguf_that_names_no_bos(tmp_path):
    keys = bpe() | {"bos_token_id": None}
    assert "The file names no BOS" in titles(write(tmp_path / "a.gguf", keys))
    assert "role-missing" in loud(write(tmp_path / "b.gguf", keys | {"chat_template": "{{ bos_token }}" + CHATML}))


def test_added_tokens_the_wrong_way_round(tmp_path):
    with pytest.raises(mergescope.MergescopeError, match="Swap them"):
        mergescope.check(chat_folder(tmp_path, added_tokens={"4096": "<new>"}))


@pytest.mark.parametrize(("rows", "code"), [(4597, "embedding-rows"), (4608, "spare-rows"), (4600, "spare-rows")])
def test_spare_rows_are_padding_only_if_their_number_is_round(tmp_path, rows, code):
    path = chat_folder(tmp_path)
    (path / "config.json").write_text(json.dumps({"vocab_size": rows}))
    assert code in [finding.code for finding in mergescope.check(path).findings]


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("genai_config", {"model": {"eos_token_id": [END_OF_TEXT, END]}}, {"model": {"eos_token_id": END_OF_TEXT}}),
        ("mlc-chat-config", {"conv_template": {"stop_token_ids": [END]}}, {"conv_template": {"stop_token_ids": []}}),
    ],
)
def test_the_stop_ids_of_another_program(tmp_path, name, right, wrong):
    assert first_fault(chat_folder(tmp_path / "right", **{name: right})) is None
    assert first_fault(chat_folder(tmp_path / "wrong", **{name: wrong})).title.startswith(f"{name}.json lacks")
    unreadable = mergescope.check(chat_folder(tmp_path / "list", **{name: []}))
    assert "configs of other programs" in dict(unreadable.not_examined)


@pytest.mark.parametrize(("length", "severities"), [(512, []), (256, ["note"]), (514, ["warning"])])
def test_the_length_of_sentence_transformers(tmp_path, length, severities):
    config = {"model_type": "roberta", "max_position_embeddings": 514}
    path = chat_folder(tmp_path, config={"model_max_length": 512}, sentence_bert_config={"max_seq_length": length})
    (path / "config.json").write_text(json.dumps(config))
    assert [each.severity for each in mergescope.check(path).findings if each.code == "max-length"] == severities


def test_two_first_tokens_for_the_decoder(tmp_path):
    path = chat_folder(tmp_path, generation_config={"eos_token_id": END, "decoder_start_token_id": END})
    (path / "config.json").write_text(json.dumps({"decoder_start_token_id": START}))
    assert "decoder's first token" in first_fault(path).title


def test_a_config_is_not_bent_to_a_tokenizer_that_lacks_tokens(tmp_path):
    tokens = [*document()["added_tokens"], added(4096, "<|notimestamps|>", special=True)]
    path = chat_folder(tmp_path, {"added_tokens": tokens})
    (path / "config.json").write_text(json.dumps({"vocab_size": 4098, "no_timestamps_token_id": 4097}))
    assert loud(path)["role-wrong"].edits == ()


@pytest.mark.parametrize(("eos", "is_faulty"), [("<|im_start|>", True), ("<|im_end|>", False)])
def test_a_token_after_the_eos_of_clip(tmp_path, eos, is_faulty):
    path = chat_folder(tmp_path, config={"eos_token": eos})
    (path / "config.json").write_text(json.dumps({"model_type": "clip_text_model", "eos_token_id": 2}))
    assert ("CLIP takes an added token for the end of a text" in titles(path)) == is_faulty


def test_an_embedding_model_needs_no_stop_token(tmp_path):
    path = chat_folder(tmp_path, generation_config={})
    for architecture, has_warning in (("Qwen2Model", False), ("Qwen2ForCausalLM", True)):
        (path / "config.json").write_text(json.dumps({"architectures": [architecture], "eos_token_id": END_OF_TEXT}))
        assert ("stop-token" in loud(path)) == has_warning


def test_a_tokenizer_that_cannot_encode_a_space_is_still_checked(tmp_path):
    program = tokenizers.Tokenizer(tokenizers.models.Unigram([("a", -1.0), ("b", -2.0)]))
    program.add_tokens(["xy"])
    program.save(str(tmp_path / "tokenizer.json"))
    found = [finding.title for finding in mergescope.check(tmp_path / "tokenizer.json").findings]
    assert found
    assert "The space between two added tokens is lost" not in found


@pytest.mark.parametrize(("model_type", "types", "is_noted"), [("bert", 2, True), ("gpt2", None, False)])
def test_a_config_without_a_class_matters_only_to_a_model_with_segments(tmp_path, model_type, types, is_noted):
    config = {"model_type": model_type, "type_vocab_size": types}
    path = folder(tmp_path, config=config, tokenizer_config={"model_max_length": 512})
    assert ("tokenizer_config.json names no `tokenizer_class`" in titles(path)) == is_noted


def test_the_generic_class_is_not_advised_without_a_tokenizer_json(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(train_sentencepiece(model_type="bpe"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    repairs = [finding.repair for finding in mergescope.check(tmp_path).findings if finding.code == "loader-class"]
    assert repairs
    assert "PreTrainedTokenizerFast" not in " ".join(repairs)


def test_forms_of_a_chat_model_that_older_servers_cannot_read(tmp_path):
    eos = {"__type": "AddedToken", "content": "<|im_end|>"}
    template = CHATML.replace("{{ m.content }}", "{%- generation -%}{{ m.content }}{%- endgeneration -%}")
    found = titles(chat_folder(tmp_path, config={"eos_token": eos, "chat_template": template}))
    assert "tokenizer_config.json has an object as `eos_token`" in found
    assert "The chat template uses `{% generation %}`, which plain Jinja lacks" in found


def test_sentence_transformers_lowercases_special_tokens_too(tmp_path):
    content = document()
    content["added_tokens"].append(added(END + 1, "[SEP]", special=True))
    path = folder(tmp_path, content, tokenizer_config={"do_lower_case": False}, sentence_bert_config={})
    title = "sentence-transformers lowercases the special tokens in a text"
    assert title not in titles(path)
    (path / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert title in titles(path)


def test_stop_ids_that_only_the_decoder_of_an_image_reader_has(tmp_path):
    config = {"architectures": ["VisionEncoderDecoderModel"], "decoder": {"eos_token_id": END}}
    path = folder(tmp_path, config=config | {"model_type": "vision-encoder-decoder", "is_encoder_decoder": True})
    assert "The stop ids are only in a nested part of config.json" in titles(path)


def folder_without_stop_ids(path, model_type):
    model_folder(path, {"model_type": model_type})
    (path / "generation_config.json").unlink()
    return path


@pytest.mark.parametrize(("model_type", "default"), [("qwen2", "no stop token"), ("gpt2", "id 50256")])
def test_a_model_that_is_left_with_the_stop_id_of_its_class(tmp_path, model_type, default):
    broken = folder_without_stop_ids(tmp_path / "broken", model_type)
    assert_named(broken, "stop-token", "warning", f"which is {default}, and runs on", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "config.json").read_text())["eos_token_id"] == [END]
    assert "B stops at `<|im_end|>`" in mergescope.diff(broken, tmp_path / "out").summary


def test_a_class_whose_stop_id_is_not_known_is_not_called_sound(tmp_path):
    report = mergescope.check(folder_without_stop_ids(tmp_path, "rare"))
    assert "the default of the model's class is not known" in report.markdown()


@pytest.mark.parametrize(("stated", "codes"), [(SIZE, []), (SIZE + 3, ["embedding-rows"])])
def test_a_gguf_without_an_embedding_is_held_to_the_size_that_it_states(tmp_path, stated, codes):
    path = write(tmp_path / "a.gguf", bpe(), tensors=False, vocab_size=stated)
    assert list(loud(path)) == codes


@pytest.mark.parametrize(("stated", "codes"), [(SIZE + 64, []), (SIZE - 1, ["embedding-rows"])])
def test_an_architecture_with_spare_rows_may_state_more_than_its_tokens(tmp_path, stated, codes):
    path = write(tmp_path / "a.gguf", bpe(), tensors=False, architecture="eagle3", vocab_size=stated)
    assert list(loud(path)) == codes
