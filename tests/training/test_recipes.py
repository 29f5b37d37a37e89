"""Each course's recipe against its published example, a plain loop, and `tokenizers`."""

import json
import tracemalloc

import numpy as np
import pytest
import regex
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import mergescope
from mergescope import Corpus, MergescopeError
from mergescope.analysis.teaching.examples import EXAMPLES
from mergescope.formats.families import GPT2_PATTERN
from mergescope.training import RECIPES, merging, read_word_counts, recipe_for, run_training
from tests.training.reference import naive_merges
from tests.training.texts import CORPUS, NOVEL, PROBES

PUBLISHED = {
    "Stanford CS336": "s t, e st, o w, l ow, w est, n e, ne west, w i, wi d, wid est, low e, lowe r",
    "Sennrich et al.": "e s, es t, est </w>, l o, lo w, n e, ne w, new est</w>, low </w>, w i",
    "Jurafsky and Martin": "e r, er _, n e, ne w, l o, lo w, new er_, low _",
    "minbpe": "a a, aa a, aaa b",
    "Hugging Face: BPE on five words": "u g, u n, h ug",
    # The course's prose has hu + ##g third, but by its own formula that scores 10 / (15 × 15), against 5 / (15 × 5).
    "Hugging Face: WordPiece on five words": "##g ##s, h ##u, hu ##gs",
}
DOCUMENTS = st.lists(st.text("aaabbs,  1\né語", min_size=1, max_size=50).map("a".__add__), min_size=1, max_size=4)


def in_bytes(pattern):
    return lambda text: [[bytes([byte]) for byte in chunk.encode()] for chunk in regex.findall(pattern, text)]


def marked(pattern, spell):
    return lambda text: [[symbol.encode() for symbol in spell(word)] for word in regex.findall(pattern, text)]


# How each recipe starts, written from the courses, and the settings of its loop.
STARTS = {
    "cs336": (in_bytes(GPT2_PATTERN), {"tie": "greatest"}),
    "minbpe-basic": (in_bytes(r"(?s).+"), {}),
    "minbpe-regex": (
        in_bytes(r"[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"),
        {},
    ),
    "subword-nmt": (marked(r"\S+", lambda word: [*word[:-1], word[-1] + "</w>"]), {"tie": "greatest", "least": 2}),
    "textbook": (marked(r"\S+", lambda word: [*word, "</w>"]), {}),
    "hf-course-wordpiece": (
        marked(r"\w+|,", lambda word: [word[0], *("##" + c for c in word[1:])]),
        {"wordpiece": True},
    ),
}


@pytest.mark.parametrize("title", PUBLISHED)
def test_published_merges(title):
    merges = EXAMPLES[title].run().merge_list()
    assert b", ".join(map(b" ".join, merges)).decode() == PUBLISHED[title]


def test_published_encodings():
    def tokens(title):
        tokenizer = EXAMPLES[title].run().tokenizer
        return " ".join(map(tokenizer.id_to_token, tokenizer.encode(EXAMPLES[title].unseen, add_special=False)))

    assert EXAMPLES["minbpe"].run().tokenizer.encode("aaabdaaabac").tolist() == [258, 100, 258, 97, 99]
    assert tokens("Jurafsky and Martin") == "low er_"
    assert tokens("Hugging Face: BPE on four sentences") == "This Ġis Ġ n o t Ġa Ġtoken ."
    assert tokens("Hugging Face: WordPiece on five words") == "b ##u ##gs"
    assert tokens("Hugging Face: WordPiece on four sentences") == (
        "Th ##i ##s is th ##e Hugg ##i ##n ##g Fac ##e c ##o ##u ##r ##s ##e ."
    )
    assert tokens("Hugging Face: Unigram on four sentences") == "▁This ▁is ▁the ▁Hugging ▁Face ▁ c ou r s e ."


@pytest.mark.parametrize("recipe", STARTS)
@given(texts=DOCUMENTS, wanted=st.integers(0, 60))
def test_merges_and_tokens_are_the_plain_loops(recipe, texts, wanted):
    start, options = STARTS[recipe]
    merges, words = naive_merges([word for text in texts for word in start(text)], wanted, **options)
    training = run_training(texts, recipe, merges=wanted, shown=3)
    assert training.merge_list() == merges
    ids = np.concatenate([training.replayer.encode(text) for text in texts])
    assert list(training.token_texts().take(ids)) == [symbol for word in words for symbol in word]


@pytest.mark.parametrize("recipe", STARTS)
def test_rounds_change_no_merge(monkeypatch, recipe):
    monkeypatch.setattr(merging, "_ROUND", 3)
    start, options = STARTS[recipe]
    text = " ".join(regex.findall(r"[a-z]+", NOVEL[:3000]))
    assert run_training(text, recipe, merges=150, shown=2).merge_list() == naive_merges(start(text), 150, **options)[0]


def test_huggingface_gives_the_file_that_tokenizers_trains(tmp_path):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, special_tokens=["<|end|>"])
    theirs.train_from_iterator([CORPUS], trainer)
    mergescope.train(CORPUS, 900, recipe="huggingface", special_tokens=["<|end|>"]).save(tmp_path / "ours.json")
    assert json.loads((tmp_path / "ours.json").read_bytes())["model"]["vocab"] == theirs.get_vocab()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_saved_result_gives_the_same_ids_here_and_in_tokenizers(tmp_path, recipe):
    trained = mergescope.train(CORPUS, 500, recipe=recipe, special_tokens=["<|stop|>"])
    path = tmp_path / "tokenizer.json"
    trained.save(path)
    reopened, oracle = mergescope.load(path), tokenizers.Tokenizer.from_file(str(path))
    for text in [*PROBES, "a<|stop|> b"]:
        assert reopened.encode(text).tolist() == trained.encode(text).tolist() == oracle.encode(text).ids


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_long_file_trains_as_its_text_does(tmp_path, monkeypatch, recipe):
    (tmp_path / "long.txt").write_bytes(CORPUS.encode())
    blocks = Corpus.blocks
    monkeypatch.setattr(Corpus, "blocks", lambda corpus: blocks(corpus, 1001))
    from_file, from_text = (mergescope.train(source, 700, recipe=recipe) for source in (tmp_path, CORPUS))
    assert list(from_file.spec.vocabulary.spellings) == list(from_text.spec.vocabulary.spellings)


@pytest.mark.parametrize("recipe", ["gpt2", "sentencepiece", "textbook", "unigram"])
def test_a_long_file_is_not_held_whole(tmp_path, recipe):
    (tmp_path / "long.txt").write_bytes(NOVEL[:10_000].encode() * 6000)
    mergescope.train(CORPUS, 400, recipe=recipe)
    tracemalloc.start()
    mergescope.train(tmp_path, 400, recipe=recipe)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 << 20


@given(table=st.dictionaries(st.text("ab c", min_size=1, max_size=6), st.integers(1, 9), min_size=1))
def test_a_table_trains_as_its_words_repeated(table):
    repeated = [word for word, count in table.items() for _ in range(count)]
    from_table, from_words = (run_training(texts, "minbpe-regex", merges=20, shown=3) for texts in (table, repeated))
    assert np.array_equal(from_table.leaders, from_words.leaders)


@pytest.mark.parametrize(
    "text",
    [
        "low 5\nlower 1200",
        '\ufeffMy words\r\nword,count\r\nlow,5\r\n,\r\n"lower",1200\r\n',
        "low\t5\n\nlower\t1,200",
        '"low","5"\n"lower","1,200"',
        "# Made 2027-01-01\nWord;Frequency\nlow;5.0\nlower;1200",
        "low 5, lower 1200",
        "{low: 5, lower: 1200}",
        "      5 low\n   1200 lower",
        "low 2\nlower 1200\nlow 3",
        '{\n "low": 5,\n "lower": 1200\n}',
        "Counter({'low': 5, 'lower': 1200})",
        '("low", 5), ("lower", 1200)',
    ],
)
def test_word_counts_as_people_write_them(text):
    assert list(read_word_counts(text).items()) == [("low", 5), ("lower", 1200)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "low",
        "low 5\nlower",
        "low 5\nlower -2",
        "low 2.5",
        pytest.param("a" + " " * 50_000 + "b", id="a long row"),
        "low\nlower 2",
        "word,count\nlow,\nlower,2",
        "low;5\nlower;1 200",
        "{'low': 5, 'a': x}",
        "{'low': 2.5}",
    ],
)
def test_what_is_no_table_is_refused(text):
    with pytest.raises(MergescopeError, match="table"):
        read_word_counts(text)


def test_settings_of_ones_own():
    def first_merge(**settings):
        return run_training("ab1 ab1 cd cd", recipe_for("gpt2", **settings), merges=1).merge_list()

    assert first_merge() == [(b" ", b"c")]
    assert first_merge(tie_rule="first-seen") == [(b"a", b"b")]
    assert first_merge(tie_rule="greatest", pattern=r"[a-b]\d|.") == [(b"b", b"1")]
    assert first_merge(least_count=3) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "cs999"}, "no recipe called 'cs999'"),
        ({"recipe": "cs336", "split": "gpt2"}, "only one of the two"),
        ({"recipe": "cs336", "model": "unigram"}, "These do: unigram"),
        ({"split": "characters", "merges": 5}, "makes no merges"),
        ({"merges": -1}, "from 0 to"),
        ({"merges": 1, "vocab_size": 300}, "not both"),
        ({"pattern": "("}, "pattern"),
        ({"recipe": "textbook", "pattern": "a"}, "takes no pattern"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(MergescopeError, match=message):
        mergescope.train("abc", **options)
