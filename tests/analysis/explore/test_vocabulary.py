import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError, limits
from mergescope.analysis import vocabulary
from mergescope.analysis.explore.facts import facts
from mergescope.analysis.explore.token_search import search
from mergescope.analysis.explore.token_table import trace_columns
from tests.analysis.explore import models


def test_a_token_takes_the_script_of_its_letters():
    expected = {
        "(été": "Latin",
        "мир": "Cyrillic",
        "寿": "Han",
        "食べる": "Kana",
        "٣٤x": "Arabic",
        "12": "Digits",
        "ᚠ": "Other scripts",
        "🦙": "Emoji",
        " {": "Punctuation",
        "\n": "Whitespace",
        "\x01": "Control",
    }
    found = vocabulary.scripts(models.characters(*expected).spec.vocabulary)
    assert dict(zip(expected, (vocabulary.SCRIPTS[index] for index in found), strict=True)) == expected
    assert vocabulary.script_counts(models.loaded(models.byte_bpe()).spec.vocabulary)["Partial character"] == 128


def test_what_builds_a_token_and_what_it_builds():
    made = models.byte_bpe()
    tokenizer, (b, c, bc, aa, aabc) = models.loaded(made), map(made.token_to_id, ["b", "c", "bc", "aa", "aabc"])
    family = vocabulary.family(tokenizer, bc)
    assert (family.built_by.tolist(), family.builds.tolist()) == ([[1, b, c, bc]], [[3, aa, bc, aabc]])
    assert vocabulary.ranks(tokenizer)[[b, bc, aabc]].tolist() == [-1, 1, 3]
    assert len(vocabulary.on_its_own(tokenizer, aabc).merges) == 3
    assert facts(tokenizer.spec)["Merges"] == "4"


@given(st.text("the ĠĊ▁<0", min_size=1, max_size=3), st.data())
def test_text_search_equals_a_plain_scan(query, data):
    words = data.draw(st.sampled_from(models.every_scheme())).spec.vocabulary
    pairs = list(zip(words.contents, words.spellings, strict=True))
    expected = [token for token, pair in enumerate(pairs) if any(query.encode() in text for text in pair)]
    assert search(words, query).tolist() == sorted(expected, key=lambda token: query.encode() not in pairs[token])


def test_search_by_regex_id_type_and_script():
    words = models.loaded(models.unigram()).spec.vocabulary
    assert search(words, r"^\w{2}$", "regex").tolist() == [6, 7]
    assert search(words, "[7, 2, 99, -1]", "id").tolist() == [7, 2]
    assert search(words, "6-900", "id").tolist() == [6, 7]
    assert search(words, kinds=["unknown"]).tolist() == [0]
    assert search(words, script="Whitespace").tolist() == [1]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a|aa)+$", "backtracks"),
        ("((a{999}){999}){999}", "too large"),
        ("(", "not a valid"),
        (r"\p{Nope}", "not a valid"),
    ],
)
def test_a_bad_pattern_is_stopped_with_a_message(pattern, message, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    with pytest.raises(MergescopeError, match=message):
        search(models.characters("a" * 80 + "b", "c").spec.vocabulary, pattern, "regex")


def test_the_table_has_a_row_for_each_token():
    made = models.byte_bpe()
    tokenizer = models.loaded(made)
    columns = trace_columns(tokenizer, tokenizer.trace("aa b"))
    assert list(columns["id"]) == made.encode("aa b").ids
    assert list(columns["stored as"]) == made.encode("aa b").tokens
    assert (list(columns["token"]), list(columns["rank"])) == (["aa", "␣", "b"], [0, None, None])
