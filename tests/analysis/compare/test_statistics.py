import io
import pickle
import random
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError, limits
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.passages import passages
from mergescope.corpus import Corpus, Documents
from mergescope.pipeline.trace.result import Cause
from mergescope.spec import AddedToken, Special
from mergescope.strings import Strings
from tests.analysis.compare.models import NOVEL, SAMPLES, real_libraries, samples
from tests.corpus.uploads import upload

TEXTS = [passage.text for passage in passages()] + ["", " ", "  two  spaces \r\n", "a▁b", "x" * 300, NOVEL[:5000]]
FRAGMENTS = [*"ab \n\t'.é寿🦙▁", " the", "<s>", "</s>", "<unk>", "<|endoftext|>", "\r\n", "unbelievable" * 5]
documents = st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return real_libraries(tmp_path_factory.mktemp("libraries"))


@pytest.fixture(scope="module")
def tokenizers(libraries):
    return samples() | {name: tokenizer for name, (tokenizer, _) in libraries.items()}


def everything(statistics):
    usages = [(usage.counts.tolist(), usage.lengths, usage.round_trip_failed_at) for usage in statistics.usages]
    words = dict(zip(statistics.words.words, statistics.words.counts.tolist(), strict=True))
    return statistics.size, statistics.summary(100), statistics.by_group(), usages, words, statistics.words.longest


def files(texts):
    return [upload(f"{index}.txt", text.encode()) for index, text in enumerate(texts)]


def test_totals_equal_the_real_libraries(libraries):
    ours = {name: tokenizer for name, (tokenizer, _) in libraries.items()}
    texts = [*TEXTS, NOVEL]
    for corpus in (Documents(texts), Corpus(files(texts), format="text")):
        statistics = count(ours, corpus, block_bytes=3000)
        for usage, record in zip(statistics.usages, statistics.summary(), strict=True):
            expected = [token for text in texts for token in libraries[usage.name][1](text)]
            assert record["tokens"] == len(expected), usage.name
            assert usage.counts.tolist() == np.bincount(expected, minlength=len(usage.counts)).tolist(), usage.name


def check_against_traces(tokenizers, texts, statistics):
    encoded = [text.encode() for text in texts]
    assert statistics.size == {
        "documents": len(texts),
        "bytes": sum(map(len, encoded)),
        "characters": sum(map(len, texts)),
        "words": sum(len(text.split()) for text in encoded),
    }
    words = Counter(word for text in encoded for word in re.findall(rb"(?<!\S)[A-Za-z'\x80-\xff]+", text))
    assert everything(statistics)[4] == {word: times for word, times in words.items() if len(word) <= 48}
    for (name, tokenizer), record in zip(tokenizers.items(), statistics.summary(), strict=True):
        traces = [tokenizer.trace(text, False) for text in texts]
        ids = np.concatenate([trace.ids for trace in traces]).tolist()
        decoded = b"\xff".join(map(tokenizer.token_bytes, ids))
        expected = {
            "tokens": len(ids),
            "vocab_used": len(set(ids)),
            "byte_fallback": sum(int((trace.causes == Cause.BYTE_FALLBACK).sum()) for trace in traces),
            "unknown": ids.count(tokenizer.spec.fallback.unknown_id),
            "split_characters": len(re.findall(rb"[\xc0-\xf7][\x80-\xbf]*\xff[\x80-\xbf]", decoded)),
            "round_trip_failures": sum(tokenizer.decode_bytes(trace.ids) != trace.data for trace in traces),
        }
        assert {key: record[key] for key in expected} == expected, name


def test_every_figure_on_real_texts(tokenizers):
    check_against_traces(tokenizers, TEXTS, count(tokenizers, Documents(TEXTS)))


@settings(max_examples=20)
@given(documents, st.integers(1, 200))
def test_every_figure_on_any_texts_cut_anywhere(tokenizers, texts, block_bytes):
    texts = [text or "." for text in texts]
    corpus = Corpus(files(texts), format="text")
    check_against_traces(tokenizers, texts, count(tokenizers, corpus, block_bytes=block_bytes))


def test_results_do_not_depend_on_block_size_or_threads(tokenizers):
    corpus = Corpus(files([*TEXTS, " ".join(NOVEL[:9000].lower().split())]), group_by="file", format="text")
    first, *others = (
        everything(count(tokenizers, corpus, block_bytes=size, threads=threads))
        for size, threads in [(1 << 20, 1), (997, 4), (4096, 2)]
    )
    assert all(other == first for other in others)


def test_shards_add_up_even_when_there_are_too_many_words(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COUNTED_WORDS", 30_000)
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefgh", k=chance.randint(1, 20))) for _ in range(120_000)]
    texts = [" ".join(words[start : start + 30_000]) for start in range(0, len(words), 30_000)]
    two = dict(list(samples().items())[:2])
    whole = count(two, Corpus(files(texts), group_by="file"))
    shards = [count(two, Corpus(file, group_by="file"), block_bytes=50_000) for file in files(texts)]
    assert everything(sum(shards[1:], pickle.loads(pickle.dumps(shards[0])))) == everything(whole)
    assert 0 < whole.words.longest < 20
    assert everything(whole)[4] == Counter(word.encode() for word in words if len(word) <= whole.words.longest)
    with pytest.raises(MergescopeError, match="different tokenizers"):
        whole + count(samples(), Documents(["a"]))


def test_groups_count_as_their_documents_do_alone():
    data = b'lang,text\nen,"Hello, world"\nfr,D\xc3\xa9j\xc3\xa0 vu\n en ,again\n,none\n'
    records = count(samples(), Corpus(upload("a.csv", data), group_by="lang"), block_bytes=50).by_group()
    texts = {"en": ["Hello, world", "again"], "fr": ["Déjà vu"], "(none)": ["none"]}
    assert len(records) == len(texts) * len(samples())
    for record in records:
        ids = samples()[record["name"]].encode_batch(texts[record["group"]], False)
        assert (record["tokens"], record["documents"]) == (sum(map(len, ids)), len(ids))


def test_lengths_include_what_a_model_would_see():
    characters = mergescope.load(SAMPLES / "characters")
    wrapped = characters.replace(wrap=replace(characters.spec.wrap, before=(0,), after=(1,)))
    [record] = count({"a": wrapped}, Documents("a" * size for size in range(1, 101))).summary(context=100)
    assert record["tokens"] == 5050
    spread = {"min": 3, "median": 52, "p90": 92, "p99": 101, "max": 102}
    assert record["lengths"] == spread | {"over_context": 2, "tokens_past_context": 3}


def test_the_words_that_differ_most():
    pair = {"bpe": mergescope.load(SAMPLES / "score-based.gguf"), "letters": mergescope.load(SAMPLES / "characters")}
    statistics = count(pair, Documents(["the the, the the the Elizabeth 12345"]))
    assert statistics.word_gaps() == [(b"the", 5, 1, 4), (b"Elizabeth", 1, 1, 10)]
    assert statistics.word_gaps(most=1, in_total=False) == [(b"Elizabeth", 1, 1, 10)]
    assert statistics.word_gaps(0, 0) == count(pair, Documents(["123"])).word_gaps() == []


def test_a_lossy_document_is_found_by_its_line():
    corpus = Corpus(upload("a.txt", "fine\n\n寿司\nfine".encode()), lines=True)
    [usage] = count({"a": mergescope.load(SAMPLES / "characters")}, corpus).usages
    assert usage.round_trip_failed_at == [("a.txt", 3)]


@pytest.mark.parametrize("size", [1, 8, 9, 16, 17, 30])
def test_one_wrong_byte_anywhere_in_a_token_fails_the_round_trip(size):
    characters = samples()["characters"]
    text, token, words = (
        b"abcdefghijklmnopqrstuvwxyzABCD"[:size],
        characters.token_to_id("Z"),
        characters.spec.vocabulary,
    )
    special = Special((AddedToken(token, text),))

    def failures(content):
        contents = words.contents.replaced([token], Strings.of([content]))
        tokenizer = characters.replace(special=special, vocabulary=replace(words, contents=contents))
        return count({"a": tokenizer}, Documents([b"." * 2000 + text + b"."])).summary()[0]["round_trip_failures"]

    assert failures(text) == 0
    assert [failures(text[:at] + b"?" + text[at + 1 :]) for at in range(size)] == [1] * size


def test_progress_can_stop_the_count_before_the_corpus_is_read():
    taken = []

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count(samples(), Documents(taken.append(0) or "word " * 200 for _ in range(10**6)), progress=stop)
    assert len(taken) < 2000


def test_a_long_file_is_never_encoded_at_once(tokenizers):
    # SentencePiece's Unigram breaks ties by a running sum, so it has no safe cut.
    cuttable = {name: tokenizer for name, tokenizer in tokenizers.items() if name != "sentencepiece-unigram"}
    statistics = count(cuttable, Corpus(io.BytesIO(NOVEL.encode())), block_bytes=2000, max_text_bytes=10_000)
    assert statistics.size["documents"] == 1
    with pytest.raises(MergescopeError, match="more than 10,000 bytes at once"):
        count(samples(), Corpus(io.BytesIO(b"l" * 50_000)), block_bytes=2000, max_text_bytes=10_000)


@pytest.mark.parametrize("text", [NOVEL * 25, "the寿司" * 170_000], ids=["prose", "no spaces"])
def test_a_unigram_model_streams_where_it_has_no_safe_cut(libraries, text):
    tokenizer, real = libraries["sentencepiece-unigram"]
    corpus = Corpus([io.BytesIO(text.encode()), io.BytesIO(text.encode())])
    streamed = count({"a": tokenizer}, corpus, block_bytes=100_000, max_text_bytes=1_200_000)
    assert streamed.usages[0].counts.tolist() == (2 * np.bincount(real(text), minlength=tokenizer.vocab_size)).tolist()
    assert streamed.summary() == count({"a": tokenizer}, Documents([text, text])).summary()
