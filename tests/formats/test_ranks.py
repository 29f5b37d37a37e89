"""Rank files, tekken.json and the layouts of tokenizer.bin that merge by rank, held against tiktoken."""

import json
from functools import cache

import pytest
from hypothesis import given
from tiktoken_ext import openai_public

import mergescope
from mergescope import MergescopeError
from mergescope.formats import families
from mergescope.formats.files import MemoryFile
from mergescope.strings import Strings
from tests.formats import building
from tests.formats.building import TEXTS, encoding, ids, opened, rank_file, ranks, tekken_file

OPENAI = {"GPT-2": "r50k_base", "p50k": "p50k_base", "cl100k": "cl100k_base", "o200k": "o200k_base"}
FAMILY = {family.name: family for family in families.FAMILIES}


def published(name):
    """tiktoken's own definition of an encoding, without its download."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
        return getattr(openai_public, OPENAI[name])()


@cache
def pair(name):
    return opened(rank_file(), pattern=FAMILY[name].pattern), encoding(published(name)["pat_str"])


@pytest.mark.parametrize("name", OPENAI)
@given(TEXTS)
def test_patterns_agree_with_tiktoken(name, text):
    tokenizer, oracle = pair(name)
    assert ids(tokenizer, text) == oracle.encode_ordinary(text)


@pytest.mark.parametrize("name", OPENAI)
def test_special_tokens_agree_with_tiktoken(name):
    assert {text: token for token, text in FAMILY[name].special_tokens().items()} == published(name)["special_tokens"]


def test_a_known_family_brings_its_pattern_and_special_tokens(monkeypatch):
    known = FAMILY["cl100k"]._replace(ranks=len(ranks()), fingerprint=families.fingerprint(Strings.of(ranks())))
    monkeypatch.setattr(families, "FAMILIES", (known,))
    tokenizer = opened(rank_file(), "tokenizer.model")
    assert ids(tokenizer, "the<|endoftext|>") == [ranks().index(b"the"), 100257]
    assert 100257 not in ids(tokenizer, "<|endoftext|>", True, False)
    assert "not a SentencePiece model" in tokenizer.spec.about.notes[0]
    assert families.family_of(opened(building.gguf_file(building.bpe_keys([("x", 3)]))).spec.vocabulary) == known


def test_unknown_ranks_ask_for_a_pattern():
    with pytest.raises(MergescopeError, match="pattern"):
        opened(rank_file()).encode("a")
    assert ids(opened(rank_file(), pattern="[a-z]+"), "the, cat") == encoding("[a-z]+").encode_ordinary("the, cat")


def test_a_config_adds_special_tokens():
    config = json.dumps({"added_tokens_decoder": {"500": {"content": "[EOS]", "special": True}}, "eos_token": "[EOS]"})
    files = [MemoryFile("tiktoken.model", rank_file()), MemoryFile("tokenizer_config.json", config.encode())]
    tokenizer = mergescope.load(files, pre="qwen2")
    assert (ids(tokenizer, "[EOS]"), tokenizer.spec.roles["eos"]) == ([500], 500)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n").encode("utf-16"),
        lambda text: "\n".join(reversed(text.splitlines())).encode(),
    ],
)
def test_a_rank_file_as_people_save_it(change):
    assert list(opened(change(rank_file().decode())).spec.vocabulary.contents) == ranks()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (rank_file()[:-2], "truncated"),
        (rank_file()[:-6], "truncated"),
        (b"My ranks\n" + rank_file(), "line 1 "),
        (rank_file() + b"!!!! 900\n", f"line {len(ranks()) + 1} "),
        (rank_file() + b"YQ== 7\n", "two tokens have the rank 7"),
        (rank_file() + b"YQ== 99999999999\n", "limit"),
    ],
    ids=range(6),
)
def test_a_damaged_rank_file(data, cause):
    with pytest.raises(MergescopeError, match=cause):
        opened(data)


@given(TEXTS)
def test_tekken_shifts_ranks_past_its_special_ids(text):
    tokenizer = opened(tekken_file(families.O200K_PATTERN, len(ranks()) + 30))
    assert ids(tokenizer, text + "[INST]") == [30 + rank for rank in pair("o200k")[1].encode_ordinary(text + "[INST]")]


def test_tekken_is_cut_to_its_declared_size():
    listed = [{"rank": 0, "token_str": "<unk>"}, {"rank": 1, "token_str": "<s>"}, {"rank": 2, "token_str": "[NEW]"}]
    tokenizer = opened(tekken_file(r"\S+", 286, special_tokens=listed), bos=True)
    assert (tokenizer.vocab_size, len(ids(tokenizer, "the"))) == (286, 4)
    assert tokenizer.decode([1, 2, 3]) == "<s>[NEW]<SPECIAL_3>"


LAYOUTS = {
    "Llama 3": (building.llama3_file(), families.LLAMA3_PATTERN, "<|begin_of_text|>"),
    "llm.c": (building.llm_c_file(), families.GPT2_PATTERN, "<|endoftext|>"),
    **{name: (data, families.QWEN_PATTERN, "<|endoftext|>") for name, data in building.qwen_files().items()},
}


@cache
def layout(name):
    data, pattern, special = LAYOUTS[name]
    return opened(data), encoding(pattern, {special: len(ranks())}), special


@pytest.mark.parametrize("name", LAYOUTS)
@given(TEXTS)
def test_tokenizer_bin_agrees_with_tiktoken(name, text):
    tokenizer, oracle, special = layout(name)
    bos = [len(ranks())] if name == "Llama 3" else []
    assert ids(tokenizer, text + special) == bos + oracle.encode(text + special, allowed_special="all")


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_truncated_tokenizer_bin(name):
    with pytest.raises(MergescopeError, match="truncated"):
        opened(LAYOUTS[name][0][:-3])


def test_tekken_cannot_declare_millions_of_special_tokens():
    config = {"pattern": ".", "default_vocab_size": 2_000_000, "default_num_special_tokens": 1_999_999}
    with pytest.raises(MergescopeError, match="special tokens, and the limit"):
        opened(tekken_file(".", 0, config=config))
