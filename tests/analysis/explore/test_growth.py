from dataclasses import replace

import numpy as np
import pytest

import mergescope
from mergescope.analysis.explore.growth import growth
from tests.training.texts import CORPUS, trained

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
