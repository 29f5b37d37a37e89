"""What a vocabulary's merges cannot build."""

from dataclasses import replace

import mergescope
from mergescope.analysis.merging import unreachable_ids


def test_a_remembered_answer_is_not_given_for_other_merges():
    whole = mergescope.train("low lower lowest", merges=2)
    shortened = whole.replace(model=replace(whole.spec.model, merges=whole.spec.model.merges[:1]))
    for _ in range(2):
        assert unreachable_ids(whole).tolist() == []
        assert unreachable_ids(shortened).tolist() == [whole.token_to_id("low")]
