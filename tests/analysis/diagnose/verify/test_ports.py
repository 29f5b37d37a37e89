"""`verify` on hand-written tokenizers, each with a planted mistake."""

import itertools
import json
import random

import pytest
import tokenizers

import mergescope
from mergescope import MergescopeError
from mergescope.analysis.diagnose.verify import vectors, verify
from tests.analysis.diagnose.planted import SAMPLES, added, document
from tests.analysis.diagnose.verify.ports import port

BYTE_LEVEL = SAMPLES / "byte-level.json"
SPECIAL = ["[UNK]", "[CLS]", "[SEP]"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The byte-level sample, and a WordPiece and a Unigram model with its words."""
    folder = tmp_path_factory.mktemp("models")
    words = [token.replace("Ġ", " ") for token in document()["model"]["vocab"] if token.lstrip("Ġ").isascii()]
    words = [word for word in words if word.strip().isprintable() and word.strip()][:1500]

    pieces = [word[1:] if word[0] == " " else f"##{word}" for word in words] + [chr(code) for code in range(33, 127)]
    vocab = {token: i for i, token in enumerate(dict.fromkeys([*SPECIAL, *map(str.lower, pieces), "é", "中"]))}
    word_piece = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="[UNK]"))
    word_piece.normalizer = tokenizers.normalizers.BertNormalizer()
    word_piece.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    word_piece.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    word_piece.decoder = tokenizers.decoders.WordPiece()
    word_piece.add_special_tokens(SPECIAL)
    word_piece.save(str(folder / "word-piece.json"))

    draw = random.Random(0)
    scored = [(word.replace(" ", "▁"), -draw.randrange(5000, 12000) / 1024) for word in [" ", *words]]
    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram([("[UNK]", 0.0), *scored], 0))
    unigram.normalizer = tokenizers.normalizers.NFKC()
    unigram.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    unigram.decoder = tokenizers.decoders.Metaspace()
    unigram.add_special_tokens(["[SEP]"])
    unigram.save(str(folder / "unigram.json"))

    nested = document()
    nested["added_tokens"] += [added(4096, "<a>"), added(4097, "<a><b>")]
    (folder / "nested.json").write_text(json.dumps(nested))
    return {"bpe": BYTE_LEVEL} | {path.stem: path for path in folder.iterdir()}


def codes(result):
    return [cause.code for cause in result.causes]


def assert_failures_are_real(result, file, program):
    reference = tokenizers.Tokenizer.from_file(str(file))
    for failure in result.failures:
        assert failure.right_ids == reference.encode(failure.text).ids
        assert failure.ids is None or failure.ids == program.encode(failure.text) != failure.right_ids


@pytest.mark.parametrize("model", ["bpe", "word-piece", "unigram"])
def test_a_right_port_agrees_on_the_whole_vocabulary(files, model):
    result = verify(files[model], port(files[model]).encode)
    assert (result.verdict, result.causes, result.failures) == ("agrees", [], []), result.markdown()
    assert all(covered.tested == covered.total for covered in result.coverage)
    assert result.calls < result.cases / 5


@pytest.mark.parametrize(
    ("model", "mistake", "code", "stage"),
    [
        ("bpe", "no-lookahead", "no-lookahead", "split"),
        ("bpe", "ascii", "ascii-classes", "split"),
        ("bpe", "no-ll", "split-pattern", "split"),
        ("bpe", "unicode-3.2", "older-unicode", "split"),
        ("bpe", "case-starts-a-word", "split-pattern", "split"),
        ("bpe", "hyphen-is-a-letter", "split-pattern", "split"),
        ("bpe", "ranks-in-a-byte", "merge-order", "merge"),
        ("bpe", "last-pair-unseen", "merge-order", "merge"),
        ("bpe", "rightmost", "tie-order", "merge"),
        ("bpe", "half-the-merges", "lost-merges", "merge"),
        ("bpe", "one-merge-lost", "lost-merges", "merge"),
        ("bpe", "every-tenth-lost", "lost-merges", "merge"),
        ("bpe", "byte-ad", "wrong-ids", "merge"),
        ("bpe", "plus-one", "offset", "merge"),
        ("bpe", "prefix-space", "dummy-space", "normalize"),
        ("bpe", "cyrillic-dropped", "dropped-text", "normalize"),
        ("bpe", "crash-on-tab", "crash", None),
        ("nested", "shortest-added-first", "added-token-order", "special"),
        ("word-piece", "keeps-accents", "normalizer", "normalize"),
        ("word-piece", "partly-unknown", "word-piece", "merge"),
        ("word-piece", "no-sep", "eos", "wrap"),
        ("unigram", "unfused", "unknown-token", "merge"),
        ("unigram", "no-normalizer", "normalizer", "normalize"),
    ],
)
def test_a_mistake_is_shrunk_and_named(files, model, mistake, code, stage):
    program = port(files[model], mistake)
    result = verify(files[model], program.encode)
    assert codes(result) == [code], result.markdown()
    assert result.failures[0].stage == stage
    assert len(result.failures[0].text) <= 8
    assert_failures_are_real(result, files[model], program)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("buffer", "first 1,023 bytes"),
        ("512-ids", "after 512"),
        ("ten-rounds", "after 10 merges"),
        ("crash-when-long", "failed on a text of 2,"),
    ],
)
def test_a_limit_is_measured(mistake, words):
    result = verify(BYTE_LEVEL, port(BYTE_LEVEL, mistake).encode)
    assert len(result.causes) == 1 and words in result.summary, result.markdown()


def test_several_mistakes_are_each_named():
    program = port(BYTE_LEVEL, "no-lookahead+extra-bos+no-added-tokens")
    result = verify(BYTE_LEVEL, program.encode)
    assert sorted(codes(result)) == ["bos", "no-lookahead", "special-as-text"]
    assert {failure.cause for failure in result.failures} == set(result.causes)


@pytest.mark.parametrize(
    ("mistake", "stage"), [("ranks-wrap-at-300", "merge"), ("dot-is-a-letter", "split"), ("vowels-end-a-word", "split")]
)
def test_an_unknown_mistake_gets_its_stage_and_no_name(mistake, stage):
    program = port(BYTE_LEVEL, mistake)
    result = verify(BYTE_LEVEL, program.encode)
    assert (result.verdict, result.causes) == ("differs", [])
    assert {failure.stage for failure in result.failures} == {stage}
    assert_failures_are_real(result, BYTE_LEVEL, program)
    assert result.affected.tokens and result.affected.ranks


def test_a_known_mistake_beside_an_unknown_one_is_only_a_suspect():
    result = verify(BYTE_LEVEL, port(BYTE_LEVEL, "extra-bos+dot-is-a-letter").encode)
    assert (result.causes, [suspect.code for suspect in result.suspects]) == ([], ["bos"])


def test_answers_that_change():
    right = port(BYTE_LEVEL).encode
    calls = itertools.count()
    result = verify(BYTE_LEVEL, lambda text: right(text) + [5] * (next(calls) == 3))
    assert codes(result) == ["unstable"]


def test_the_corpus_is_tested():
    right = port(BYTE_LEVEL).encode

    def program(text):
        return right(text.replace("qzqzq", "q"))

    assert verify(BYTE_LEVEL, program).verdict == "agrees"
    assert verify(BYTE_LEVEL, program, corpus=[b"so qzqzq it goes"]).failures[0].text == "qzqzq"


@pytest.mark.parametrize("name", ["score-based.gguf", "tokenizer.bin", "id-pair.gguf", "characters"])
def test_every_sample_agrees_with_itself_and_has_vectors(name):
    tokenizer = mergescope.load(SAMPLES / name)
    assert verify(tokenizer, tokenizer.encode).verdict == "agrees"
    assert verify(tokenizer, cases=vectors(tokenizer).cases).verdict == "agrees"


def test_byte_fallback():
    tokenizer = mergescope.load(SAMPLES / "score-based.gguf")
    first = tokenizer.token_to_id("<0x00>")
    result = verify(tokenizer, lambda text: [0 if 0 <= i - first < 256 else i for i in tokenizer.encode(text).tolist()])
    assert codes(result) == ["byte-fallback"]
    assert "each byte" in result.summary


def test_vectors_are_right_compact_and_repeatable():
    made = vectors(BYTE_LEVEL)
    reference = tokenizers.Tokenizer.from_file(str(BYTE_LEVEL))
    assert all(case["ids"] == reference.encode(case["text"]).ids for case in made.cases)
    assert made.json_lines() == vectors(BYTE_LEVEL).json_lines()
    assert len(made.json_lines()) < 500_000
    merges = next(covered for covered in vectors(BYTE_LEVEL, full=True).coverage if covered.what.startswith("Merges"))
    assert merges.tested == merges.total


@pytest.mark.parametrize(("mistake", "code"), [("no-lookahead", "no-lookahead"), ("rightmost", "tie-order")])
def test_recorded_answers_are_judged(tmp_path, mistake, code):
    program = port(BYTE_LEVEL, mistake)
    lines = [json.dumps(case | {"ids": program.encode(case["text"])}) for case in vectors(BYTE_LEVEL).cases]
    (tmp_path / "cases.jsonl").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    result = verify(BYTE_LEVEL, cases=tmp_path / "cases.jsonl")
    assert (codes(result), result.cases) == ([code], len(lines))


def test_too_few_recorded_answers_name_no_cause():
    result = verify(BYTE_LEVEL, cases=[{"text": "a  b", "ids": port(BYTE_LEVEL, "no-lookahead").encode("a  b")}])
    assert result.causes == []
    assert [suspect.code for suspect in result.suspects] == ["no-lookahead"]
    assert "would tell" in result.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}', "has no ids"),
        ('{"text": "a", "ids": [97]}\n{"text', "cases.jsonl:2 is not JSON"),
        ('{"text": "a", "ids": ["x"]}', "not a token id"),
    ],
)
def test_cases_that_cannot_be_read(tmp_path, content, message):
    (tmp_path / "cases.jsonl").write_text(content)
    with pytest.raises(MergescopeError, match=message):
        verify(BYTE_LEVEL, cases=tmp_path / "cases.jsonl")
