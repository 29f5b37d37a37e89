"""A reference that is a base model, or only a vocabulary, repairs what it states and leaves the rest alone."""

import json

import pytest
import sentencepiece
import tokenizers
from tokenizers import processors

import mergescope
from tests.analysis.diagnose.planted import (
    CHATML,
    END,
    END_OF_TEXT,
    START,
    added,
    bpe,
    chat_folder,
    document,
    folder,
    model_with,
    read,
    with_tokens,
    write,
)
from tests.oracles.common import train_sentencepiece

WORDS = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "中", "##文", "文", "A", "a"]
WORDS += [f"w{number}" for number in range(60)]


def stored(path, name):
    return json.loads((path / f"{name}.json").read_text("utf-8"))


def oracle(path):
    return tokenizers.Tokenizer.from_file(str(path / "tokenizer.json"))


def vocab_and_merges(path):
    path.mkdir()
    tokenizers.Tokenizer.from_str(json.dumps(document())).model.save(str(path))
    return path


def bert(path, words=WORDS, **config):
    settings = {"do_lower_case": False, "tokenize_chinese_chars": True} | config
    built = tokenizers.implementations.BertWordPieceTokenizer(
        {word: token_id for token_id, word in enumerate(words)},
        lowercase=settings["do_lower_case"],
        handle_chinese_chars=settings["tokenize_chinese_chars"],
    )
    return folder(path, json.loads(built.to_str()), tokenizer_config={"tokenizer_class": "BertTokenizer", **settings})


def test_vocab_and_merges_repair_the_merges_and_keep_the_added_tokens(tmp_path):
    right = chat_folder(tmp_path / "right")
    damaged = chat_folder(tmp_path / "damaged", model_with(merges=document()["model"]["merges"][5:]))
    repair = mergescope.fix(damaged, tmp_path / "copy", like=vocab_and_merges(tmp_path / "bare"))
    text = "<|im_start|>so the other one<|im_end|>"
    assert oracle(damaged).encode(text).ids != oracle(right).encode(text).ids
    assert oracle(tmp_path / "copy").encode(text).ids == oracle(right).encode(text).ids
    assert repair.passes


@pytest.mark.parametrize("kind", ["folder", "gguf"])
def test_a_sound_model_agrees_with_its_bare_vocabulary(tmp_path, kind):
    model = chat_folder(tmp_path / "model") if kind == "folder" else write(tmp_path / "model.gguf", bpe())
    repair = mergescope.fix(model, like=vocab_and_merges(tmp_path / "bare"))
    assert (repair.changes, repair.passes) == ((), True)
    assert "differs only in what the reference (A) does not state" in repair.markdown()


def test_a_vocab_txt_says_nothing_of_letter_case(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS), "utf-8")
    for name, lowercases in {"cased": False, "uncased": True}.items():
        model = bert(tmp_path / name, do_lower_case=lowercases)
        assert not mergescope.fix(model, like=tmp_path / "vocab.txt").changes


def test_a_setting_that_transformers_puts_over_tokenizer_json_is_copied_too(tmp_path):
    wrong = bert(tmp_path / "wrong", tokenize_chinese_chars=False)
    assert mergescope.fix(wrong, tmp_path / "copy", like=bert(tmp_path / "right")).passes
    assert stored(tmp_path / "copy", "tokenizer_config")["tokenize_chinese_chars"] is True
    assert oracle(tmp_path / "copy").encode("中文").tokens == ["[CLS]", "中", "文", "[SEP]"]


def test_a_word_in_a_reserved_slot_is_kept_and_a_damaged_word_is_not(tmp_path):
    renamed = {"[unused1]": "covid", "w7": "vv7"}
    tuned = bert(tmp_path / "tuned", [renamed.get(word, word) for word in WORDS])
    repair = mergescope.fix(tuned, tmp_path / "copy", like=bert(tmp_path / "base"))
    assert oracle(tmp_path / "copy").encode("covid w7", add_special_tokens=False).ids == [1, WORDS.index("w7")]
    assert [change.change for change in repair.changes] == [f"`vv7` → `w7` at {WORDS.index('w7')}"]


def test_a_base_model_leaves_a_chat_model_its_stop_token(tmp_path):
    config = {"eos_token": "<|endoftext|>", "chat_template": None}
    base = chat_folder(tmp_path / "base", config=config, generation_config={"eos_token_id": END_OF_TEXT})
    assert not mergescope.fix(chat_folder(tmp_path / "tuned"), like=base).changes

    base = write(tmp_path / "base.gguf", bpe() | {"eos_token_id": END_OF_TEXT, "chat_template": None})
    assert not mergescope.fix(write(tmp_path / "tuned.gguf", bpe() | {"eos_token_id": END}), like=base).changes


def test_a_template_that_writes_the_fine_tunes_own_markers_is_kept(tmp_path):
    template = CHATML.replace("<|im_end|>", "<|over|>")
    base = chat_folder(tmp_path / "base")
    tokens = {"added_tokens": [*document()["added_tokens"], added(END + 1, "<|over|>", special=True)]}
    config = {"eos_token": "<|over|>", "chat_template": template}
    tuned = chat_folder(tmp_path / "tuned", tokens, config, generation_config={"eos_token_id": END + 1})
    assert not mergescope.fix(tuned, like=base).changes

    keys = with_tokens(["<|over|>"], 3, eos_token_id=END + 1, chat_template=template, pre="qwen2")
    mergescope.fix(write(tmp_path / "tuned.gguf", keys), tmp_path / "copy.gguf", like=base)
    copy = read(tmp_path / "copy.gguf")
    assert (copy["chat_template"], copy["eos_token_id"]) == (template, END + 1)
    assert copy["pre"] != "qwen2"


def test_a_stale_eos_in_config_json_is_taken_from_the_reference(tmp_path):
    """Converters read it there, though transformers goes by generation_config.json."""
    for name, eos in {"right": END, "wrong": START}.items():
        (chat_folder(tmp_path / name) / "config.json").write_text(json.dumps({"eos_token_id": eos}))
    mergescope.fix(tmp_path / "wrong", tmp_path / "copy", like=tmp_path / "right")
    assert stored(tmp_path / "copy", "config") == {"eos_token_id": END}


def test_a_null_add_prefix_space_does_not_remove_the_dummy_space(tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    pieces = train_sentencepiece(model_type="bpe", byte_fallback=True)
    (original / "tokenizer.model").write_bytes(pieces)
    mergescope.load(original / "tokenizer.model", bos=True).save(tmp_path / "a.gguf", lossy=True)
    (original / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer", "add_prefix_space": null}')
    copy = mergescope.fix(tmp_path / "a.gguf", like=original).tokenizer
    assert copy.encode("so it").tolist()[1:] == sentencepiece.SentencePieceProcessor(model_proto=pieces).encode("so it")


@pytest.mark.parametrize("name", ["T5Tokenizer", "XLMRobertaTokenizer"])
def test_a_class_that_adds_to_a_sentencepiece_model_keeps_its_numbering(tmp_path, name):
    slow = tmp_path / "slow"
    slow.mkdir()
    roles = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1} if name == "T5Tokenizer" else {}
    (slow / "tokenizer.model").write_bytes(train_sentencepiece(model_type="unigram", **roles))
    config = {"tokenizer_class": name}
    (slow / "tokenizer_config.json").write_text(json.dumps(config))
    mergescope.load(slow, runtime="transformers-4").save(tmp_path / "right.json", lossy=True)
    (slow / "tokenizer_config.json").unlink()
    content = stored(tmp_path, "right")
    right = folder(tmp_path / "right", content, tokenizer_config=config)
    assert not mergescope.fix(right, like=slow / "tokenizer.model").changes

    content["model"]["vocab"][20][1] = -99.0
    wrong = folder(tmp_path / "wrong", content, tokenizer_config=config)
    mergescope.fix(wrong, tmp_path / "copy", like=slow / "tokenizer.model")
    assert oracle(tmp_path / "copy").to_str() == oracle(right).to_str()


@pytest.mark.parametrize(
    ("ends", "right"),
    [
        (["<s>", "<pad>", "</s>"], processors.RobertaProcessing(("</s>", 2), ("<s>", 0))),
        (["[CLS]", "[PAD]", "[SEP]"], processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))),
    ],
)
def test_a_post_processor_from_a_gguf_joins_a_pair_as_the_family_does(tmp_path, ends, right):
    letters = [*ends, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab"]
    model = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(letters)}, [("a", "b")]))
    model.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    model.decoder = tokenizers.decoders.ByteLevel()
    model.add_special_tokens(ends)
    lost = folder(tmp_path / "lost", json.loads(model.to_str()))
    model.post_processor = right
    mergescope.load(folder(tmp_path / "right", json.loads(model.to_str()))).save(tmp_path / "a.gguf")
    mergescope.fix(lost, tmp_path / "fixed", like=tmp_path / "a.gguf")
    mergescope.load(tmp_path / "a.gguf").save(tmp_path / "tokenizer.json")
    wanted = model.encode("a", "b")
    for copy in tmp_path / "fixed", tmp_path:
        pair = oracle(copy).encode("a", "b")
        assert (pair.ids, pair.type_ids) == (wanted.ids, wanted.type_ids)
