import random
from functools import reduce

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError
from mergescope.patterns import distinguishing_text, equivalent
from mergescope.patterns.automaton import automaton
from mergescope.patterns.composition import composed
from mergescope.spec import LongestMatch, Pattern, Prepend, Split
from tests.pipeline.reference import BYTES, tokenizer

LLAMA3 = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
FROM_THE_RIGHT = r"\P{N}*\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\P{N}+"
CHARACTERS = "ab1 \né語😀'"

atoms = st.sampled_from(["a", "b", ".", r"\s", r"\S", r"\p{L}", r"\p{N}", "[^a ]", "語", "[a😀]"])
counts = st.sampled_from(["", "", "+", "*", "?", "{1,3}", "{2}", "+?", "*?", "++", "?+"])
simple = st.builds("{}{}".format, atoms, counts)
patterns = st.recursive(
    simple,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?:{}{})+".format, atoms, inner),
        st.builds("{}(?{}{})".format, inner, st.sampled_from("=!"), inner),
        st.builds("{}(?<{}{})".format, inner, st.sampled_from("=!"), atoms),
    ),
    max_leaves=5,
)
branches = st.lists(st.builds("{}{}".format, atoms, patterns), min_size=1, max_size=3).map("|".join)


def chunks(text, *sources):
    split = tuple(Split(Pattern(source)) for source in sources)
    return [chunk.data.decode() for chunk in tokenizer(split=split).trace(text, by_word=False).chunks]


def expected(text, *sources):
    pieces = [text]
    for source in sources:
        cut = []
        for piece in pieces:
            edges = sorted({0, len(piece), *(edge for found in regex.finditer(source, piece) for edge in found.span())})
            cut += map(piece.__getitem__, map(slice, edges, edges[1:]))
        pieces = cut
    return pieces


def long_text(seed, size=30_000):
    """Runs of every length, so that matches straddle lanes and windows."""
    rng, runs = random.Random(seed), []
    while size > 0:
        runs.append(rng.choice(CHARACTERS) * rng.choices([1, 2, 5, 40, 700, 9000], [3000, 900, 300, 20, 2, 1])[0])
        size -= len(runs[-1])
    return "".join(runs)


@given(st.lists(branches, min_size=1, max_size=2), st.text(CHARACTERS, max_size=30))
def test_generated_patterns_cut_as_regex_does(sources, text):
    assert chunks(text, *sources) == expected(text, *sources)


@pytest.mark.parametrize("sources", [[LLAMA3], [FROM_THE_RIGHT, LLAMA3], [r"\p{N}", r"[\s\S]{1,7}"], [r"'[^']*'"]])
@pytest.mark.parametrize("seed", range(3))
def test_long_texts_cut_as_regex_does(sources, seed):
    assert all(automaton(Split(Pattern(source))) for source in sources)
    assert chunks(long_text(seed), *sources) == expected(long_text(seed), *sources)


behaviors = st.sampled_from(["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"])
splits = st.builds(Split, st.builds(Pattern, branches), behaviors, st.booleans())


def encoded_chunks(text, split):
    """The chunks as `encode` makes them, where splits in a row share one automaton."""
    marked = tokenizer(split=(*split, Prepend("|")))
    return bytes(marked.encode(text).tolist()).decode().split("|")[1:]


@given(st.lists(splits, min_size=2, max_size=3), st.text(CHARACTERS, max_size=30))
def test_splits_in_one_pass_cut_as_they_do_one_after_another(split, text):
    traced = tokenizer(split=tuple(split)).trace(text, by_word=False).chunks
    assert encoded_chunks(text, split) == [chunk.data.decode() for chunk in traced]


@pytest.mark.parametrize(
    "sources", [[FROM_THE_RIGHT, LLAMA3], [r"\p{N}{1,3}", "語+", LLAMA3], [LLAMA3, r"[\s\S]{1,3}"]]
)
def test_splits_in_one_pass_cut_a_long_text_as_regex_does(sources):
    split = [Split(Pattern(source)) for source in sources]
    assert reduce(composed, map(automaton, split)) is not None
    assert encoded_chunks(long_text(0), split) == expected(long_text(0), *sources)


@given(st.lists(splits, min_size=1, max_size=2), st.integers(0, 10**6))
def test_a_safe_cut_holds_for_any_split(split, seed):
    rng, model = random.Random(seed), tokenizer([*BYTES, b"aa", b"a1"], LongestMatch("byte"), split=tuple(split))
    text, more = ("".join(rng.choices(CHARACTERS, [6, 2, 3, 1, 1, 1, 1, 1, 1], k=size)) for size in (60, 10))
    if cut := model.safe_cut(text):
        assert [*model.encode(text[:cut]), *model.encode(text[cut:] + more)] == model.encode(text + more).tolist()


def test_a_chunk_names_its_branch():
    trace = tokenizer(split=(Split(Pattern(r"\p{L}+|\p{N}")),)).trace("ab1?")
    assert [chunk.branch for chunk in trace.chunks] == [r"\p{L}+", r"\p{N}", None]


@pytest.mark.parametrize(("version", "count"), [("15.1", 3), ("16.0", 1)])
def test_classes_follow_the_unicode_version(version, count):
    assert len(tokenizer(split=(Split(Pattern(r"\p{L}+", unicode=version)),)).trace("a\u1c89b").chunks) == count


def test_a_backreference_runs():
    assert chunks("aabccc", r"(.)\1+") == ["aa", "b", "ccc"]


@pytest.mark.parametrize("source", ["(a", "a)", "[a", "*", r"\p{Nonsense}", "a{3,1}", "(" * 99 + ")" * 99])
def test_a_bad_pattern_is_refused_by_name(source):
    with pytest.raises(MergescopeError, match="the pattern"):
        chunks("a", source)


def test_equal_rules_are_proved_equal():
    assert equivalent(Split(Pattern("[ab]+|c")), Split(Pattern("c|(?:a|b)[ab]*")))
    assert not equivalent(Split(Pattern(r"\p{N}{1,3}")), Split(Pattern(r"\p{N}")))


@given(branches, branches, st.text(CHARACTERS, max_size=12))
def test_a_verdict_on_two_rules_holds(a, b, text):
    first, second = Split(Pattern(a)), Split(Pattern(b))
    if (witness := distinguishing_text(first, second)) is not None:
        assert chunks(witness, a) != chunks(witness, b)
    elif equivalent(first, second):
        assert expected(text, a) == expected(text, b)
