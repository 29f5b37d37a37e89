"""`check` and `diff` on the formats that hold a vocabulary and little else."""

import codecs
import json
import struct

import pytest

import mergescope
from mergescope.formats.sentencepiece.proto import message_class
from tests.analysis.diagnose.planted import (
    SAMPLES,
    assert_named,
    chat_folder,
    edited,
    id_of,
    loud,
    sample_family,
    titles,
    with_tokens,
    write,
)
from tests.oracles.common import load, train_sentencepiece

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "##a"]


def test_a_header_that_makes_llama2_c_overrun_its_buffer(tmp_path):
    data = (SAMPLES / "tokenizer.bin").read_bytes()
    (tmp_path / "tokenizer.bin").write_bytes(struct.pack("<I", 2) + data[4:])
    assert not loud(SAMPLES / "tokenizer.bin")
    assert "longest token has 2 bytes" in loud(tmp_path / "tokenizer.bin")["invalid-setting"].message
    assert "would misread B" in mergescope.diff(SAMPLES / "tokenizer.bin", tmp_path / "tokenizer.bin").summary


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (codecs.BOM_UTF8 + "\n".join(WORDS).encode(), "invalid-setting"),
        ("\n".join(word for word in WORDS if word != "[UNK]").encode(), "unknown-token"),
    ],
)
def test_a_damaged_vocab_txt(tmp_path, data, code):
    (tmp_path / "vocab.txt").write_bytes(data)
    assert code in loud(tmp_path / "vocab.txt")


def test_user_defined_symbols_of_sentencepiece_have_no_flags_to_lack():
    model = train_sentencepiece(model_type="bpe", user_defined_symbols=["foo", "<mask>"])
    assert {"lossy-decode", "mask-space"}.isdisjoint(loud(load("a.model", model)))


def test_two_sentencepiece_models_that_decode_by_other_rules():
    data = train_sentencepiece(model_type="bpe")
    surfaced = message_class().FromString(data)
    surfaced.trainer_spec.unk_surface = b"?"
    rewriting = message_class().FromString(data)
    rewriting.denormalizer_spec.precompiled_charsmap = rewriting.normalizer_spec.precompiled_charsmap
    others = [load("b.model", each.SerializeToString()) for each in (surfaced, rewriting)]
    assert [mergescope.diff(load("a.model", data), other).decode for other in others] == ["differs", "unknown"]


def test_a_byte_that_an_rwkv_vocabulary_lacks(tmp_path):
    def written(name, pieces):
        lines = [f"{number} {piece!r} {len(piece)}\n" for number, piece in enumerate(pieces, 1)]
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    pieces = [bytes([byte]) for byte in range(256)] + [b"ab"]
    assert not loud(written("whole.txt", pieces))
    pieces.remove(b"\n")
    assert loud(written("damaged.txt", pieces))["byte-coverage"].evidence["bytes"] == [10]


def test_wav2vec2_turns_text_into_capitals(tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    (model / "vocab.json").write_text(json.dumps({"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "a": 5}))
    config = {"tokenizer_class": "Wav2Vec2CTCTokenizer", "do_lower_case": True}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    assert_named(model, "letter-case", "warning", "turned into capitals", tmp_path / "copy")
    assert mergescope.load(tmp_path / "copy").encode("a").tolist() == [5]


def test_a_family_is_known_in_spite_of_a_wrong_decoder(tmp_path, monkeypatch):
    sample_family(monkeypatch, bos="<|endoftext|>")
    assert "bos-missing" in loud(chat_folder(tmp_path / "a", {"decoder": {"type": "Fuse"}}))
    assert "bos-missing" not in loud(chat_folder(tmp_path / "b", config={"bos_token": None}))


def test_a_path_from_another_computer(tmp_path):
    model = chat_folder(tmp_path, config={"tokenizer_file": "/home/me/tokenizer.json"})
    assert "tokenizer_config.json holds a path on the computer that saved it" in titles(model)


def test_a_prefix_that_no_token_of_a_small_vocabulary_has():
    vocabulary = {"a": 0, "b": 1, "ab": 2}
    model = {"type": "BPE", "vocab": vocabulary, "merges": ["a b"], "continuing_subword_prefix": "##"}
    assert list(loud(load("tokenizer.json", {"model": model}))) == ["wrong-scheme"]


def test_eos_that_only_the_config_of_a_chat_model_asks_for(tmp_path):
    model = chat_folder(tmp_path, config={"add_eos_token": True})
    assert "To generate, set it to false" in loud(model)["loader-class"].repair


def test_gemmas_html_tags_need_their_type(tmp_path):
    keys = with_tokens(["<start_of_turn>", "<table>"], 4)
    assert not loud(write(tmp_path / "a.gguf", keys))
    mistyped = write(tmp_path / "b.gguf", edited(keys, "token_type", {id_of("<table>", keys): 1}))
    assert_named(mistyped, "marker-split", "warning", "HTML tags", None)


def test_a_token_that_special_tokens_map_replaces_may_be_any_object(tmp_path):
    config = {"pad_token": {"content": "<|endoftext|>"}}
    assert "invalid-setting" in loud(chat_folder(tmp_path / "a", config=config))
    replaced = chat_folder(tmp_path / "b", config=config, special_tokens_map={"pad_token": "<|endoftext|>"})
    assert "invalid-setting" not in loud(replaced)
