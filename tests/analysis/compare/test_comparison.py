from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope.analysis import vocabulary
from mergescope.analysis.compare.alignment import align
from mergescope.analysis.compare.passages import passages
from mergescope.spec import Refusal
from tests.analysis.compare.models import NOVEL, SAMPLES, samples

BYTE_LEVEL, SCORED = str(SAMPLES / "byte-level.json"), str(SAMPLES / "score-based.gguf")


def test_disagreements_are_the_shortest_stretches_that_differ():
    alignment = mergescope.compare([BYTE_LEVEL, SAMPLES / "characters"], text="a, the 1").alignment
    assert [alignment.data[start:end] for start, end in alignment.disagreements()] == [b" the", b" 1"]
    same = mergescope.compare([BYTE_LEVEL, SAMPLES / "byte-level.gguf"], text=NOVEL[:2000])
    assert len(same.tokenizers) == 2
    assert not same.alignment.differs.any()


@given(st.text(" \nabthe.é寿🦙", max_size=40))
def test_segments_hold_whole_characters_and_whole_tokens(text):
    alignment = align(samples(), text)
    segments = list(pairwise(alignment.cuts.tolist()))
    assert "".join(alignment.data[start:end].decode() for start, end in segments) == text
    for index, (start, end) in enumerate(segments):
        ends = set()
        for name, trace in alignment.traces.items():
            first, stop = alignment.firsts[name][index : index + 2]
            spans = trace.byte_offsets[first:stop]
            assert ((start <= spans) & (spans <= end)).all()
            ends.add(tuple(spans[:, 1].tolist()))
        assert alignment.differs[index] == (len(ends) > 1)
    parts = alignment.parts(5)
    assert (parts[0], parts[-1]) == (0, len(segments))


def test_a_tokenizer_that_cannot_run_is_named_and_the_rest_are_compared():
    broken = samples()["id-pair.gguf"].replace(refusal=Refusal("It needs a component that is not implemented."))
    result = mergescope.compare({"good": BYTE_LEVEL, "broken": broken}, text="hello")
    assert list(result.alignment.traces) == ["good"]
    assert "not implemented" in result.alignment.errors["broken"]
    assert {cost.tokens for cost in result.passages if cost.name == "broken"} == {None}
    with pytest.raises(mergescope.MergescopeError, match="not implemented"):
        mergescope.compare([broken], documents=["hello"])


def test_the_passages_cover_many_languages_and_scripts():
    languages = [passage for passage in passages() if passage.script]
    assert len(languages) >= 20
    assert len({passage.script for passage in languages}) >= 10
    assert len(languages[0].text.split()) >= 200
    assert all(passage.text.count("\n\n") == 2 for passage in languages)


def test_costs_are_relative_to_english_and_lost_text_is_flagged():
    result = mergescope.compare({"bytes": BYTE_LEVEL, "letters": SAMPLES / "characters"})
    costs = {(cost.passage, cost.name): cost for cost in result.passages}
    tokens = {passage.name: len(result.tokenizers["bytes"].encode(passage.text, False)) for passage in passages()}
    assert costs["Tamil", "bytes"].relative_to_english == tokens["Tamil"] / tokens["English"]
    assert costs["Code", "bytes"].relative_to_english is None
    assert not any(cost.lost for cost in result.passages if cost.name == "bytes")
    assert costs["Chinese", "letters"].lost
    assert not costs["English", "letters"].lost


def test_unknown_tokens_do_not_make_a_tokenizer_the_cheapest():
    report = mergescope.compare([BYTE_LEVEL, SAMPLES / "characters"], documents=["寿司"]).markdown()
    assert "| Tokens | 6 | † 2 |" in report
    assert "| Against the fewest | – | – |" in report


def test_overlap_goes_by_bytes():
    found = mergescope.compare(samples()).overlap
    sets = []
    for tokenizer in samples().values():
        ordinary = np.flatnonzero(~vocabulary.is_marker(tokenizer.spec.vocabulary))
        sets.append({tokenizer.token_bytes(token) for token in ordinary})
    assert b" the" in sets[0] & sets[1]
    assert found.shared.tolist() == [[len(a & b) for b in sets] for a in sets]
    for index, (tokenizer, ids) in enumerate(zip(samples().values(), found.unique, strict=True)):
        assert set(map(tokenizer.token_bytes, ids)) == sets[index].difference(*sets[:index], *sets[index + 1 :])
        assert sum(counts[index] for counts in found.scripts.values()) == tokenizer.vocab_size


def test_a_notebook_shows_tokens_as_text():
    html = mergescope.compare({"<b>": BYTE_LEVEL, "two": SCORED}, text="<script>", documents=["x"])._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<script" not in html
