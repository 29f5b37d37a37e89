"""The layouts of tokenizer.bin other than today's llama2.c."""

import struct

import pytest

from mergescope import MergescopeError
from mergescope.formats.families import GPT2_PATTERN
from tests.formats import building
from tests.formats.building import bare_records, ids, opened, records

KEYS = building.spm_keys()
PIECES = [token.encode() for token in KEYS["tokens"]]


def word(number):
    return struct.pack("<I", number)


def test_28_july_2023_adds_no_space_and_takes_the_first_of_two_equal_tokens():
    tokenizer = opened(building.july_2023_file())
    assert ids(tokenizer, "a ab,b") == [1, 3 + ord("a"), 260, 3 + ord(","), 3 + ord("b")]
    with pytest.raises(MergescopeError, match="its runtime fails"):
        tokenizer.encode("é")


def test_24_july_2023_can_only_be_browsed():
    tokenizer = opened(bare_records(building.july_2023_tokens()))
    assert tokenizer.decode([1, 259, 260]) == "<s>ab ab"
    assert "no scores" in tokenizer.refusal


@pytest.mark.parametrize("header", [word(len(PIECES)), word(len(PIECES)) + word(6), word(6) + word(len(PIECES)), b""])
def test_llama_2_pieces_under_any_header_give_llama_2s_ids(header):
    tokenizer = opened(header + records(PIECES, KEYS["scores"]))
    assert ids(tokenizer, "ab c é") == ids(opened(building.llama2_file()), "ab c é")


def test_a_score_may_follow_its_token():
    body = b"".join(bare_records([p]) + struct.pack("<f", s) for p, s in zip(PIECES, KEYS["scores"], strict=True))
    assert ids(opened(word(len(PIECES)) + body), "ab c") == ids(opened(building.llama2_file()), "ab c")


def test_a_count_shows_that_a_file_was_cut_between_records():
    with pytest.raises(MergescopeError, match="truncated"):
        opened(word(len(PIECES)) + records(PIECES[:-2], KEYS["scores"][:-2]))


@pytest.mark.parametrize("length", ["<I", "<H"])
@pytest.mark.parametrize("counted", [False, True])
def test_bare_ranks_run_once_a_pattern_is_given(length, counted):
    ranks = building.ranks()
    data = (word(len(ranks)) if counted else b"") + bare_records(ranks, length)
    assert opened(data).spec.refusal.code == "needs-split"
    text = building.CORPUS[0]
    assert ids(opened(data, pattern=GPT2_PATTERN), text) == building.encoding(GPT2_PATTERN).encode(text)


def test_tokens_that_were_decoded_as_text_are_said_to_be():
    tokenizer = opened(bare_records(token.decode(errors="replace").encode() for token in building.ranks()))
    assert tokenizer.vocab_size == len(building.ranks())
    assert "U+FFFD" in tokenizer.refusal


def test_an_unknown_layout_is_not_called_something_else():
    with pytest.raises(MergescopeError, match="not in a layout that mergescope reads"):
        opened(b"\0\2" + bytes(40) + bytes(range(200)), "tokenizer.bin")
