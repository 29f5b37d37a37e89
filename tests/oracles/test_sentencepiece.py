"""Models that the real `sentencepiece` trains, with their settings varied afterwards, against it."""

import functools
import random

import pytest
import sentencepiece

from mergescope import MergescopeError
from mergescope.formats.sentencepiece.proto import message_class
from mergescope.spec import Kind
from tests.oracles.common import chars_map, ids_across_a_cut, load, seeds, text, train_sentencepiece

TYPES = ["bpe", "unigram", "char"]
SYMBOLS = ["<mask>", "[X]", "he", "hel", "▁▁", "\n", "ｶ", "日本", "a b", "  ", "▁the▁", "2"]


@functools.cache
def trained(model_type, byte_fallback=False, suffix=False):
    return train_sentencepiece(
        model_type=model_type,
        byte_fallback=byte_fallback,
        vocab_size=300 + 256 * byte_fallback,
        treat_whitespace_as_suffix=suffix,
        split_by_whitespace=not byte_fallback,
        normalization_rule_name="identity",
        character_coverage=0.99,
    )


def varied(rng, model_type):
    proto = message_class().FromString(trained(model_type, rng.random() < 0.4, rng.random() < 0.25))
    settings = proto.normalizer_spec
    settings.precompiled_charsmap = rng.choice([b"", b"", chars_map(), chars_map("nfkc_cf")])
    settings.add_dummy_prefix, settings.escape_whitespaces = rng.random() < 0.7, rng.random() < 0.9
    settings.remove_extra_whitespaces = rng.random() < 0.5
    pieces = {entry.piece: entry for entry in proto.pieces}
    for symbol in rng.sample(SYMBOLS, rng.choice([0, 2, 6])):
        (pieces.get(symbol.encode()) or proto.pieces.add(piece=symbol.encode())).type = Kind.USER_DEFINED
    ordinary = [entry for entry in proto.pieces if entry.type == Kind.NORMAL]
    for entry in rng.sample(ordinary, rng.choice([0, 10])):
        can_merge = model_type == "bpe" and len(entry.piece.decode()) > 1
        entry.type = Kind.CONTROL if can_merge else rng.choice([Kind.CONTROL, Kind.UNUSED])
    if rng.random() < 0.3:
        for entry in ordinary:
            entry.score = rng.choice([0.0, -0.0, -1.0, -2.0, -3.0])
    return proto.SerializeToString()


def both(model):
    return load("tokenizer.model", model), sentencepiece.SentencePieceProcessor(model_proto=model)


@pytest.mark.parametrize("model_type", TYPES)
def test_ids_of_varied_models(model_type):
    for seed in seeds(25):
        rng = random.Random(f"{model_type} {seed}")
        ours, oracle = both(varied(rng, model_type))
        for sample in ["", " ", "  ", "\n", "\x01", " \x01 ", "\u3000\n", "▁", *(text(rng) for _ in range(30))]:
            assert ours.encode(sample).tolist() == oracle.encode(sample), (seed, sample)
        for sample, ids in filter(None, (ids_across_a_cut(ours, rng) for _ in range(3))):
            assert ids == oracle.encode(sample), (seed, sample)
        for sample in (b"", b" \n", *(text(rng).encode() for _ in range(10))):
            cut = rng.randint(0, len(sample))
            broken = sample[:cut] + rng.choice([b"\xff", b"\xe2\x96", b"\xed\xa0\x80", b"\xc0\x80"]) + sample[cut:]
            assert ours.encode(broken).tolist() == oracle.encode(broken), (seed, broken)
            assert ours.trace(broken).ids.tolist() == oracle.encode(broken), (seed, broken)


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_long_texts(model_type):
    """Unigram's sums lose precision as they grow, and are reset when they pass 100,000."""
    ours, oracle = both(trained(model_type))
    for seed in seeds(2):
        rng = random.Random(seed)
        sample = "".join(text(rng) for _ in range(6000))
        assert ours.encode(sample).tolist() == oracle.encode(sample), seed


@pytest.mark.parametrize("model_type", TYPES)
def test_offsets_and_decoding(model_type):
    proto = message_class().FromString(trained(model_type, byte_fallback=True))
    proto.normalizer_spec.remove_extra_whitespaces = False
    ours, oracle = both(proto.SerializeToString())
    rng = random.Random(model_type)
    for sample in (text(rng) for _ in seeds(100)):
        trace, want = ours.trace(sample), oracle.encode(sample, return_type="offset_mapping")
        assert trace.ids.tolist() == want["ids"]
        assert ours.decode(trace.ids) == oracle.decode(want["ids"])
        for token_id, span, theirs in zip(want["ids"], trace.offsets.tolist(), want["offsets"], strict=True):
            # sentencepiece gives a whole character to the last of its bytes.
            assert oracle.is_byte(token_id) or tuple(span) == tuple(theirs), sample


def test_what_cannot_be_exact_is_refused_but_can_be_browsed():
    proto = message_class().FromString(trained("bpe"))
    next(entry for entry in proto.pieces if entry.piece == b"he").type = Kind.UNUSED
    for model, cause in (proto.SerializeToString(), "unused piece"), (trained("word"), "word model"):
        ours, oracle = both(model)
        assert ours.vocab_size == oracle.get_piece_size()
        with pytest.raises(MergescopeError, match=cause):
            ours.encode("hello")


def test_pieces_in_any_layout():
    proto = message_class().FromString(trained("unigram"))
    proto.pieces.add(piece=b"x" * 300, score=-1.5)
    proto.pieces.add(piece=b"no score", type=Kind.CONTROL)
    proto.pieces.add(piece=b"\x15typed", score=-2.5, type=Kind.NORMAL)
    vocabulary = load("tokenizer.model", proto.SerializeToString()).spec.vocabulary
    columns = zip(vocabulary.spellings, vocabulary.scores, vocabulary.kinds, strict=True)
    assert list(columns) == [(entry.piece, entry.score, entry.type) for entry in proto.pieces]


def test_a_file_cut_anywhere_is_not_run():
    model = trained("bpe")
    for size in [*range(20, len(model), 97), *range(len(model) - 80, len(model))]:
        with pytest.raises(MergescopeError, match="truncated"):
            load("tokenizer.model", model[:size])


def test_configs_add_tokens_and_bos():
    ours, oracle = both(model := trained("bpe"))
    size = oracle.get_piece_size()
    config = {"add_bos_token": True, "added_tokens_decoder": {str(size + 1): {"content": "<|go|>", "special": True}}}
    ours = load("tokenizer.model", model, tokenizer_config=config, added_tokens={"<pad>": size})
    assert ours.encode("the<|go|>a<pad>").tolist() == [1, *oracle.encode("the"), size + 1, *oracle.encode("a"), size]
    assert ours.decode([1, size + 1, size], skip_special=True) == "<pad>"
