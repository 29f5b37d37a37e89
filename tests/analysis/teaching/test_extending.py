"""Extension against a plain loop, against training in one go, and against the runtimes that load the result."""

import json

import pytest
import regex
import sentencepiece
import tokenizers

import mergescope
from mergescope import MergescopeError
from mergescope.analysis.merging import unreachable_ids
from mergescope.analysis.teaching.extending import extend
from mergescope.analysis.teaching.held_out import Sampler
from mergescope.formats.families import GPT2_PATTERN
from tests.training.reference import naive_training
from tests.training.texts import CORPUS, NOVEL, PROBES, SAMPLES, trained

NEW_TEXT = NOVEL[40_000:60_000][::-1] + " Привет, мир! 你好世界 <|im_start|> <0x41> <s>" * 40


@pytest.mark.parametrize("split", ["gpt2", "llama3", "id-pair"])
def test_extending_on_the_same_text_is_training_for_longer(split):
    extended = extend(mergescope.train(CORPUS, 400, split=split), CORPUS, 300).tokenizer
    assert list(extended.spec.vocabulary.spellings) == list(trained(split).spec.vocabulary.spellings)
    assert extended.merges().tolist() == trained(split).merges().tolist()


def test_the_new_merges_are_the_plain_loops():
    base, text = trained("gpt2", "<|end|>"), NEW_TEXT[-4000:]
    chunks = [base.encode(chunk).tolist() for chunk in regex.findall(GPT2_PATTERN, text)]
    expected = [ranked[0][:2] for ranked, _ in naive_training(chunks, base.vocab_size, 60)]
    assert extend(base, text, 60).new.parts.tolist() == expected


@pytest.mark.parametrize(
    "name", ["byte-level.json", "byte-level.gguf", "id-pair.gguf", "score-based.gguf", "tokenizer.bin"]
)
def test_old_ids_stay_and_new_ones_are_reached_and_saved(tmp_path, name):
    base = mergescope.load(SAMPLES / name)
    extension = extend(base, NEW_TEXT, 200)
    tokenizer = extension.tokenizer
    assert list(tokenizer.spec.vocabulary.spellings)[: base.vocab_size] == list(base.spec.vocabulary.spellings)
    assert len(set(tokenizer.spec.vocabulary.spellings)) == len(set(base.spec.vocabulary.spellings)) + 200
    assert unreachable_ids(tokenizer).tolist() == unreachable_ids(base).tolist()
    assert len(tokenizer.encode(" 你好世界")) <= 3

    conversion = extension.save(tmp_path / "extended")
    reopened = mergescope.load(conversion.paths[0])
    table = json.loads((tmp_path / "extended.old_ids.json").read_bytes())
    assert reopened.spec.about.format == base.spec.about.format
    for text in [*PROBES, NEW_TEXT]:
        ids = tokenizer.encode(text).tolist()
        assert reopened.encode(text).tolist() == ids
        assert [old for token in ids for old in table.get(str(token), [token])] == base.encode(text).tolist()


@pytest.mark.parametrize("split", ["gpt2", "llama3", "sentencepiece"])
def test_tokenizers_gives_our_ids(tmp_path, split):
    trained(split, "<|im_start|>").save(tmp_path / "base.json")
    extension = extend(tmp_path / "base.json", NEW_TEXT, 200)
    extension.save(tmp_path / "more.json")
    oracle = tokenizers.Tokenizer.from_file(str(tmp_path / "more.json"))
    assert oracle.token_to_id("<|im_start|>") == 699
    for text in [*PROBES, NEW_TEXT]:
        assert oracle.encode(text).ids == extension.tokenizer.encode(text).tolist()
    with pytest.raises(MergescopeError, match="input"):
        extension.save(tmp_path / "base.json", overwrite=True)


def test_sentencepiece_gives_our_ids(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS.splitlines()),
        model_prefix=tmp_path / "base",
        model_type="bpe",
        vocab_size=500,
        byte_fallback=True,
        minloglevel=2,
    )
    extension = extend(tmp_path / "base.model", NEW_TEXT, 200)
    extension.save(tmp_path / "more.model")
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "more.model"))
    for text in [*PROBES, NEW_TEXT]:
        assert oracle.encode(text) == extension.tokenizer.encode(text).tolist()


def test_savings_are_what_shorter_extensions_give():
    base, unseen = trained("sentencepiece"), NOVEL[70_000:75_000][::-1] + " мир"
    savings = extend(base, NEW_TEXT, 120, held_out=unseen).savings
    assert [row.new_tokens for row in savings] == [0, 5, 10, 20, 50, 100, 120]
    for row in savings[1::2]:
        assert row.tokens == len(extend(base, NEW_TEXT, row.new_tokens).tokenizer.encode(unseen, add_special=False))


def test_the_saving_is_not_measured_on_what_was_learned():
    """Each pair of bytes occurs once, so its token saves nothing in any other part of the text."""
    documents = [chr(code) for code in range(0x100, 0x800)]
    extension = extend(mergescope.train("a", 256), documents, 5000)
    assert len(extension.tokenizer.encode("".join(documents))) == len(documents)
    assert extension.savings[-1].bytes_per_token == 1


@pytest.mark.parametrize("documents", [[NOVEL], NOVEL.splitlines(), ["語" * 50_000]])
def test_about_a_tenth_is_held_out_in_whole_characters(documents):
    sampler = Sampler()
    size = sum(len(sampler.watch(document)) for document in documents)
    assert 0.07 < sum(len(passage.decode().encode()) for passage in sampler.passages) / size < 0.14


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("unigram", "Unigram"),
        ("wordpiece", "WordPiece"),
        ("characters", "Character"),
        ("subword-nmt", "</w>"),
        ("textbook", "end"),
    ],
)
def test_what_cannot_be_extended_is_named(recipe, cause):
    with pytest.raises(MergescopeError, match=f"cannot be extended: .*{cause}"):
        extend(mergescope.train(CORPUS, 400, recipe=recipe), NEW_TEXT, 10)


def test_a_table_is_not_taken_for_its_words_alone():
    with pytest.raises(MergescopeError, match="running text"):
        extend(trained("gpt2"), {"low": 5}, 10)
