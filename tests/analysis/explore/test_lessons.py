"""Each answer on the Learn page is true of the tokenizer that it is given for."""

import pytest
from tokenizers import Regex, pre_tokenizers

import mergescope
from mergescope.analysis.explore.lessons import basics, losses, puzzles
from tests.analysis.explore.models import SAMPLES, byte_bpe, every_scheme, loaded, unigram, word_piece
from tests.analysis.untrained.models import tied_rows, write_gguf

BERT = loaded(word_piece(["naive", "cafe", "नमसत", "1"]))


def trace(tokenizer, text):
    return tokenizer.trace(text, add_special=False)


def sample(name):
    return mergescope.load(SAMPLES / name)


def test_longest_match_differs_where_an_early_merge_takes_a_letter():
    tokenizer = mergescope.train(["bc", "bc", "ab"], 258)
    greedy = basics.by_longest_match(tokenizer)
    assert [tokenizer.token_bytes(token) for token in tokenizer.encode("abc")] == [b"a", b"bc"]
    assert [greedy.token_bytes(token) for token in greedy.encode("abc")] == [b"ab", b"c"]
    assert basics.order_verdict(tokenizer.trace("abc"), greedy.trace("abc")).startswith("They differ")


@pytest.mark.parametrize(
    ("name", "space", "fallback", "twins"),
    [
        ("byte-level.json", "as Ġ", "the byte 0x31", []),
        ("score-based.gguf", "as ▁", "byte fallback gave 4 tokens", ["1", "1"]),
        ("id-pair.gguf", "no mark", "the byte 0x31", []),
        ("characters", "a space", "cannot spell the text in 1 place, such as “🦙”", []),
    ],
)
def test_spaces_and_bytes(name, space, fallback, twins):
    tokenizer = sample(name)
    assert space in basics.space_spelling(tokenizer)
    assert not losses.drops_spaces(tokenizer)
    assert fallback in basics.fallback_verdict(trace(tokenizer, "1 🦙"))
    assert [tokenizer.decode([token]) for token in basics.byte_twins(tokenizer)] == twins
    if greedy := basics.by_longest_match(tokenizer):
        assert greedy.decode(greedy.encode("a <0x41> 🦙", add_special=False)) == "a <0x41> 🦙"


def test_what_bert_loses_is_said():
    assert "removes accents" in basics.fallback_verdict(trace(BERT, "naïve café"))
    assert "drops the capitals" in basics.size_verdict(trace(BERT, "Cafe"))
    assert losses.changes(trace(BERT, "naive  cafe")) == ""
    verdict = basics.language_verdict(trace(BERT, "cafe"), trace(BERT, "नमस्त"))
    assert "In the second, this tokenizer removes accents or vowel signs" in verdict
    assert "drops spaces, and puts ##" in basics.space_spelling(BERT)


def test_longest_match_is_a_bug_only_for_bpe():
    assert "a bug" in basics.how_words_are_cut(sample("byte-level.json")).answer
    for tokenizer, scheme in ((BERT, "longest match"), (loaded(unigram()), "Unigram"), (sample("characters"), "looks")):
        answer = basics.how_words_are_cut(tokenizer).answer
        assert scheme in answer
        assert "bug" not in answer


def test_counting_letters():
    merged = trace(loaded(byte_bpe()), "abé b")
    assert puzzles.letter_positions(merged, "B") == [0, 4]
    assert "comes 2 times, 1 of them inside a longer token" in puzzles.letters_verdict(merged, "b")
    assert "no obstacle" in puzzles.letters_verdict(trace(sample("characters"), "strawberry"), "r")
    assert "no “z”" in puzzles.letters_verdict(merged, "z")


@pytest.mark.parametrize(
    ("pattern", "groups", "columns", "habit"),
    [
        (r"\d", [["1", "2", "3", "4"], ["5", "6", "7"]], "line up", "one token for each digit"),
        (r"\d{1,3}", [["123", "4"], ["567"]], "do not line up", "three from the left"),
        (r"\d{1,2}", [["12", "34"], ["56", "7"]], "do not line up", "in the same places for all numbers"),
    ],
)
def test_digits(pattern, groups, columns, habit):
    merges = [(f"{number:0{size}}"[:-1], str(number)[-1]) for size in (2, 3) for number in range(10**size)]
    made = byte_bpe(merges, ignore_merges=True)
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    made.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer = loaded(made)
    assert puzzles.digit_groups(trace(tokenizer, "1234 + 567")) == groups
    assert puzzles.digits_verdict(trace(tokenizer, "1234 + 567")).endswith(f"of a sum {columns}.")
    assert habit in puzzles.digits_habit(tokenizer)


@pytest.mark.parametrize(
    ("tokenizer", "verdict"),
    [(sample("byte-level.json"), "does not have there"), (sample("characters"), "no harm"), (BERT, "drops the space")],
)
def test_a_trailing_space(tokenizer, verdict):
    traces = [trace(tokenizer, text) for text in ("upon a", "upon a ", "upon a time")]
    assert verdict in puzzles.trailing_space_verdict(*traces)


def test_no_token_is_called_untrained_without_weights():
    assert "does not record" in puzzles.rare_token_verdict(trace(sample("byte-level.json"), " Darcy"))
    assert "no token of its own" in puzzles.rare_token_verdict(trace(sample("byte-level.json"), " Magikarp"))


def test_weights_show_which_tokens_look_untrained(tmp_path):
    tokenizer = sample("byte-level.gguf")
    darcy = trace(tokenizer, " Darcy")
    weights = write_gguf(tmp_path / "model.gguf", {"token_embd.weight": tied_rows(darcy.ids.tolist())})
    ranking = mergescope.untrained(weights)
    assert f"never met id {darcy.ids[0]}" in puzzles.rare_token_verdict(darcy, ranking)
    assert "nothing in it stands out" in puzzles.rare_token_verdict(trace(tokenizer, " the"), ranking)


@pytest.mark.parametrize("text", ["", " ", "İ ß ﬁ 12٣ 🦙\u0301", b"\xff 7\x80"])
def test_every_scheme_gets_a_sentence_for_odd_text(text):
    for tokenizer in every_scheme():
        odd = trace(tokenizer, text)
        verdicts = [
            basics.fallback_verdict(odd),
            basics.language_verdict(odd, odd),
            basics.leading_space(odd, odd),
            puzzles.letters_verdict(odd, "7"),
            puzzles.digits_verdict(odd),
            puzzles.digits_habit(tokenizer),
            puzzles.rare_token_verdict(odd),
        ]
        assert all(verdict.endswith(".") for verdict in verdicts)
