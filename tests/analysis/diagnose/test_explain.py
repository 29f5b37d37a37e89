import json
import re

import numpy as np
import pytest
import sentencepiece
import tokenizers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import mergescope
from mergescope import MergescopeError
from mergescope.analysis.diagnose.mistakes.departure import departure
from mergescope.display import visible
from tests.analysis.diagnose.planted import SAMPLES, bpe, document, folder, id_of, spm
from tests.analysis.diagnose.verify.ports import port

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
    for form in ids, tuple(ids), np.array([ids]), f"tensor([{ids}])":
        assert mergescope.explain(byte_level, TEXT, form).verdict == "right"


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
    ids = [*oracle().encode("so the").ids, id_of("Ġ"), id_of("t"), id_of("he")]
    result = mergescope.explain(byte_level, "so the the", ids)
    assert (result.verdict, result.causes) == ("unexplained", ())
    assert f"joins `␣` and `t` (rank {bpe()['merges'].index('Ġ t')})" in result.summary
    assert "in splitting or merging" in result.summary
    for ids in [10**12, -5], [], [77]:
        assert mergescope.explain(byte_level, "so the", ids).verdict == "unexplained"


def test_bad_input(byte_level):
    with pytest.raises(MergescopeError, match="not a token id"):
        mergescope.explain(byte_level, "a", [1.5])
    with pytest.raises(MergescopeError, match="limit"):
        mergescope.explain(byte_level, "a" * 300_000, [1])


def test_a_coincidence_is_not_blamed_and_rivals_come_with_a_text_that_tells():
    program = port(SAMPLES / "byte-level.json", "no-lookahead")
    result = mergescope.explain(SAMPLES / "byte-level.json", "a  b", program.encode("a  b"))
    assert [cause.code for cause in result.causes] == ["no-lookahead"]
    assert "`pre`" not in result.markdown()
    assert result.summary.startswith("Several mistakes")
    for rival in result.rivals:
        assert program.encode(rival.text) == rival.likeliest_ids != rival.ids


def test_pre_is_named_for_the_output_of_llama_cpp():
    ids = mergescope.load(SAMPLES / "byte-level.gguf", pre="smollm").encode("in 2020")
    printed = "".join(f"{i} -> ''\n" for i in ids)
    assert codes(SAMPLES / "byte-level.json", "in 2020", printed) == ["pre"]
    assert codes(SAMPLES / "byte-level.json", "in 2020", ids) != ["pre"]


def test_a_doubled_bos_is_mentioned_even_when_it_is_right(scored):
    result = mergescope.explain(scored, "<s>the", scored.encode("<s>the"))
    assert result.verdict == "right"
    assert "BOS is there twice" in result.summary


def test_a_file_that_says_nothing_about_bos_allows_one(tmp_path):
    with open(tmp_path / "tokenizer.model", "wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT]), model_writer=model, vocab_size=40, model_type="bpe", minloglevel=2
        )
    ids = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(TEXT)
    assert mergescope.explain(tmp_path / "tokenizer.model", TEXT, [1, *ids]).verdict == "right"
    assert codes(tmp_path / "tokenizer.model", TEXT, [1, 1, *ids]) == ["bos"]
    assert codes(mergescope.load(tmp_path / "tokenizer.model", bos=False), TEXT, [1, *ids]) == ["bos"]


@pytest.mark.parametrize("direction", ["Right", "Left"])
def test_truncation_that_the_file_asks_for(tmp_path, direction):
    limit = {"truncation": {"direction": direction, "max_length": 5, "strategy": "LongestFirst", "stride": 0}}
    result = mergescope.explain(folder(tmp_path, document() | limit), TEXT, oracle(**limit).encode(TEXT).ids)
    assert [cause.code for cause in result.causes] == ["fixed-length"]
    assert result.summary.startswith("The file causes this")


def test_a_doubled_dummy_space(scored):
    assert "dummy space twice" in mergescope.explain(scored, "the", scored.encode(" the")).summary


def test_escapes_as_llama_cpp_reads_them(byte_level):
    result = mergescope.explain(byte_level, r"a\n\"b\u00e9\0", oracle().encode('a\n"b\\u00e9\\0').ids)
    assert "--no-escape" in result.summary


@pytest.mark.parametrize(
    ("printed", "code"),
    [
        ("the <0xC3><0xA9> , so", "byte-names"),
        ("the \ufffd\ufffd , so", "token-by-token"),
        ("▁the▁é▁,▁so", "marks-left-in"),
        (" the é , so", "added-space"),
        ("theé,so", "lost-space"),
        ("the é, so", "tidied-punctuation"),
        ("the Ã© , so", "text-encoding"),
    ],
)
def test_decoding(scored, printed, code):
    ids = [id_of(token, spm()) for token in ("▁the", "▁", "<0xC3>", "<0xA9>", "▁", ",", "▁so")]
    assert mergescope.explain(scored, ids=ids, decoded="the é , so").verdict == "right"
    assert [cause.code for cause in mergescope.explain(scored, ids=ids, decoded=printed).causes] == [code]


def test_decoding_that_nothing_explains(scored):
    result = mergescope.explain(scored, ids=scored.encode("the cat", False), decoded="the dog")
    assert (result.verdict, result.position) == ("unexplained", 4)


WORDS = st.lists(st.sampled_from(["the", " sister", " brutal", "ing", " ", "\n", "é", "12", ",", "</s>", "<|im_end|>"]))


@st.composite
def wrong_ids(draw, tokenizer):
    """A text, and the ids of that text or of another, cut anywhere, with a few ids added or lost."""
    text = "".join(draw(WORDS))
    other = text if draw(st.booleans()) else "".join(draw(WORDS))
    cuts = sorted(draw(st.lists(st.integers(0, len(other)), max_size=3)))
    first, *rest = (other[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    bare = tokenizer.configured(dummy_space=False)
    ids = draw(st.sampled_from([tokenizer, bare])).encode(first).tolist()
    ids += [i for part in rest for i in bare.encode(part, False).tolist()]
    for place in draw(st.lists(st.integers(0, len(ids)), max_size=1)):
        ids[place : place + 1] = draw(st.lists(st.sampled_from([1, 2, 300, 4095]), max_size=2))
    return text, ids


@pytest.mark.parametrize("name", ["byte_level", "scored"])
@settings(max_examples=400)
@given(data=st.data())
def test_each_sentence_is_true_of_the_ids(request, name, data):
    tokenizer = request.getfixturevalue(name)
    text, ids = data.draw(wrong_ids(tokenizer))
    right = tokenizer.encode(text).tolist()
    assume(ids != right)
    sentence = departure(tokenizer, tokenizer.trace(text), ids).sentence
    quotes = re.findall("`([^`]*)`", sentence)
    named = [int(number) for number in re.findall(r"` \((\d+)\)", sentence)]
    theirs, ours = ([visible(tokenizer.token_bytes(i)) for i in each] for each in (ids, right))
    their_text, our_text = (visible(b"".join(map(tokenizer.token_bytes, each))) for each in (ids, right))

    if "keep those apart" in sentence:
        _, left, after = quotes
        cuts = {len(b"".join(map(tokenizer.token_bytes, ids[:end]))) for end in range(len(ids))}
        spelled = b"".join(map(tokenizer.token_bytes, ids))
        assert (
            any(visible(spelled[:cut]).endswith(left) and visible(spelled[cut:]).startswith(after) for cut in cuts)
            or "‹" in left
        )
        assert theirs != ours
    elif "and the right ids spell" in sentence:
        assert their_text != our_text
        shown = [re.sub("^`|…?`$|^nothing$", "", part) for part in re.findall("spell (`[^`]*`|nothing)", sentence)]
        assert shown[0] in their_text and shown[1] in our_text and shown[0] != shown[1]
    elif "They lack" in sentence:
        # At either end, it may stand for BOS or EOS.
        assert ids[1:-1].count(named[0]) < right.count(named[0])
    elif "where the text has none" in sentence:
        assert named[0] in ids and ids.count(named[0]) > tokenizer.encode(text, False).tolist().count(named[0])
    elif "They end after" in sentence:
        assert right[: len(ids)] == ids
    elif "runs past" in sentence:
        assert set(theirs) - set(ours)
    elif sentence.startswith(("Before the text", "After the text")):
        body = " ".join(map(str, tokenizer.encode(text, False)))
        assert body in " ".join(map(str, ids))
    else:
        assert set(named) <= {*ids, *right} and all(
            quote in (*theirs, *ours) or quote in our_text or quote.startswith("<") for quote in quotes
        )
