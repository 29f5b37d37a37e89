import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError, limits
from mergescope.analysis import vocabulary
from mergescope.analysis.explore.facts import facts
from mergescope.analysis.explore.token_search import ids_outside, search
from mergescope.analysis.explore.token_table import sorted_ids, token_columns, trace_columns
from mergescope.spec import Kind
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
    exact = [token for token in expected if query.encode() in pairs[token]]
    exact.sort(key=lambda token: words.kinds[token] == Kind.BYTE)
    assert search(words, query).tolist() == exact + [token for token in expected if token not in exact]


def test_a_token_is_found_first_as_the_table_spells_it():
    for tokenizer in models.every_scheme():
        words = tokenizer.spec.vocabulary
        ids = np.arange(min(len(words), 400))
        for token, label in zip(ids, token_columns(tokenizer, ids)["token"], strict=True):
            assert token in search(words, label)[:3], label


def test_ids_and_ranges_mix_and_those_beyond_the_end_are_named():
    words = models.loaded(models.unigram()).spec.vocabulary
    assert search(words, "7, 1-3 2 5..4", "id").tolist() == [7, 1, 2, 3, 4, 5]
    assert search(words, "tensor([[3, 1]])", "id").tolist() == [3, 1]
    assert ids_outside(len(words), "3, 6-12, 40") == ["8-12", "40"]


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_orders_all_ids_by_any_column(descending):
    tokenizer = models.every_scheme()[0]
    ids = np.arange(tokenizer.vocab_size)
    for name in ("id", "bytes", "type", "script", "rank"):
        cells = token_columns(tokenizer, sorted_ids(tokenizer, ids, name, descending))[name].tolist()
        filled = sorted((cell for cell in cells if cell is not None), reverse=descending)
        assert cells == filled + [None] * (len(ids) - len(filled))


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
