from dataclasses import replace

import numpy as np
import pytest

import mergescope
from mergescope.analysis.explore import lessons
from mergescope.analysis.explore.growth import growth
from tests.training.texts import CORPUS, SAMPLES, trained

TEXT = "The neighbourhood's 12 naïve 🦙s\nwere   acquainted"


def ids_at(frames, merges):
    return [frame for frame in frames if frame.merges <= merges][-1].ids


@pytest.mark.parametrize("split", ["gpt2", "llama3", "id-pair", "sentencepiece", "none"])
def test_the_first_merges_give_what_shorter_training_does(split):
    frames, total = growth(trained(split), TEXT)
    for merges in 0, 1, 7, 60, 200, total:
        shorter = mergescope.train(CORPUS, 700 - total + merges, split=split)
        assert ids_at(frames, merges) == shorter.encode(TEXT, add_special=False).tolist()


def test_merges_listed_out_of_order_wait_for_their_parts():
    whole = trained("gpt2")
    rows = np.random.default_rng(0).permutation(whole.merges())
    frames, total = growth(whole.replace(model=replace(whole.spec.model, merges=rows)), TEXT)
    for merges in range(0, total + 1, 12):
        shorter = whole.replace(model=replace(whole.spec.model, merges=rows[:merges]))
        assert ids_at(frames, merges) == shorter.encode(TEXT).tolist()


def test_longest_match_differs_where_an_early_merge_takes_a_letter():
    tokenizer = mergescope.train(["bc", "bc", "ab"], 258)
    greedy = lessons.by_longest_match(tokenizer)
    assert [tokenizer.token_bytes(token) for token in tokenizer.encode("abc")] == [b"a", b"bc"]
    assert [greedy.token_bytes(token) for token in greedy.encode("abc")] == [b"ab", b"c"]
    assert lessons.order_verdict(tokenizer.trace("abc"), greedy.trace("abc")).startswith("They differ")


@pytest.mark.parametrize(
    ("name", "space", "fallback", "twins"),
    [
        ("byte-level.json", "a space as Ġ", "starts from bytes", False),
        ("id-pair.gguf", "no mark for a space", "starts from bytes", False),
        ("score-based.gguf", "a space as ▁", "fallback gave 4 tokens", True),
        ("tokenizer.bin", "no mark for a space", "fallback gave 4 tokens", True),
        ("characters", "no mark for a space", "in 1 place", False),
    ],
)
def test_answers_are_true_of_the_tokenizer(name, space, fallback, twins):
    tokenizer = mergescope.load(SAMPLES / name)
    assert space in lessons.space_spelling(tokenizer)
    assert fallback in lessons.fallback_verdict(tokenizer.trace("1 🦙"))
    assert [tokenizer.decode([token]) for token in lessons.byte_twins(tokenizer)] == ["1", "1"] * twins
    if greedy := lessons.by_longest_match(tokenizer):
        assert greedy.decode(greedy.encode("a <0x41> 🦙", add_special=False)) == "a <0x41> 🦙"
