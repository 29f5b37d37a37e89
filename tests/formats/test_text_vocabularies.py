"""RWKV's text, CLIP's merges, a BPE's vocab.txt, and the encodings that share a rank file."""

import gzip
from unittest.mock import patch

import pytest
from hypothesis import given
from tiktoken_ext import openai_public

import mergescope
from mergescope import MergescopeError
from mergescope.formats.families import FAMILIES
from mergescope.formats.tiktoken import variants
from tests.formats import building
from tests.formats.building import ids, opened, spelled


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_rwkv_takes_the_longest_match(ending):
    tokenizer = opened(building.rwkv_text().replace(b"\n", ending))
    assert ids(tokenizer, "abcabit's \"a' é\u2028é") == [261, 257, 258, 259, 260, 0xC3 + 1, 0xA9 + 1]
    assert tokenizer.spec.about.stop_ids == (0,)


@pytest.mark.parametrize("line", [b"300 'abc' 2", b"300 __import__('os') 2", b"300 b'\xc3\xa9' 2", b"300 '\\x' 1"])
def test_a_bad_rwkv_line_is_named_and_never_run(line):
    with pytest.raises(MergescopeError, match="line 262 is not"):
        opened(building.rwkv_text() + line + b"\n")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_clip_derives_its_vocabulary_and_cleans_the_text(pack):
    tokenizer = opened(pack(building.clip_text()))
    assert ids(tokenizer, "It  CAT’s\ne\u0301") == [517, 512, 514, 515, 516, 518]
    assert spelled(tokenizer, "ｃａ\x00ｔ ﬁ") == ["cat</w>", "f", "i</w>"]
    assert [ids(tokenizer, f"{before}<|endoftext|>", False).count(518) for before in "a!"] == [1, 0]
    assert tokenizer.decode(ids(tokenizer, "ΟΣ ΟΣΟ", False)) == "ος οσο"


def test_a_cut_clip_file_is_said_to_be():
    with pytest.raises(MergescopeError, match="truncated"):
        opened(gzip.compress(building.clip_text())[:-12])


@pytest.fixture(scope="module")
def bpe_folder(tmp_path_factory):
    _, tokens, merges = building.trained()
    folder = tmp_path_factory.mktemp("bpe")
    (folder / "vocab.txt").write_text("\n".join(tokens), "utf-8")
    (folder / "merges.txt").write_text("\n".join(merges), "utf-8")
    return [mergescope.load(folder / name) for name in ("", "vocab.txt", "merges.txt")]


@given(building.TEXTS)
def test_a_vocab_txt_beside_merges_is_bpe(bpe_folder, text):
    for tokenizer in bpe_folder:
        assert ids(tokenizer, text) == building.trained()[0].encode(text).ids


def test_a_bpe_vocab_txt_alone_is_not_run_as_word_piece():
    assert "lost its merges.txt" in opened("\n".join(building.trained()[1]).encode(), "vocab.txt").refusal


@pytest.mark.parametrize(
    ("family", "name"), [("p50k", "p50k_edit"), ("o200k", "o200k_harmony"), ("o200k", "o200k_base")]
)
def test_special_tokens_are_tiktokens(family, name):
    with patch.object(openai_public, "load_tiktoken_bpe"):
        expected = getattr(openai_public, name)()["special_tokens"]
    assert (
        variants.special_tokens(next(each for each in FAMILIES if each.name == family), f"{name}.tiktoken") == expected
    )


def test_whispers_special_tokens():
    special = variants.special_tokens(variants.WHISPER, "multilingual.tiktoken")
    names = ["endoftext", "en", "su", "transcribe", "notimestamps", "30.00"]
    assert [special[f"<|{name}|>"] for name in names] == [50257, 50259, 50357, 50359, 50363, 51864]
