import json

import numpy as np
import pytest
import tokenizers

import mergescope
from mergescope import MergescopeError
from tests.analysis.diagnose.planted import SAMPLES, bpe, document, folder, id_of, spm

TEXT = "A brutalist misunderstands the undertaker's 12345 sisters."


@pytest.fixture(scope="module")
def byte_level():
    return mergescope.load(SAMPLES / "byte-level.gguf")


@pytest.fixture(scope="module")
def scored():
    return mergescope.load(SAMPLES / "score-based.gguf")


def codes(tokenizer, text, ids):
    return [cause.code for cause in mergescope.explain(tokenizer, text, ids).causes]


def oracle(**changes):
    return tokenizers.Tokenizer.from_str(json.dumps(document() | changes))


def chunks(text):
    return [chunk for chunk, _ in oracle().pre_tokenizer.pre_tokenize_str(text)]


def test_right_ids_in_any_form(byte_level):
    ids = oracle().encode(TEXT).ids
    for given in ids, tuple(ids), np.array([ids]), f"tensor([{ids}])":
        assert mergescope.explain(byte_level, TEXT, given).verdict == "right"


def test_the_ends(scored):
    bos, eos = spm()["bos_token_id"], spm()["eos_token_id"]
    body = scored.encode(TEXT, add_special=False).tolist()
    assert codes(scored, TEXT, body) == ["bos"]
    assert codes(scored, TEXT, [bos, bos, *body]) == ["bos"]
    assert codes(scored, TEXT, [*body, eos]) == ["bos", "eos"]
    assert codes(scored, TEXT, [bos, *body, *[eos] * 9]) == ["padding"]
    assert codes(scored, TEXT, [bos, *body[:5]]) == ["truncated"]
    assert codes(scored, TEXT, [i + 3 for i in [bos, *body]]) == ["offset"]
    assert codes(scored, TEXT, [bos, *(i - 1 for i in body)]) == ["offset"]


def test_the_dummy_space_and_special_tokens(scored):
    bare = scored.configured(dummy_space=False)
    assert codes(scored, TEXT, bare.encode(TEXT)) == ["dummy-space"]
    assert codes(scored, TEXT, bare.encode(TEXT, add_special=False)) == ["dummy-space", "bos"]
    assert codes(scored, "a</s>b", scored.encode("a</s>b", parse_special=False)) == ["special-as-text"]
    assert codes(scored, "</s>the", [*scored.encode("</s>"), id_of("the", spm())]) == ["dummy-space"]
    both = bare.encode("the</s>", parse_special=False)
    assert sorted(codes(scored, "the</s>", both)) == ["dummy-space", "special-as-text"]


def test_no_normalizer(tmp_path):
    text = "cafe\u0301"
    assert codes(folder(tmp_path, document() | {"normalizer": {"type": "NFC"}}), text, oracle().encode(text).ids) == [
        "normalizer"
    ]


def test_another_pre_and_another_text(byte_level):
    text = "In 1 day, (see it's 2020)"
    result = mergescope.explain(
        byte_level, text, mergescope.load(SAMPLES / "byte-level.gguf", pre="default").encode(text)
    )
    assert "`pre` is missing" in result.summary
    assert codes(byte_level, TEXT, oracle().encode(TEXT + "\n").ids) == ["other-text"]


def test_longest_match(byte_level):
    vocab = {token: i for i, token in enumerate(bpe()["tokens"])}
    greedy = tokenizers.models.WordPiece(vocab, unk_token="!", continuing_subword_prefix="")
    result = mergescope.explain(
        byte_level, TEXT, [token.id for chunk in chunks(TEXT) for token in greedy.tokenize(chunk)]
    )
    assert "longest-match" in [cause.code for cause in (*result.causes, *result.alternatives)]
    assert "longest matching token" in result.summary
    assert result.ids[: result.position] == result.right_ids[: result.position]
    assert result.ids[result.position] != result.right_ids[result.position]


def test_left_to_right(byte_level):
    merges, ids = set(bpe()["merges"]), []
    for symbols in map(list, chunks(TEXT)):
        while places := [i for i in range(len(symbols) - 1) if " ".join(symbols[i : i + 2]) in merges]:
            symbols[places[0] : places[0] + 2] = ["".join(symbols[places[0] : places[0] + 2])]
        ids += map(id_of, symbols)
    assert codes(byte_level, TEXT, ids) == ["left-to-right"]


def test_when_no_mistake_fits_the_step_is_still_named(byte_level):
    result = mergescope.explain(byte_level, "so the", [*oracle().encode("so").ids, id_of("Ġ"), id_of("t"), id_of("he")])
    assert (result.verdict, result.causes) == ("unexplained", ())
    assert f"joins `␣` and `t` (rank {bpe()['merges'].index('Ġ t')})" in result.step
    for ids in [10**12, -5], [], [77]:
        assert mergescope.explain(byte_level, "so the", ids).verdict == "unexplained"


def test_bad_input(byte_level):
    with pytest.raises(MergescopeError, match="not a token id"):
        mergescope.explain(byte_level, "a", [1.5])
    with pytest.raises(MergescopeError, match="limit"):
        mergescope.explain(byte_level, "a" * 300_000, [1])
