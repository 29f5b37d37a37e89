import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError
from mergescope.spec import (
    AddedToken,
    Lowercase,
    Pad,
    Pattern,
    Prepend,
    RepairUtf8,
    Replace,
    Special,
    Split,
    UnicodeForm,
)
from tests.pipeline.reference import BYTES, claimed_longest_first, tokenizer

# Marks of several classes, singletons, exclusions, Hangul, and vowel signs that compose.
TRICKY = "ae <\u0301\u0323\u0327\u0338\u0344\u05b0éệÅ\u212b\u0958\u093c\u0b47\u0b3e\u0f73"
TRICKY += "\u1100\u1161\u11a8가각ﬁ²\uff76\uff9e㈱"


def normalized(text, *steps):
    return bytes(tokenizer(normalize=steps).encode(text).tolist()).decode()


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
@given(text=st.text(TRICKY, max_size=40))
def test_forms_agree_with_python(form, text):
    assert normalized(text, UnicodeForm(form, "16.0")) == unicodedata.normalize(form, text)


@given(st.text("aZ\x01\n İÉ語\u0301", max_size=150))
def test_character_steps_in_a_row_act_one_after_another(text):
    steps = Lowercase("16.0"), Replace(Pattern(r"[\p{M}\x01]"), ""), Replace(Pattern("z"), "語"), Pad(Pattern("語"))
    expected = text.lower().translate(dict.fromkeys([0x301, 0x307, 1])).replace("z", "語").replace("語", " 語 ")
    assert normalized(text, *steps) == expected


def test_each_stray_byte_is_replaced():
    assert normalized(b"a\xe2\x82b\xc0\x80\xe2\x82\xac", RepairUtf8()) == "a\ufffd\ufffdb\ufffd\ufffd€"


def test_offsets_lead_back_through_the_normalizer():
    steps = UnicodeForm("NFKC", "16.0"), Replace(Pattern(" +"), "_"), Lowercase("16.0")
    assert tokenizer(normalize=steps).trace("ﬁ  A").offsets.tolist() == [[0, 1], [0, 1], [1, 3], [3, 4]]


def test_a_normalizer_cannot_blow_a_text_up():
    with pytest.raises(MergescopeError, match="times longer"):
        normalized("a", *[Replace(Pattern("a"), "a" * 30)] * 9)


added_tokens = st.dictionaries(st.text("ab ", min_size=1, max_size=4), st.tuples(st.booleans(), st.booleans()))


@given(added_tokens, st.text("ab ", max_size=120))
def test_the_longest_added_token_claims_first(strips, text):
    tokens = [AddedToken(256 + n, key.encode(), True, *flags) for n, (key, flags) in enumerate(strips.items())]
    model = tokenizer(BYTES + [b""] * len(tokens), special=Special(tuple(tokens), "longest"))
    parts = claimed_longest_first(text.encode(), tokens)
    assert model.encode(text).tolist() == [id for part in parts for id in (part if isinstance(part, bytes) else [part])]


@pytest.mark.parametrize(("text", "expected"), [("ｶﾞ", "_カ\u3099"), ("é", "_e_\u0301")])
def test_only_what_came_from_the_first_character_is_first(text, expected):
    split = Split(Pattern(".")), Prepend("_", first_only=True)
    ids = tokenizer(normalize=(UnicodeForm("NFKD", "16.0"),), split=split).encode(text)
    assert bytes(ids.tolist()).decode() == expected


@pytest.mark.parametrize("source", ["\ufffd+", "(?<!x)\ufffd+"])
def test_a_stray_byte_is_not_the_replacement_character(source):
    assert tokenizer(normalize=(Replace(Pattern(source), "?"),)).encode(b"\xff\xef\xbf\xbd").tolist() == [0xFF, 63]
