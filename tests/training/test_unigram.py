"""Unigram against the course's figures, brute force and sentencepiece; and WordPiece as a real trainer."""

import gc
import io
import signal

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope.analysis.teaching.examples import EXAMPLES
from mergescope.kernels.training.unigram import add_expected_counts
from mergescope.training import RECIPES, run_training
from mergescope.training.alphabet import spell
from mergescope.training.assembly import Blueprint, chunking_spec
from mergescope.training.seed import seed_of
from mergescope.training.texts import chunks_of
from tests.training import reference
from tests.training.texts import CORPUS, NOVEL

TABLES = st.dictionaries(st.text("abé", min_size=1, max_size=6), st.integers(1, 9), min_size=1, max_size=5)
LINES = [line for line in NOVEL.splitlines() if line]
SEEN, UNSEEN = LINES[: len(LINES) * 9 // 10], LINES[len(LINES) * 9 // 10 :]


def by_piece(training, pruning, values):
    return dict(zip(map(bytes.decode, training.seed.take(pruning.pieces)), values.tolist(), strict=True))


def test_the_course_on_five_words():
    training = EXAMPLES["Hugging Face: Unigram on five words"].run()
    first = training.rounds[0]
    counts = by_piece(training, first, (210 * np.exp(first.scores)).round())
    assert counts == dict(h=15, u=36, g=20, hu=15, ug=20, p=17, pu=17, n=16, un=16, b=4, bu=4, s=5, hug=15, gs=5, ugs=5)  # noqa: C408
    costs = by_piece(training, first, first.costs.round(1))
    assert (round(first.loss, 1), costs["hug"], costs["pu"]) == (169.8, 23.5, 0)


def test_the_course_on_four_sentences():
    training = EXAMPLES["Hugging Face: Unigram on four sentences"].run()
    first = training.rounds[0]
    costs = by_piece(training, first, first.costs)
    # The course's code starts each of the 31 words from a score of 1.
    assert (first.loss + 31, costs["ll"], costs["his"]) == pytest.approx((413.10377642940875, 6.376412403623874, 0))
    assert (len(first.pieces), len(training.rounds[-1].pieces)) == (300, 98)


@given(table=TABLES)
def test_each_cost_is_the_rise_in_the_loss(table):
    training = run_training(table, "hf-course-unigram-words", 5)
    for pruning in training.rounds:
        scores = by_piece(training, pruning, pruning.scores)
        assert pruning.loss == pytest.approx(reference.unigram_loss(table, scores))
        for piece, cost in by_piece(training, pruning, pruning.costs).items():
            others = {other: score for other, score in scores.items() if other != piece}
            expected = reference.unigram_loss(table, others) - pruning.loss if len(piece) > 1 else np.inf
            assert cost == pytest.approx(expected, abs=1e-6)
        assert pruning.costs[pruning.removed].tolist() == sorted(pruning.costs)[: len(pruning.removed)]


@given(table=TABLES)
def test_expected_counts_are_those_of_all_cuts(table):
    recipe = RECIPES["hf-course-unigram-words"]
    blueprint = Blueprint(recipe, [], "test")
    chunks = spell(recipe, chunks_of(chunking_spec(blueprint), table), 100)
    seed = seed_of(chunks, recipe.pruning, 0, blueprint.fixed_tokens)
    scores = np.log(seed.counts / seed.counts.sum())
    expected = reference.expected_counts(table, dict(zip(map(bytes.decode, seed.pieces), scores, strict=True)))
    counts = np.zeros(len(scores))
    add_expected_counts(seed.lattice, scores, counts)
    assert counts.tolist() == pytest.approx(list(expected.values()))


def test_it_compresses_unseen_text_as_well_as_sentencepiece():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SEEN), model_writer=model, vocab_size=1500, byte_fallback=True, minloglevel=2
    )
    theirs = sum(map(len, sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(UNSEEN)))
    ours = mergescope.train(SEEN, 1500, model="unigram")
    assert ours.vocab_size == 1500
    assert len(ours.encode_flat(UNSEEN, add_special=False)[0]) < 1.02 * theirs


@pytest.mark.parametrize(
    "text", [CORPUS, "a", " ", "\x01", "a" * 5000, "".join(map(chr, range(0x4E00, 0x5200))), b"ab\xff" * 9]
)
def test_no_text_is_lost(text):
    tokenizer = mergescope.train(text, 400, model="unigram")
    assert tokenizer.vocab_size <= 400
    assert np.isfinite(tokenizer.spec.vocabulary.scores).all()
    for probe in "aaa 一丁 🦙\n\t x", CORPUS[-300:]:
        assert tokenizer.decode(tokenizer.encode(probe, add_special=False)) == probe


def test_saved_for_sentencepiece_it_gives_the_same_ids(tmp_path):
    tokenizer = mergescope.train([*SEEN, "-- --- ---- =" * 9], 1000, model="unigram")
    tokenizer.save(tmp_path / "tokenizer.model")
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    texts = [*UNSEEN, "<0x41> 🦙\t\n", *("a " + "-" * size for size in range(40))]
    assert oracle.encode(texts) == [ids.tolist() for ids in tokenizer.encode_batch(texts, add_special=False)]


def test_wordpiece_passes_over_rare_pairs_in_a_large_text():
    real, by_score_alone = (mergescope.train(SEEN, 1000, recipe=name) for name in ("wordpiece", "hf-course-wordpiece"))
    assert "most frequent" in real.spec.about.notes[0]
    assert len(real.encode_flat(UNSEEN)[0]) < 0.8 * len(by_score_alone.encode_flat(UNSEEN)[0])
    example = EXAMPLES["Hugging Face: WordPiece on four sentences"]
    assert run_training(example.texts, "wordpiece", merges=25).merge_list() == example.run().merge_list()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("model", ["unigram", "wordpiece"])
def test_an_interrupt_at_any_moment_comes_out_as_itself(model):
    expected = list(mergescope.train(NOVEL, 1000, model=model).spec.vocabulary.spellings)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    # Hypothesis leaves a callback in the garbage collector, and Python discards an interrupt that lands in one.
    callbacks = gc.callbacks.copy()
    gc.callbacks.clear()
    try:
        for moment in range(1, 25):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.004 * moment)
                for _ in range(200):
                    mergescope.train(NOVEL, 1000, model=model)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        gc.callbacks.extend(callbacks)
    assert list(mergescope.train(NOVEL, 1000, model=model).spec.vocabulary.spellings) == expected
