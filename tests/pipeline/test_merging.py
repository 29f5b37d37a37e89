import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError
from mergescope.pipeline.trace.result import Cause
from mergescope.spec import Bpe, Fallback, LongestMatch, Pattern, Replace, Split, Unigram
from mergescope.strings import Strings
from tests.pipeline.reference import BYTES, merged, tokenizer

LETTERS = "ab é語"
seeds = st.integers(0, 10**6)


def random_text(rng, letters=LETTERS):
    return "".join(rng.choices(letters, k=rng.choice([1, 5, 14, 33, 70, 300])))


def random_merges(rng, units, count=40):
    """In any order, so that a merge may outrank those that make its parts."""
    tokens, merges = list(units), []
    for _ in range(count):
        left, right = rng.choice(tokens), rng.choice(tokens)
        if len(left + right) < 12 and (left, right) not in merges:
            merges.append((left, right))
            tokens += [] if left + right in tokens else [left + right]
    if rng.random() < 0.5:
        rng.shuffle(merges)
    return tokens, merges


def by_rank(tokens, merges, unit, **settings):
    rows = np.array([[tokens.index(part) for part in (a, b, a + b)] for a, b in merges], np.int32)
    return tokenizer(tokens, Bpe(rows, unit), **settings)


@given(seeds)
def test_byte_merges_by_rank(seed):
    rng = random.Random(seed)
    tokens, merges = random_merges(rng, sorted({bytes([byte]) for byte in LETTERS.encode()}))
    ranks, model = {pair: rank for rank, pair in enumerate(merges)}, by_rank(tokens, merges, "byte")
    texts = [random_text(rng) for _ in range(4)] * 2
    for text, ids in zip(texts, model.encode_batch(texts), strict=True):
        symbols = merged([bytes([byte]) for byte in text.encode()], lambda *pair: ranks.get(pair))
        assert ids.tolist() == list(map(tokens.index, symbols))


@given(seeds)
def test_character_merges_by_score_with_ties_and_byte_fallback(seed):
    rng = random.Random(seed)
    made = random_merges(rng, [letter.encode() for letter in "ab▁é語"])[0]
    tokens = [token for token in made if token != "語".encode()]
    scores = {token: -rng.randrange(8) for token in tokens}
    model = tokenizer(
        [b""] * 256 + tokens,
        Bpe(None, "character"),
        [0] * 256 + list(scores.values()),
        normalize=(Replace(Pattern(" ", "literal"), "▁"),),
        fallback=Fallback(tuple(range(256))),
    )
    text = random_text(rng, LETTERS + "▁😀")
    units = [letter.encode() for letter in text.replace(" ", "▁")]
    symbols = merged(units, lambda left, right: -scores[left + right] if left + right in scores else None)
    expected = [id for symbol in symbols for id in ([256 + tokens.index(symbol)] if symbol in scores else symbol)]
    assert model.encode(text).tolist() == model.trace(text).ids.tolist() == expected


@pytest.mark.parametrize(("tokens", "merges"), [([b"_"], []), ([b"_", "▁".encode()], [[256, 257, 258]])])
def test_a_space_falls_back_as_the_bytes_of_its_mark(tokens, merges):
    model = tokenizer(
        [b""] * 256 + tokens,
        Bpe(np.array(merges, np.int32).reshape(-1, 3), "character", Strings.of(["_▁".encode()] * len(merges))),
        normalize=(Replace(Pattern(" ", "literal"), "▁"),),
        fallback=Fallback(tuple(range(256))),
    )
    assert model.encode("_ ").tolist()[1:] == list("▁".encode())


@pytest.mark.parametrize("size", [1, 2, 31, 32, 33, 61, 62, 63, 64, 1023, 1024, 1025, 40_000])
def test_one_long_word(size):
    tokens = [b"a" * 2**power for power in range(5)]
    model = by_rank(tokens, [(token, token) for token in tokens[:-1]], "byte")
    assert model.encode("a" * size).tolist() == [4] * (size // 16) + [bit for bit in (3, 2, 1, 0) if size >> bit & 1]


@given(seeds)
def test_short_and_long_chunks_merge_together(seed):
    rng = random.Random(seed)
    tokens, merges = random_merges(rng, [b"a", b"b", b"c"])
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    model = by_rank(tokens, merges, "byte", split=(Split(Pattern(","), "removed"),))
    # There is no token for "x", so it is dropped after merging.
    words = ["".join(rng.choices("abcx", [9, 9, 9, 1], k=rng.randrange(1, 70))) for _ in range(150)] * 2
    symbols = [symbol for word in words for symbol in merged(map(str.encode, word), lambda *pair: ranks.get(pair))]
    assert model.encode(",".join(words)).tolist() == [tokens.index(symbol) for symbol in symbols if symbol != b"x"]


@given(seeds)
def test_many_words_merge_together_by_score_with_ties(seed):
    rng = random.Random(seed)
    tokens = random_merges(rng, [letter.encode() for letter in "abé語"])[0]
    scores = {token: -rng.randrange(8) for token in tokens}
    model = tokenizer(tokens, Bpe(None, "character"), list(scores.values()), split=(Split(Pattern(","), "removed"),))
    words = ["".join(rng.choices("abé語", k=rng.randrange(1, 45))) for _ in range(60)]

    def priority(left, right):
        return -scores[left + right] if left + right in scores else None

    symbols = [symbol for word in words for symbol in merged(map(str.encode, word), priority)]
    assert model.encode(",".join(words)).tolist() == list(map(tokens.index, symbols))


@pytest.mark.parametrize("count", [40_000, 300_000])
def test_every_whole_token_is_found_before_and_after_the_cache_fills(count):
    """The smaller vocabulary is all in the cache, and the larger is not. No merge leads to any of these tokens."""
    words = [b"%d" % number for number in range(10, count)] + [b"7" * 15, b"7" * 16, b"7" * 300]
    no_merges = Bpe(np.empty((0, 3), np.int32), "byte", whole_chunks="always")
    model = tokenizer([*BYTES, *words], no_merges, split=(Split(Pattern(","), "removed"),))
    for _ in range(2):
        assert model.encode(b",".join(words)).tolist() == list(range(256, 256 + len(words)))
        others = [b"x%d" % number for number in range(500_000)]
        assert model.encode(b",".join(others)).astype(np.uint8).tobytes() == b"".join(others)


def test_only_a_whole_chunk_is_looked_up():
    model = tokenizer([*BYTES, b"ab"], Bpe(np.empty((0, 3), np.int32), "byte", whole_chunks="always"))
    model = model.replace(split=(Split(Pattern(",")),))
    assert model.encode("ab," + "ab" * 10).tolist() == [256, 44] + [97, 98] * 10
    steps = model.trace("ab").steps(0)
    assert (steps.whole, steps.ids, steps.merged_ids) == (256, (256,), (97, 98))


def test_chunks_that_differ_late_do_not_share_ids():
    words = [b"x" * length + bytes([last]) for length in (6, 7, 14, 15, 16, 60, 255, 256) for last in b"\0abc"]
    model = tokenizer([*BYTES, b"xx"], LongestMatch("chunk"), split=(Split(Pattern(","), "removed"),))
    text = b",".join(words * 3)
    assert model.decode_bytes(model.encode(text)) == b"".join(words * 3)


def test_ids_stay_right_when_the_cache_fills():
    model = tokenizer(split=(Split(Pattern(r" ?\d+")),))
    text = " ".join(map(str, range(900_000)))
    assert model.encode(text).astype(np.uint8).tobytes() == text.encode()


@given(seeds)
def test_unigram_takes_the_best_sum(seed):
    rng = random.Random(seed)
    tokens = random_merges(rng, [letter.encode() for letter in LETTERS])[0]
    scores, data = [-rng.randrange(1, 20) / 4 for _ in tokens], random_text(rng).encode()
    best = {0: (0.0, [])}
    for start in range(len(data)):
        for id, token in enumerate(tokens if start in best else ()):
            total, end = best[start][0] + scores[id], start + len(token)
            if data.startswith(token, start) and (end not in best or total > best[end][0]):
                best[end] = total, [*best[start][1], id]
    model = tokenizer(tokens, Unigram(-99.0), scores)
    lattice = model.trace(data, by_word=False).steps(0)
    assert model.encode(data).tolist() == [edge.id for edge in lattice.edges if edge.chosen] == best[len(data)][1]


def test_a_trace_says_what_was_dropped_and_what_is_unknown():
    dropping = tokenizer([b"a", b"?"])
    assert dropping.trace("aéa").dropped.tolist() == [[1, 3]]
    trace = dropping.replace(fallback=Fallback(unknown_id=1, fuse_unknown=True)).trace("aéa")
    assert [(token.id, token.start, token.end) for token in trace.tokens] == [(0, 0, 1), (1, 1, 3), (0, 3, 4)]
    assert trace.tokens[1].cause is Cause.UNKNOWN


def test_text_on_which_the_runtime_fails_is_an_error():
    model = tokenizer([b"a"], fallback=Fallback(otherwise="error"))
    with pytest.raises(MergescopeError, match="no token for “b”"):
        model.encode("ab")
    assert model.encode("a").tolist() == [0]


@pytest.mark.parametrize("row", [[0, 0, 7], [-1, 0, 0]])
def test_a_merge_outside_the_vocabulary_never_reaches_a_kernel(row):
    assert "a merge has the id" in tokenizer([b"a"], Bpe(np.array([row], np.int32), "byte")).refusal
