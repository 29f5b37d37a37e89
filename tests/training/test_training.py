import random

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError, limits
from mergescope.training import SPLITS, merging, run_training
from tests.training.reference import naive_training
from tests.training.texts import CORPUS, NOVEL, PROBES, trained

PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
    "id-pair": r" ?[a-z'é語]+|[0-9]|(?:\n| (?![a-z'é語]))+|[.!]+",
    "none": r"(?s).+",
}
DOCUMENTS = st.lists(st.text("aaabbs  1'.\né語", min_size=1, max_size=60), min_size=1, max_size=5)


def leaders_of(training):
    return [[list(pair[:3]) for pair in step if pair[2]] for step in training.leaders.tolist()]


@pytest.mark.parametrize("split", PATTERNS)
@given(texts=DOCUMENTS, wanted=st.integers(0, 80))
def test_merges_leaders_curve_and_ids_are_the_naive_ones(split, texts, wanted):
    offset = 4 if split == "id-pair" else 0
    chunks = [[offset + byte for byte in c.encode()] for text in texts for c in regex.findall(PATTERNS[split], text)]
    steps = list(naive_training(chunks, offset + 256, wanted))
    training = run_training(texts, split, offset + 256 + wanted, shown=4)

    assert leaders_of(training) == [ranked[:4] for ranked, _ in steps]
    assert training.exhausted == (len(steps) < wanted)
    assert training.tokenizer.vocab_size == offset + 256 + len(steps)
    states = [chunks, *(state for _, state in steps)]
    assert training.token_curve(texts).tolist() == [sum(map(len, state)) for state in states]
    ids = [token for text in texts for token in training.tokenizer.encode(text).tolist()]
    assert ids == [token for chunk in states[-1] for token in chunk]


@given(texts=DOCUMENTS, wanted=st.integers(0, 60))
def test_sentencepiece_style_merges_are_the_naive_ones(texts, wanted):
    marked = ["▁" + text.replace(" ", "▁") for text in texts]
    ids = {character: 259 + place for place, character in enumerate(sorted(set("".join(marked)) - {"\n"}))}
    words = [word for text in marked for word in regex.findall(r"▁?[absé語]+|▁?['.\n]+|.", text)]
    steps = list(naive_training([[ids.get(c) for c in word] for word in words], 259 + len(ids), wanted))
    training = run_training(texts, "sentencepiece", 259 + len(ids) + wanted, shown=3)

    assert leaders_of(training) == [ranked[:3] for ranked, _ in steps]
    if steps:
        encoded = [token for text in texts for token in training.tokenizer.encode(text, add_special=False).tolist()]
        assert encoded == [3 + ord("\n") if token is None else token for word in steps[-1][1] for token in word]


@pytest.mark.parametrize("seed", range(3))
def test_rounds_and_the_floor_change_no_merge(monkeypatch, seed):
    monkeypatch.setattr(merging, "_ROUND", 3)
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefg", [9, 5, 3, 2, 1, 1, 1], k=rng.randint(1, 9))) for _ in range(200)]
    texts = rng.choices(words, [1 / (rank + 1) for rank in range(200)], k=1000)
    expected = [ranked[:5] for ranked, _ in naive_training([list(text.encode()) for text in texts], 256, 250)]
    assert leaders_of(run_training(texts, "none", 506, shown=5)) == expected


def test_a_tie_goes_to_the_smaller_ids_whatever_the_order_of_the_text():
    for texts in ["zz", "ba", "ab", "ac"], ["ac", "ab", "ba", "zz"]:
        tokenizer = mergescope.train(texts, 260)
        assert [tokenizer.token_bytes(token) for token in range(256, 260)] == [b"ab", b"ac", b"ba", b"zz"]


def test_it_stops_when_no_pair_is_left_and_says_so():
    tokenizer = mergescope.train("aaaa", limits.MAX_TOKENS, special_tokens=["<|endoftext|>"])
    assert [tokenizer.token_bytes(token) for token in range(256, tokenizer.vocab_size)] == [
        b"aa",
        b"aaaa",
        b"<|endoftext|>",
    ]
    assert "No pair was left" in tokenizer.spec.about.notes[0]


def test_no_token_grows_past_what_a_file_may_hold(tmp_path):
    tokenizer = mergescope.train(" " * 300_000, 1000, split="none")
    assert tokenizer.spec.vocabulary.spellings.lengths.max() == limits.MAX_TOKEN_BYTES


@pytest.mark.parametrize("split", [name for name in SPLITS if name != "characters"])
@given(text=st.text().filter(lambda text: "▁" not in text))
def test_trained_tokenizers_round_trip(split, text):
    tokenizer = trained(split)
    assert tokenizer.vocab_size == 700
    assert tokenizer.decode(tokenizer.encode(text, add_special=False, parse_special=False)) == text


@pytest.mark.parametrize("split", SPLITS)
def test_invalid_utf8_can_be_trained_on(split):
    tokenizer = mergescope.train([b"ab\xff\xfeab \xe2\x82", b"\xacab", "x\ud800"], 300, split=split)
    assert tokenizer.decode(tokenizer.encode("ab", add_special=False)) == "ab"


@pytest.mark.parametrize("split", SPLITS)
def test_special_tokens_come_last_and_are_not_learned_from(split):
    tokenizer = mergescope.train("ab<|stop|>" * 50, 400, split=split, special_tokens=["<|stop|>", "<|stop|>"])
    assert tokenizer.encode("<|stop|>", add_special=False).tolist() == [tokenizer.vocab_size - 1]
    assert not [piece for piece in tokenizer.spec.vocabulary.pieces if len(piece) > 1 and b"|" in piece]


def test_byte_names_are_never_learned():
    spellings = list(mergescope.train("<0x41> <s <unk" * 99, 900, split="sentencepiece").spec.vocabulary.spellings)
    assert len(set(spellings)) == len(spellings)


def test_a_character_vocabulary_keeps_the_commonest():
    tokenizer = mergescope.train(["ccc b", "bé é"], 8, split="characters")
    assert [tokenizer.id_to_token(token) for token in range(8)] == ["<pad>", "<s>", "</s>", "<unk>", " ", "b", "c", "é"]
    assert mergescope.train("ccc bb a", 6, split="characters").encode("a c").tolist() == [1, 3, 4, 5, 2]


def test_the_curve_of_unseen_text_is_what_shorter_training_gives():
    curve = run_training(CORPUS, "gpt2", 700).token_curve(PROBES)
    for merges in 0, 1, 50, 444:
        shorter = mergescope.train(CORPUS, 256 + merges)
        assert curve[merges] == sum(len(shorter.encode(text)) for text in PROBES)


def test_paths_are_read_and_progress_is_reported(tmp_path):
    (tmp_path / "novel.txt").write_bytes(NOVEL.encode())
    reports = []
    from_file = mergescope.train(tmp_path, 3256, progress=lambda *report: reports.append(report))
    assert np.array_equal(from_file.merges(), mergescope.train(iter([NOVEL]), 3256).merges())
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == (3000, 3000)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("abc", {"vocab_size": 255}, "from 256 to"),
        ("abc", {"vocab_size": 256, "special_tokens": ["<s>"]}, "from 257 to"),
        ("abc", {"vocab_size": 10**12}, "2,000,000"),
        ("abc", {"vocab_size": "300"}, "whole number"),
        ("abc", {"split": "words"}, "no split rule called 'words'"),
        ("abc", {"special_tokens": [""]}, "cannot be a special token"),
        ("abc", {"special_tokens": ["Ġ"]}, "spelled as an ordinary token"),
        ([], {}, "no text"),
        (["", "<s>"], {"special_tokens": "<s>"}, "no text"),
        ([1, 2], {}, "not int"),
        (None, {}, "not NoneType"),
    ],
)
def test_bad_input_is_named(texts, options, message):
    with pytest.raises(MergescopeError, match=message):
        mergescope.train(texts, **options)


def test_too_much_distinct_text_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRAINING_BYTES", 100)
    assert mergescope.train(" word" * 1000, 300).vocab_size == 260
    with pytest.raises(MergescopeError, match="the limit is 100"):
        mergescope.train(" word" * 1000, 300, split="none")
    with pytest.raises(MergescopeError, match="Unigram's limit is 25"):
        mergescope.train("a" * 50, 300, model="unigram")
