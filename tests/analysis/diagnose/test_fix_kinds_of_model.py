"""Not every model chats. Without a reference, `fix` leaves alone what another kind may have been trained with."""

import json

import pytest
import tokenizers

import mergescope
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    START,
    added,
    assert_named,
    bpe,
    chat_folder,
    document,
    folder,
    id_of,
    loud,
    model_with,
    read,
    sample_family,
    titles,
    with_tokens,
    write,
)

SIZE = END + 1
CAUSAL = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": SIZE}
CLASSIFIER = CAUSAL | {"architectures": ["LlamaForSequenceClassification"]}


def wrapping(single, token_id, parts=None):
    """The parts of a tokenizer.json that puts one token around a text."""
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document() | (parts or {})))
    special = [(oracle.id_to_token(token_id), token_id)]
    oracle.post_processor = tokenizers.processors.TemplateProcessing(single=single, special_tokens=special)
    return json.loads(oracle.to_str())


def with_files(path, **files):
    for name, content in files.items():
        (path / f"{name}.json").write_text(json.dumps(content))
    return path


def stored(path, name):
    return json.loads((path / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("files", "generates"),
    [
        ({"adapter_config": {"task_type": "CAUSAL_LM"}}, True),
        ({"adapter_config": {"task_type": "FEATURE_EXTRACTION"}}, False),
        ({"adapter_config": {"task_type": "SEQ_CLS"}}, False),
        ({"modules": [{"type": "sentence_transformers.models.Pooling"}]}, False),
        ({"config": CAUSAL}, True),
        ({"config": CAUSAL | {"is_causal": False}}, False),
    ],
)
def test_only_a_model_that_generates_loses_its_appended_eos(tmp_path, files, generates):
    path = with_files(chat_folder(tmp_path, wrapping("$A <|im_end|>", END)), **files)
    assert ("eos-appended" in loud(path)) == generates
    assert (mergescope.fix(path).tokenizer.encode("so").tolist()[-1] != END) == generates


@pytest.mark.parametrize(
    ("facts", "generates"),
    [({}, True), ({"architecture": "llama-embed"}, False), ({"name": "e5-mistral-7b-instruct"}, False)],
)
def test_an_embedding_gguf_keeps_its_appended_eos(tmp_path, facts, generates):
    path = write(tmp_path / "a.gguf", bpe() | {"add_eos_token": True}, **facts)
    assert bool(mergescope.fix(path).changes) == generates


def test_a_name_alone_does_not_excuse_a_chat_model(tmp_path):
    path = write(tmp_path / "a.gguf", bpe() | {"eos_token_id": ord(".")}, name="embedded-coder")
    assert loud(path)["stop-token"].severity == "error"


def test_the_ids_of_an_audio_codec_are_not_taken_for_tokens(tmp_path):
    codes = {"bos_token_id": 1025, "eos_token_id": 1024}
    config = {"model_type": "parler_tts", "is_encoder_decoder": True, "decoder": {"vocab_size": 1088, **codes}}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    path = folder(tmp_path, tokenizer_config=settings, config=config, generation_config=codes)
    assert not loud(path)
    assert "writes audio codes" in mergescope.check(path).markdown()


@pytest.mark.parametrize(("role", "kind", "severity"), [("bos", CLASSIFIER, "note"), ("eos", CAUSAL, "error")])
def test_an_id_that_has_a_row_is_not_replaced(tmp_path, role, kind, severity):
    path = folder(tmp_path, config=kind | {"vocab_size": SIZE + 64, f"{role}_token_id": SIZE})
    findings = {finding.code: finding for finding in mergescope.check(path).findings}
    assert findings["id-out-of-range"].severity == severity
    value = json.loads(mergescope.fix(path).files["config.json"])[f"{role}_token_id"]
    assert value == SIZE or SIZE in value


def test_a_classifier_keeps_the_start_that_its_files_give(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>")
    generic = {"tokenizer_class": "PreTrainedTokenizerFast"}
    causal = CAUSAL | {"eos_token_id": END_OF_TEXT}
    assert mergescope.fix(folder(tmp_path / "a", config=causal, tokenizer_config=generic)).changes
    assert not mergescope.fix(folder(tmp_path / "b", config=CLASSIFIER)).changes

    sample_family(monkeypatch, never_first="<|endoftext|>")
    with_bos = wrapping("<|endoftext|> $A", END_OF_TEXT)
    assert mergescope.fix(folder(tmp_path / "c", with_bos)).changes
    assert not mergescope.fix(folder(tmp_path / "d", with_bos, config=CLASSIFIER)).changes


def test_a_bos_that_a_fine_tune_added_is_kept(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>", rows=SIZE)
    tokens = {"added_tokens": [*document()["added_tokens"], added(SIZE, "<s>", special=True)]}
    path = folder(tmp_path, wrapping("<s> $A", SIZE, tokens))
    assert "a BOS of its own" in loud(path)["bos-wrong"].message
    assert not mergescope.fix(path).changes


def test_a_right_template_does_not_excuse_a_wrong_bos(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>")
    config = {"bos_token": "<|endoftext|>", "chat_template": "{{ bos_token }}" + CHATML}
    path = chat_folder(tmp_path / "a", wrapping("<|im_end|> $A", END), config)
    mergescope.fix(path, tmp_path / "out")
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).encode("").ids == [END_OF_TEXT]


def test_deepseeks_end_token_as_bos(tmp_path):
    ends = ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"]
    path = write(tmp_path / "a.gguf", with_tokens(ends, 3, add_bos_token=True, bos_token_id=SIZE + 1))
    assert_named(path, "bos-wrong", "warning", ends[0], tmp_path / "out.gguf")
    assert read(tmp_path / "out.gguf")["bos_token_id"] == SIZE


def test_a_word_as_bos_in_a_family_that_has_none(tmp_path, monkeypatch):
    sample_family(monkeypatch, never_first="<|endoftext|>")
    path = write(tmp_path / "a.gguf", bpe() | {"add_bos_token": True, "bos_token_id": None})
    mergescope.fix(path, tmp_path / "out.gguf")
    assert read(tmp_path / "out.gguf")["add_bos_token"] is False


def test_a_new_pre_brings_no_bos_to_a_model_that_borrows_the_vocabulary(tmp_path, monkeypatch):
    sample_family(monkeypatch, pres=("llama-bpe",), bos="<|endoftext|>")
    path = write(tmp_path / "a.gguf", bpe() | {"pre": None, "add_bos_token": None}, architecture="smollm3")
    mergescope.fix(path, tmp_path / "out.gguf")
    copy = read(tmp_path / "out.gguf")
    assert (copy["pre"], copy["add_bos_token"]) == ("llama-bpe", False)


def test_each_stop_token_that_was_given_as_text_stays_one(tmp_path):
    path = chat_folder(tmp_path / "a", generation_config={"eos_token_id": ["<|im_start|>", "<|im_end|>"]})
    mergescope.fix(path, tmp_path / "out")
    assert stored(tmp_path / "out", "generation_config") == {"eos_token_id": [START, END]}


def test_an_id_beyond_the_vocabulary_is_corrected_in_both_configs(tmp_path):
    wrong = {"eos_token_id": SIZE}
    path = with_files(chat_folder(tmp_path / "a", generation_config=wrong), config=CAUSAL | wrong)
    mergescope.fix(path, tmp_path / "out")
    assert stored(tmp_path / "out", "config")["eos_token_id"] == END


def test_a_warning_that_dropout_hid_does_not_prevent_the_copy(tmp_path):
    parts = model_with(dropout=0.1)
    vocabulary = parts["model"]["vocab"]
    vocabulary["unused"] = vocabulary.pop("Ą")  # The byte 0x04.
    repair = mergescope.fix(folder(tmp_path / "a", document() | parts), tmp_path / "out")
    assert "byte-coverage" in [finding.code for finding in repair.remaining]
    assert stored(tmp_path / "out", "tokenizer")["model"]["dropout"] is None


def test_a_rerankers_template_is_not_judged_as_a_chat(tmp_path):
    pick = '{{ messages | selectattr("role", "eq", "ROLE") | map(attribute="content") | first }}'
    template = f"<|im_start|>user\n{pick.replace('ROLE', 'query')}{pick.replace('ROLE', 'document')}<|im_end|>\n"
    path = chat_folder(tmp_path, config={"chat_template": template})
    assert "template-invalid" not in loud(path)
    assert "is a reranker's" in mergescope.check(path).markdown()


ZEPHYR = (
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ '\\n' }}{% endif %}"
)


def tuned_from_a_base_model(path, template, stops=END_OF_TEXT):
    config = {"eos_token": "<|endoftext|>", "chat_template": template}
    return chat_folder(path, config=config, generation_config={"eos_token_id": stops})


def test_plain_role_headers_are_a_fault_only_in_a_model_that_has_another_format(tmp_path):
    path = tuned_from_a_base_model(tmp_path / "a", ZEPHYR)
    assert not loud(path)
    assert "The template's role headers are plain text" in titles(path)
    assert "marker-missing" in loud(tuned_from_a_base_model(tmp_path / "b", ZEPHYR, [END_OF_TEXT, END]))
    lost_tokens = ZEPHYR.replace("{{ eos_token }}", "<|end|>")
    assert "marker-missing" in loud(tuned_from_a_base_model(tmp_path / "c", lost_tokens))


def test_a_dialogue_without_roles(tmp_path):
    template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    assert "template-invalid" not in loud(tuned_from_a_base_model(tmp_path, template))


def test_a_model_that_writes_audio_is_not_judged_as_a_chat_model(tmp_path):
    config = {"chat_template": "{{ raise_exception('A role is the number of a speaker.') }}"}
    path = with_files(chat_folder(tmp_path, config=config), config={"model_type": "csm", "vocab_size": 2051})
    assert not loud(path)
    assert "is that of the audio codes" in mergescope.check(path).markdown()
    assert "stops at an audio code" in mergescope.diff(path, path).markdown()


@pytest.mark.parametrize(("kind", "is_sound"), [("blip", True), ("bert", False)])
def test_two_rows_without_tokens(tmp_path, kind, is_sound):
    path = with_files(chat_folder(tmp_path), config={"model_type": kind, "vocab_size": SIZE + 2})
    assert ("embedding-rows" not in loud(path)) == is_sound


def test_a_classifier_keeps_another_bos(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>")
    path = folder(tmp_path, wrapping("<|im_start|> $A", START), config=CLASSIFIER)
    assert "bos-wrong" in loud(path)
    assert not mergescope.fix(path).changes


@pytest.mark.parametrize(("task", "is_changed"), [("MaskedLM", True), ("SequenceClassification", False)])
def test_only_a_model_that_fills_masks_gets_lstrip(tmp_path, task, is_changed):
    content = document() | {"added_tokens": [*document()["added_tokens"], added(SIZE, "<mask>", special=True)]}
    path = folder(tmp_path, content, config={"architectures": [f"RobertaFor{task}"]})
    assert "mask-space" in loud(path)
    assert bool(mergescope.fix(path).changes) == is_changed


def test_a_newline_that_was_listed_beside_eos_stays(tmp_path):
    newline = id_of("Ċ")
    path = chat_folder(tmp_path / "a", generation_config={"eos_token_id": [END, newline]})
    assert loud(path)["stop-token"].title == "Generation stops at the end of a line"
    assert not mergescope.fix(path).changes
    alone = chat_folder(tmp_path / "b", generation_config={"eos_token_id": newline})
    assert loud(alone)["stop-token"].severity == "error"


def test_an_audio_model_that_states_the_rows_for_its_text(tmp_path):
    config = {"model_type": "csm", "vocab_size": 2051, "text_vocab_size": SIZE - 1}
    assert loud(with_files(chat_folder(tmp_path), config=config))["embedding-rows"].severity == "error"


def test_a_newline_in_a_list_that_transformers_does_not_read(tmp_path):
    path = chat_folder(tmp_path, generation_config={"temperature": 0.7})
    with_files(path, config=CAUSAL | {"eos_token_id": [END, id_of("Ċ")]})
    assert "Generation stops at the end of a line" not in titles(path)


def test_a_classifier_keeps_the_pad_by_which_it_finds_the_last_token(tmp_path):
    base = with_files(chat_folder(tmp_path / "base", config={"pad_token": "<|endoftext|>"}), config=CAUSAL)
    tuned = chat_folder(tmp_path / "tuned", config={"pad_token": "<|im_end|>"})
    with_files(tuned, config=CLASSIFIER | {"pad_token_id": END})
    assert not mergescope.fix(tuned, like=base).changes
    assert "id-conflict" not in loud(with_files(tuned, generation_config={"pad_token_id": END_OF_TEXT}))

    with_files(tuned, config=CLASSIFIER | {"pad_token_id": END_OF_TEXT})
    assert "the result for its padding" in loud(tuned)["id-conflict"].message
    assert not mergescope.fix(tuned).changes
    assert mergescope.fix(tuned, like=base).tokenizer.spec.roles["pad"] == END_OF_TEXT

    with_files(tuned, tokenizer_config=stored(tuned, "tokenizer_config") | {"padding_side": "left"})
    assert "id-conflict" not in loud(tuned)
    assert "The classifier has no PAD" in titles(with_files(tuned, config=CLASSIFIER))


def test_a_chat_model_that_lost_its_generation_config_is_no_embedder(tmp_path):
    config = {"model_type": "internvl_chat", "architectures": ["InternVLChatModel"]}
    original = with_files(chat_folder(tmp_path / "a"), config=config)
    damaged = with_files(chat_folder(tmp_path / "b", config={"eos_token": "<|endoftext|>"}), config=config)
    (damaged / "generation_config.json").unlink()
    assert mergescope.fix(damaged, like=original).tokenizer.spec.roles["eos"] == END


@pytest.mark.parametrize("base_files", [{}, {"config": CAUSAL}])
def test_an_embedder_keeps_its_last_token_whatever_files_its_base_has(tmp_path, base_files):
    base = with_files(chat_folder(tmp_path / "base"), **base_files)
    embedder = chat_folder(tmp_path / "a", wrapping("$A <|endoftext|>", END_OF_TEXT), {"eos_token": "<|endoftext|>"})
    with_files(embedder, modules=[{"type": "sentence_transformers.models.Pooling"}])
    assert not mergescope.fix(embedder, like=base).changes


@pytest.mark.parametrize(("start", "is_repaired"), [("[INST]", True), ("<|prompt|>", False)])
def test_bos_is_turned_on_only_in_a_chat_format_that_has_one(tmp_path, monkeypatch, start, is_repaired):
    sample_family(monkeypatch, bos="<|endoftext|>")
    template = "{% for m in messages %}" + start + "{{ m.content }}<|im_end|>{% endfor %}"
    model = write(tmp_path / "a.gguf", bpe() | {"add_bos_token": False, "chat_template": template})
    assert "bos-missing" in loud(model)
    assert (mergescope.fix(model).tokenizer.encode("").tolist() == [END_OF_TEXT]) == is_repaired


def test_distilbert_keeps_its_class_beside_bert(tmp_path):
    for name, tokenizer_class in ("bert", "BertTokenizer"), ("distilbert", "DistilBertTokenizer"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nso\n##s")
        with_files(tmp_path / name, tokenizer_config={"tokenizer_class": tokenizer_class}, config={"model_type": name})
    assert not mergescope.fix(tmp_path / "distilbert", like=tmp_path / "bert").changes
    with_files(tmp_path / "distilbert", added_tokens={"covid": 7})
    assert not mergescope.fix(tmp_path / "distilbert", like=tmp_path / "bert").changes


@pytest.mark.parametrize(("eos", "stop", "is_copied"), [(END, START, False), (END_OF_TEXT, START, True)])
def test_a_stop_id_is_copied_unless_it_is_left_over_from_another_model(tmp_path, eos, stop, is_copied):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": bpe()["tokens"][eos]}
    original = folder(tmp_path / "a", tokenizer_config=settings, generation_config={"eos_token_id": stop})
    model = write(tmp_path / "a.gguf", bpe() | {"eos_token_id": eos, "chat_template": None})
    assert (stop in mergescope.fix(model, like=original).tokenizer.spec.about.stop_ids) == is_copied


def test_pad_is_never_set_to_an_id_without_a_row(tmp_path):
    tokens = {"added_tokens": [*document()["added_tokens"], added(SIZE, "[PAD]", special=True)]}
    model = chat_folder(tmp_path, tokens, {"pad_token": "[PAD]"})
    with_files(model, config=CAUSAL | {"pad_token_id": -1})
    assert json.loads(mergescope.fix(model).files["config.json"])["pad_token_id"] is None


def test_a_model_may_have_been_trained_to_end_with_the_id_in_its_config(tmp_path):
    model = chat_folder(tmp_path, generation_config={"eos_token_id": START})
    assert json.loads(mergescope.fix(model).files["generation_config.json"])["eos_token_id"] == [START, END]
