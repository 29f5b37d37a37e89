import dataclasses
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.pipeline.trace.result import Cause
from mergescope.pipeline.warmup import warm_up
from tests.pipeline.reference import SAMPLES

BYTE_LEVEL = ["byte-level.json", "byte-level.gguf", "id-pair.gguf"]
LOSSLESS = [*BYTE_LEVEL, "score-based.gguf", "tokenizer.bin"]
ALL = [*LOSSLESS, "characters"]
PROSE = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")
texts = st.lists(st.text(max_size=6) | st.sampled_from([" the", "ing", "  ", "\n", "<s>", "<|endoftext|>"])).map(
    "".join
)


@cache
def sample(name):
    return mergescope.load(SAMPLES / name)


@pytest.mark.parametrize("name", LOSSLESS)
@given(text=texts)
def test_any_text_round_trips(name, text):
    # By their runtimes' rules, llama2.c stops at NUL and llama.cpp reads a typed ▁ as a space.
    text = text.replace({"tokenizer.bin": "\0", "score-based.gguf": "▁"}.get(name, "unused"), "")
    assert sample(name).decode(sample(name).encode(text, add_special=False, parse_special=False)) == text


@pytest.mark.parametrize("name", ["byte-level.json", "id-pair.gguf"])
@given(data=st.binary())
def test_any_bytes_round_trip(name, data):
    assert sample(name).decode_bytes(sample(name).encode(data, add_special=False)) == data


@pytest.mark.parametrize("name", ALL)
@given(text=texts | st.binary(), by_word=st.booleans())
def test_replaying_a_trace_gives_the_ids_of_encode(name, text, by_word):
    tokenizer = sample(name)
    trace, replayed = tokenizer.trace(text, by_word=by_word), []
    for index, chunk in enumerate(trace.chunks):
        steps = trace.steps(index)
        replayed += steps.ids if steps else [chunk.added_token]
        if isinstance(steps, Merging):
            *states, last = steps.states()
            for state in states:
                assert state.winner == min(state.candidates, key=lambda pair: (pair.rank or 0, -(pair.score or 0)))
            assert not last.candidates
            if all(symbol.id is not None for symbol in last.symbols):
                assert tuple(symbol.id for symbol in last.symbols) == steps.merged_ids
    assert trace.ids.tolist() == tokenizer.encode(text).tolist()
    assert replayed == trace.ids[trace.causes != Cause.WRAP].tolist()


@pytest.mark.parametrize("name", BYTE_LEVEL)
@given(text=texts)
def test_offsets_point_at_each_token(name, text):
    for token in sample(name).trace(text, add_special=False).tokens:
        assert text.encode()[token.start : token.end] == sample(name).token_bytes(token.id)


@pytest.mark.parametrize("name", ALL)
@given(batch=st.lists(texts | st.binary(), max_size=5))
def test_a_batch_is_its_texts(name, batch):
    assert [ids.tolist() for ids in sample(name).encode_batch(batch)] == [
        sample(name).encode(t).tolist() for t in batch
    ]


@pytest.mark.parametrize("name", ALL)
def test_a_long_text_gives_the_same_ids_in_parts_and_as_a_stream(name):
    tokenizer, data = sample(name), (PROSE * (3_500_000 // len(PROSE) + 1)).encode()
    whole = tokenizer.encode_flat([data])[0]
    streamed = list(tokenizer.encode_stream(data[at : at + 99_999] for at in range(0, len(data), 99_999)))
    assert len(streamed) > 2
    assert np.array_equal(np.concatenate(streamed), whole)
    assert np.array_equal(tokenizer.encode(data.decode(), threads=3), whole)


@pytest.mark.parametrize("name", ALL)
@given(head=texts, tail=texts)
def test_a_safe_cut_changes_no_id(name, head, tail):
    tokenizer, text = sample(name), f"{head}some words{tail}"
    if cut := tokenizer.safe_cut(text):
        rest = tokenizer.encode_flat([text[cut:] + head], False, continued=True)[0]
        assert [*tokenizer.encode(text[:cut], False), *rest] == tokenizer.encode(text + head, False).tolist()


def test_many_threads_share_one_tokenizer():
    rng = random.Random(0)
    batch = ["".join(rng.choices("etaoin shé語", k=3000)) for _ in range(200)]
    expected = [sample("byte-level.json").trace(text).ids.tolist() for text in batch]
    fresh = mergescope.load(SAMPLES / "byte-level.json")
    with ThreadPoolExecutor(8) as pool:
        assert [ids.tolist() for ids in pool.map(fresh.encode, batch * 2)] == expected * 2


@pytest.mark.parametrize("name", ALL)
def test_it_pickles(name):
    ids = sample(name).encode(PROSE[:999])
    assert np.array_equal(pickle.loads(pickle.dumps(sample(name))).encode(PROSE[:999]), ids)


@pytest.mark.parametrize("name", ALL)
@given(data=st.data(), skip=st.booleans())
def test_the_stream_decoder_adds_up_to_decode(name, data, skip):
    ids = data.draw(st.lists(st.integers(0, min(sample(name).vocab_size - 1, 400))))
    decoder = sample(name).stream_decoder(skip)
    assert "".join(map(decoder.step, ids)) + decoder.finish() == sample(name).decode(ids, skip)


def test_the_stream_decoder_holds_back_a_part_of_a_character():
    decoder = sample("id-pair.gguf").stream_decoder()
    assert [decoder.step(4 + byte) for byte in "語".encode()] == ["", "", "語"]


def test_the_dummy_space_goes_also_after_bos():
    tokenizer = sample("score-based.gguf")
    assert tokenizer.decode(tokenizer.encode("Hello")) == "<s>Hello"
    assert tokenizer.decode(tokenizer.encode(" Hello"), skip_special=True) == " Hello"


def test_switches():
    tokenizer = sample("score-based.gguf")
    bos, *plain = tokenizer.encode("the").tolist()
    assert tokenizer.encode("the", bos=False, eos=True).tolist() == [*plain, tokenizer.spec.roles["eos"]]
    assert tokenizer.encode("the", add_special=False, bos=True).tolist() == [bos, *plain]
    without = tokenizer.configured(dummy_space=False)
    assert without.encode(" the").tolist() == [bos, *plain] != without.encode("the").tolist()
    assert without.configured(dummy_space=True).encode("the").tolist() == [bos, *plain]


def test_a_lone_surrogate_is_encoded_as_its_three_bytes():
    assert sample("id-pair.gguf").encode("\ud800").tolist() == [4 + 0xED, 4 + 0xA0, 4 + 0x80]


@pytest.mark.parametrize("ids", [[-1], [10**6], [2**32], [10**30], [1.5], [[1], [2, 3]], "12", None])
def test_bad_ids_are_an_error(ids):
    with pytest.raises(MergescopeError, match="id"):
        sample("id-pair.gguf").decode(ids)


@pytest.mark.parametrize("text", [None, 5, ["a"]])
def test_a_text_must_be_text(text):
    with pytest.raises(MergescopeError, match="str or bytes"):
        sample("id-pair.gguf").encode(text)


def test_a_notebook_shows_tokens_as_text():
    html = sample("characters").trace("<s><b>")._repr_html_()
    assert "&lt;s&gt;" in html and "<s>" not in html


def test_warming_up_compiles_each_model():
    from mergescope.kernels.models import bpe, matching, unigram

    warm_up()
    assert bpe.merge_pairs.signatures and unigram.best_paths.signatures and matching.match_from_left.signatures


def test_nothing_after_a_nul_is_cut_off_from_it():
    tokenizer = sample("tokenizer.bin")
    assert tokenizer.safe_cut(b"some more words", [b"a"]) and not tokenizer.safe_cut(b"some more words", [b"\0"])


@pytest.mark.parametrize("name", ["tokenizer.bin", "score-based.gguf"])
def test_a_model_with_no_split_is_traced_word_by_word(name):
    words = [chunk.data.decode().replace("▁", " ") for chunk in sample(name).trace("a 🦙 paid.\nIn").chunks]
    assert words == [" a", " 🦙", " paid.", "\n", "In"]


@pytest.mark.parametrize("name", ALL)
@given(data=st.data(), skip=st.booleans(), form=st.sampled_from([list, tuple, np.array, np.int32]))
def test_a_batch_decodes_as_its_rows_do(name, data, skip, form):
    rows = data.draw(st.lists(st.lists(st.integers(0, min(sample(name).vocab_size - 1, 400)), max_size=6), max_size=5))
    assert sample(name).decode_batch(map(form, rows), skip) == [sample(name).decode(row, skip) for row in rows]


@pytest.mark.parametrize("row", [[-1], [10**6], [2**32], [1.5], [[1], [2]], np.array([2**32 + 5]), np.array([[5]]), 5])
def test_a_bad_row_in_a_batch_is_an_error(row):
    good = np.array([5]) if isinstance(row, np.ndarray) else [5]
    with pytest.raises(MergescopeError, match="id"):
        sample("id-pair.gguf").decode_batch([good, row])


@pytest.mark.parametrize("token_id", [-1, 10**6, 5.0, "5", None, [5]])
def test_a_bad_id_in_a_stream_is_an_error(token_id):
    decoder = sample("id-pair.gguf").stream_decoder()
    decoder.step(5)
    with pytest.raises(MergescopeError, match="id"):
        decoder.step(token_id)


def test_an_id_in_the_spare_rows_is_called_that():
    count = sample("byte-level.json").vocab_size
    about = dataclasses.replace(sample("byte-level.json").spec.about, embedding_rows=count + 10)
    padded = sample("byte-level.json").replace(about=about)
    for decode in (
        padded.decode,
        lambda ids: padded.decode_batch([ids]),
        lambda ids: padded.stream_decoder().step(ids[1]),
    ):
        with pytest.raises(
            MergescopeError, match=rf"id {count + 9} has no token.* spare rows \({count} to {count + 9}\)"
        ):
            decode([1, count + 9])
        with pytest.raises(MergescopeError, match=f"the ids run from 0 to {count - 1}"):
            decode([1, count + 10])


@pytest.mark.parametrize("read_first", [False, True])
def test_a_trace_pickles(read_first):
    trace = sample("score-based.gguf").trace("It is 🦙")
    chunks = list(trace.chunks) if read_first else None
    copy = pickle.loads(pickle.dumps(trace))
    assert (copy.tokens, list(copy.chunks), copy.steps(1)) == (
        trace.tokens,
        chunks or list(trace.chunks),
        trace.steps(1),
    )


def test_a_batch_of_traces_has_offsets_in_characters():
    traces = sample("id-pair.gguf").trace_batch(["é!", ""])
    assert [trace.offsets.tolist() for trace in traces] == [[[0, 1], [0, 1], [1, 2]], []]


@pytest.mark.parametrize("name", ALL)
def test_many_short_texts_are_encoded_as_each_is_alone(name):
    lines = [*PROSE[:40_000].splitlines(), "<s>", " ", "", "a\n", "\n"]
    batch = sample(name).encode_batch(lines)
    assert [ids.tolist() for ids in batch] == [sample(name).encode(line).tolist() for line in lines]


@pytest.mark.parametrize("odd_texts", [[], ["a\0b", "\0"], [b"\xff", "\ud83d"], ["word " * 40_000]])
@pytest.mark.parametrize("name", ["score-based.gguf", "byte-level.json"])
def test_a_batch_of_several_blocks_keeps_each_text_apart(name, odd_texts):
    lines = PROSE[:3000].splitlines() * 60
    texts = [*lines, *odd_texts, *lines]
    alone = {text: sample(name).encode(text).tolist() for text in set(texts)}
    expected = [alone[text] for text in texts]
    ids, ends = sample(name).encode_flat(iter(texts))
    assert [part.tolist() for part in np.split(ids, ends[:-1])] == expected
    assert [part.tolist() for part in sample(name).encode_batch(texts, threads=2)] == expected
    assert sample(name).decode_batch(expected) == list(map(sample(name).decode, expected))


def test_switches_are_recorded_as_overrides():
    assert sample("score-based.gguf").configured(bos=False).spec.about.overrides["bos"] is False
    assert sample("score-based.gguf").configured(bos=True).spec.about.overrides["bos"] is True


def test_a_batch_decodes_to_its_texts():
    tokenizer, batch = sample("score-based.gguf"), ["Hello", "", " a 🦙"]
    assert tokenizer.decode_batch(tokenizer.encode_batch(batch), skip_special=True) == batch
