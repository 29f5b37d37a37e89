import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError
from tests.formats.building import ids, llama2_file, opened, spm_keys

TOKENS = [token.replace("▁", " ").encode() for token in spm_keys()["tokens"]]
SCORES = spm_keys()["scores"]


def reference(text):
    """llama2.c's way: characters, then bytes for those with no token, then the best pair again and again."""
    text, found = text.partition(b"\0")[0], []
    for unit in [b" ", *re.findall(rb"(?s).[\x80-\xbf]{0,3}", text)] if text else []:
        found += [TOKENS.index(unit)] if unit in TOKENS else [byte + 3 for byte in unit]
    while True:
        joined = [TOKENS[left] + TOKENS[right] for left, right in pairwise(found)]
        pairs = [
            (SCORES[TOKENS.index(both)], -at, TOKENS.index(both)) for at, both in enumerate(joined) if both in TOKENS
        ]
        if not pairs:
            return [1, *found]
        _, at, token = max(pairs)
        found[-at : 2 - at] = [token]


@pytest.fixture(scope="module")
def tokenizer():
    return opened(llama2_file())


@given(st.lists(st.sampled_from([b"a", b"b", b"c", b" ", b"\n", b"\0", b"<s>", "▁".encode(), b"\x80", b"\xe2"])))
def test_agrees_with_the_reference(tokenizer, parts):
    text = b"".join(parts)
    assert ids(tokenizer, text) == reference(text)


def test_a_text_that_starts_inside_a_character(tokenizer):
    assert ids(tokenizer, b"\x80") == reference(b"\x80")


def test_decodes_with_plain_names(tokenizer):
    assert tokenizer.decode([*ids(tokenizer, "ab é"), 2]) == "<s>ab é</s>"


def test_truncated():
    with pytest.raises(MergescopeError, match="truncated"):
        opened(llama2_file()[:1000])
