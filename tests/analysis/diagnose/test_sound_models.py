"""Published models have habits that look like faults. `check` does not warn of them, and `fix` keeps them."""

import json
import shutil

import pytest
import tokenizers

import mergescope
from mergescope.formats.gguf.pre import PRE
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    START,
    added,
    bpe,
    chat_folder,
    document,
    edited,
    folder,
    loud,
    model_with,
    read,
    sample_family,
    split_by,
    titles,
    write,
)
from tests.formats.model_folders import folders
from tests.oracles.common import train_sentencepiece

SIZE = END + 1


def with_added(*texts):
    new = [added(SIZE + place, text, special=True) for place, text in enumerate(texts)]
    return {"added_tokens": [*document()["added_tokens"], *new]}


@pytest.mark.parametrize(("extra", "pre"), [({}, "gpt-4o"), ({"zzzzzz": 258}, "inkling2")])
def test_a_rare_pre_is_chosen_only_if_looking_chunks_up_changes_an_id(tmp_path, extra, pre):
    letters = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab", "<|endoftext|>"]
    vocabulary = {text: i for i, text in enumerate(letters)} | extra
    parts = model_with(vocab=vocabulary, merges=["a b"], ignore_merges=True)
    parts |= split_by(PRE["gpt-4o"].split[0].pattern.source) | {"added_tokens": [added(257, letters[-1], special=True)]}
    mergescope.load(folder(tmp_path / "a", document() | parts)).save(tmp_path / "a.gguf", lossy=True)
    assert read(tmp_path / "a.gguf")["pre"] == pre


def test_markers_that_a_fine_tune_renamed_in_its_template_too(tmp_path):
    keys = edited(bpe(), "tokens", {START: "<｜User｜>"}) | {
        "chat_template": CHATML.replace("<|im_start|>", "<｜User｜>")
    }
    assert not mergescope.fix(write(tmp_path / "tuned.gguf", keys), like=write(tmp_path / "base.gguf", bpe())).changes


def test_eot_is_the_token_that_ends_a_turn(tmp_path):
    stops = {"eos_token_id": [END_OF_TEXT, START, END]}
    path = chat_folder(tmp_path / "a", config={"eos_token": "<|endoftext|>"}, generation_config=stops)
    mergescope.load(path).save(tmp_path / "a.gguf", lossy=True)
    keys = read(tmp_path / "a.gguf")
    assert (keys["eot_token_id"], keys["eom_token_id"]) == (END, START)


def test_an_adapter_of_phi_3_needs_no_bos_and_no_rows(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>", rows=SIZE)
    for token, codes in ("<|placeholder1|>", set()), ("<|new|>", {"bos-missing", "embedding-rows"}):
        path = chat_folder(tmp_path / str(len(codes)), with_added(token), adapter_config={})
        assert set(loud(path)) - {"pre-tokenizer"} == codes


def test_the_end_of_a_channel_need_not_be_a_stop_token(tmp_path):
    config = {"chat_template": CHATML.replace("<|im_end|>", "<|end|>"), "eos_token": "<|return|>"}
    parts = with_added("<|return|>", "<|channel|>", "<|end|>")
    assert "stop-token" not in loud(chat_folder(tmp_path, parts, config, generation_config={"eos_token_id": SIZE}))


def test_an_empty_token_that_the_map_of_special_tokens_replaces(tmp_path):
    empty = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "")
    named = dict.fromkeys(empty, "<|im_end|>")
    assert "invalid-setting" in loud(chat_folder(tmp_path / "a", config=empty))
    assert "invalid-setting" not in loud(chat_folder(tmp_path / "b", config=empty, special_tokens_map=named))


def test_a_class_that_lowercases_before_sentencepiece(tmp_path):
    (tmp_path / "spiece.model").write_bytes(train_sentencepiece(control_symbols=["[CLS]", "[SEP]", "[MASK]", "<pad>"]))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "AlbertTokenizer"}))
    mergescope.load(tmp_path, runtime="transformers-4").save(tmp_path / "tokenizer.json", lossy=True)
    assert "file-conflict" not in loud(tmp_path)


@pytest.mark.parametrize(("line", "is_warned_of"), [(343, False), (300, True)])
def test_the_line_separator_of_chinese_bert(tmp_path, line, is_warned_of):
    lines = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(chr(0x4E00 + i) for i in range(400)), "##a"]
    lines[line] = "\u2028"
    (tmp_path / "vocab.txt").write_text("\n".join(lines), "utf-8")
    assert ("id-gap" in loud(tmp_path / "vocab.txt")) == is_warned_of


def test_a_token_keeps_its_flags_when_its_object_is_repaired(tmp_path):
    token = {"content": "<|endoftext|>", "lstrip": True}
    in_map = chat_folder(tmp_path / "a", special_tokens_map={"additional_special_tokens": [token]})
    assert "invalid-setting" in loud(in_map)
    assert not mergescope.fix(in_map).changes
    in_config = chat_folder(tmp_path / "b", config={"additional_special_tokens": [token]})
    copy = json.loads(mergescope.fix(in_config).files["tokenizer_config.json"])
    assert copy["additional_special_tokens"] == [token | {"__type": "AddedToken"}]


def test_an_adapter_leaves_its_stop_ids_to_its_base_model(tmp_path):
    path = chat_folder(tmp_path, config={"eos_token": "<|endoftext|>"}, adapter_config={})
    (path / "generation_config.json").unlink()
    assert "stop-token" not in loud(path)
    assert "The adapter stops only if its base model stops at the end of a turn" in titles(path)


def test_a_stop_token_that_opens_the_answer_is_a_generation_prompt(tmp_path):
    config = {"chat_template": "{{ messages[0].content }}<|im_end|>{{ '<|assistant|>' if add_generation_prompt }}"}
    path = chat_folder(tmp_path, with_added("<|assistant|>"), config, generation_config={"eos_token_id": [END, SIZE]})
    assert mergescope.chat(path, [{"role": "user", "content": "Hi"}]).warnings == ()


def test_an_audio_model_gets_no_stop_id_of_a_text_model(tmp_path):
    path = chat_folder(tmp_path / "a", generation_config={"pad_token_id": 2048})
    (path / "config.json").write_text(json.dumps({"model_type": "musicgen"}))
    assert not mergescope.fix(path, like=chat_folder(tmp_path / "b")).changes


def test_an_embedder_keeps_its_eos_beside_its_base_model(tmp_path):
    base = write(tmp_path / "base.gguf", bpe())
    embedder = write(tmp_path / "a.gguf", bpe() | {"add_eos_token": True}, architecture="llama-embed")
    assert not mergescope.fix(embedder, like=base).changes

    content = tokenizers.Tokenizer.from_str(json.dumps(document()))
    content.post_processor = tokenizers.processors.TemplateProcessing("$A <|im_end|>", None, [("<|im_end|>", END)])
    path = chat_folder(tmp_path / "b", json.loads(content.to_str()), modules=[{"type": "Pooling"}])
    assert mergescope.fix(path, like=base).tokenizer.encode("so").tolist()[-1] == END


def test_berts_list_becomes_the_tokenizer_json_that_transformers_writes(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##a\n")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    mergescope.load(tmp_path).save(tmp_path / "copy.json")
    text = "Áa \u07fd"
    right = tokenizers.BertWordPieceTokenizer(str(tmp_path / "vocab.txt")).encode(text).ids
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "copy.json")).encode(text).ids == right

    mergescope.load(tmp_path).save(tmp_path / "copy.gguf", lossy=True)
    assert "lacks the token" not in " ".join(mergescope.diff(tmp_path / "copy.json", tmp_path / "copy.gguf").unproven)


def test_a_dummy_space_that_the_config_turns_off_for_both_files(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(
        train_sentencepiece(model_type="bpe", normalization_rule_name="identity", remove_extra_whitespaces=False)
    )
    config = {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    mergescope.load(tmp_path, runtime="transformers-4").save(tmp_path / "tokenizer.json", lossy=True)
    assert "file-conflict" not in loud(tmp_path)


@pytest.mark.parametrize(("model_type", "is_warned_of"), [("xglm", False), ("llama", True)])
def test_xglm_numbers_its_pieces_as_fairseq_does(tmp_path, model_type, is_warned_of):
    shutil.copyfile(folders.HERE / "unigram.model", tmp_path / "sentencepiece.bpe.model")
    shutil.copyfile(folders.HERE / "xlm-roberta.tokenizer.json", tmp_path / "tokenizer.json")
    config = {"model_type": model_type, "architectures": [f"{model_type}ForCausalLM"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    assert ("file-conflict" in loud(tmp_path)) == is_warned_of


def test_marian_is_not_sent_to_write_a_file_that_cannot_hold_it(tmp_path):
    folders.write(tmp_path, "MarianTokenizer", 0)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "marian", "architectures": ["MarianMTModel"]}))
    assert "There is no tokenizer.json" not in titles(tmp_path)
    assert "file-conflict" not in loud(tmp_path)
