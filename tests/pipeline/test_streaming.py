"""Cuts in long texts, and Unigram's running sum. A trace takes neither shortcut, so it is the reference."""

import io
import random
from functools import cache

import numpy as np
import pytest
import sentencepiece
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import mergescope
from mergescope.pipeline import stream
from mergescope.spec import Fallback, Unigram
from mergescope.strings import Strings
from tests.pipeline.reference import SAMPLES, tokenizer

PROSE = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")
HAN = "天地玄黄宇宙洪荒日月盈昃辰宿列张"
# What a character map treats with care: marks, halfwidth kana and their signs, jamo, joiners, flags and odd spaces.
AWKWARD = [*"e\u0301\u0323ｶﾞか\u3099\u1100\u1161가\u200d\u200b\u0600🇩🇪😀ﬁ▁　，。\n\t\x01", "\r\n", "  ", "</s>", "<unk>"]


@pytest.fixture(scope="module")
def unigram_files(tmp_path_factory):
    """One model with T5's character map and no Chinese, as a .model, as a tokenizer.json like T5's, and as a GGUF."""
    folder, trained = tmp_path_factory.mktemp("unigram"), io.BytesIO()
    lines = iter(PROSE.splitlines()[:1500])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=trained, vocab_size=600, minloglevel=2
    )
    (folder / "spiece.model").write_bytes(trained.getvalue())
    spec = mergescope.load(folder / "spiece.model").spec
    pieces = [
        (piece.decode(), score) for piece, score in zip(spec.vocabulary.spellings, spec.vocabulary.scores, strict=True)
    ]
    like_t5 = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=0))
    like_t5.normalizer = tokenizers.normalizers.Precompiled(spec.normalize[0].data)
    splits = [tokenizers.pre_tokenizers.WhitespaceSplit(), tokenizers.pre_tokenizers.Metaspace()]
    like_t5.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(splits)
    like_t5.add_special_tokens(["</s>", "<unk>"])
    like_t5.save(str(folder / "tokenizer.json"))
    write_gguf(folder / "t5.gguf", spec)
    return cache(lambda name: mergescope.load(folder / name)), folder


def write_gguf(path, spec):
    import gguf

    writer = gguf.GGUFWriter(path, "t5")
    writer.add_tokenizer_model("t5")
    writer.add_token_list([piece.decode() for piece in spec.vocabulary.spellings])
    writer.add_token_scores(spec.vocabulary.scores.tolist())
    writer.add_token_types(spec.vocabulary.kinds.tolist())
    writer.add_unk_token_id(0)
    writer.add_eos_token_id(2)
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_precompiled_charsmap(spec.normalize[0].data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def streamed(model, text, block_size):
    data = text.encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "PART_SIZE", block_size)
        return list(model.encode_stream(data[at : at + block_size] for at in range(0, len(data), block_size)))


NAMES = ["spiece.model", "tokenizer.json", "t5.gguf"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("separator", ["", "，", "。\n", "。\r\n\r\n　　"])
def test_chinese_streams(unigram_files, name, separator):
    rng, model = random.Random(0), unigram_files[0](name)
    text = separator.join("".join(rng.choices(HAN, k=rng.randrange(5, 40))) for _ in range(400))
    parts = streamed(model, text, 3000)
    assert len(parts) > 6
    assert np.concatenate(parts).tolist() == model.trace(text).ids.tolist()


@pytest.mark.parametrize("line_end", ["\n", "\n\n", "\r\n"])
def test_chinese_lines_can_be_encoded_apart(unigram_files, line_end):
    model, text = unigram_files[0]("tokenizer.json"), f"{HAN}。{line_end}" * 20
    cut = model.safe_cut(text)
    rest = model.encode_flat([text[cut:]], continued=True)[0]
    assert cut > 0
    assert [*model.encode(text[:cut]), *rest] == model.encode(text).tolist()


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_no_cut_in_awkward_text_changes_an_id(unigram_files, name, seed):
    rng, model = random.Random(seed), unigram_files[0](name)
    bits = [*rng.sample(AWKWARD, 4), HAN[:2], HAN[:5], "the", "truth", " "]
    text = "".join(rng.choices(bits, k=120))
    assert np.concatenate(streamed(model, text, 40)).tolist() == model.trace(text).ids.tolist()


def test_a_long_text_has_the_ids_of_sentencepiece(unigram_files):
    load, folder = unigram_files
    text = PROSE * (2_300_000 // len(PROSE) + 1)
    expected = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model")).encode(text)
    assert load("spiece.model").encode(text).tolist() == expected


def test_a_near_tie_in_f32_is_decided_by_the_sum_so_far():
    model = tokenizer([b"a", b"b", b"ab", b" "], Unigram(-50.0, "f32"), np.float32([-1.3, -1.4, -2.7001, -9.1]))
    text = "ab " * 30_000
    ids = model.encode(text)
    assert 0 < np.count_nonzero(ids == 2) < 30_000
    assert ids.tolist() == model.trace(text, by_word=False).ids.tolist()
    assert ids.tolist() == np.concatenate(streamed(model, text, 5000)).tolist()


def test_a_piece_with_no_id_competes_and_gives_its_own_unknown_token():
    model = Unigram(-50.0, unknown_pieces=Strings.of([b"ab"]), unknown_piece_scores=(-1.0,))
    marian = tokenizer([b"?", b"a", b"b"], model, [0, -2, -2], fallback=Fallback(unknown_id=0, fuse_unknown=True))
    assert marian.encode("baababxy").tolist() == [2, 1, 0, 0, 0]


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_token_that_never_competes_is_found_only_as_a_whole_unknown_run(precision):
    fallback = Fallback(unknown_id=0, fuse_unknown=True)
    marian = tokenizer([b"?", b"a", b"x"], Unigram(-50.0, precision), [0, -2, -np.inf], fallback=fallback)
    assert marian.encode("axaxxaxy").tolist() == [1, 2, 1, 0, 1, 0]
