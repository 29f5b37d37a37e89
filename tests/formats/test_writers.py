"""Other programs open what we write, and give our ids."""

import base64
import json
import struct

import gguf
import numpy as np
import pytest
import sentencepiece
import tiktoken
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

import mergescope
from mergescope.analysis.convert import closest_pre, convert
from mergescope.formats.dialects import in_dialect
from mergescope.formats.files import MemoryFile
from mergescope.formats.gguf.pre import PRE
from mergescope.patterns import equivalent
from mergescope.spec import Pattern
from tests.training.texts import CORPUS, PROBES, SAMPLES, trained

SAMPLE_NAMES = "byte-level.json", "byte-level.gguf", "id-pair.gguf", "score-based.gguf", "tokenizer.bin", "characters"
TEXTS = st.lists(st.sampled_from([*" \n\t'1.é語🦙", "the", "ing", "Mr", "<|endoftext|>", "<s>", "<|user|>"])).map(
    "".join
)


def only_file(conversion):
    assert conversion.loss is None
    (data,) = conversion.files.values()
    return data


def check_in_tokenizers(source):
    oracle = tokenizers.Tokenizer.from_buffer(only_file(convert(source, "json")))
    assert oracle.get_vocab_size() == source.vocab_size
    for text in PROBES:
        assert oracle.encode(text).ids == source.encode(text).tolist()
    assert oracle.encode("one", "two").ids == source.encode_pair("one", "two").tolist()
    return oracle


@pytest.mark.parametrize("split", ["gpt2", "llama3", "id-pair", "sentencepiece", "none", "characters"])
def test_tokenizers_gives_our_ids_for_trained_tokenizers(split):
    source = trained(split, "<|endoftext|>")
    oracle = check_in_tokenizers(source)

    @given(TEXTS)
    def same(text):
        assert oracle.encode(text).ids == source.encode(text).tolist()

    same()
    for text in PROBES:
        ids = source.encode(text, add_special=False).tolist()
        assert oracle.decode(ids, skip_special_tokens=False) == source.decode(ids)


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_tokenizers_gives_our_ids_for_the_samples(name):
    check_in_tokenizers(mergescope.load(SAMPLES / name))


@pytest.mark.parametrize("scheme", ["unigram", "wordpiece", "suffix"])
def test_other_schemes_survive_tokenizer_json(scheme):
    options = {"vocab_size": 300, "special_tokens": ["[UNK]", "[CLS]"], "show_progress": False}
    model, trainer, cutter = {
        "unigram": (
            models.Unigram(),
            trainers.UnigramTrainer(unk_token="[UNK]", **options),
            pre_tokenizers.Metaspace(),
        ),
        "wordpiece": (models.WordPiece(), trainers.WordPieceTrainer(**options), pre_tokenizers.BertPreTokenizer()),
        "suffix": (
            models.BPE(unk_token="[UNK]"),
            trainers.BpeTrainer(end_of_word_suffix="</w>", **options),
            pre_tokenizers.Whitespace(),
        ),
    }[scheme]
    original = tokenizers.Tokenizer(model)
    original.normalizer, original.pre_tokenizer = normalizers.BertNormalizer(), cutter
    original.post_processor = processors.TemplateProcessing("[CLS] $A", "[CLS] $A [CLS]:1 $B:1", [("[CLS]", 1)])
    original.train_from_iterator(CORPUS.splitlines(), trainer)
    oracle = check_in_tokenizers(mergescope.load(MemoryFile("tokenizer.json", original.to_str().encode())))
    assert [oracle.encode(text).ids for text in PROBES] == [original.encode(text).ids for text in PROBES]


@pytest.mark.parametrize("split", ["gpt2", "llama3", "id-pair", "none"])
def test_tiktoken_gives_our_ids(split):
    source = trained(split, "<|endoftext|>")
    conversion = convert(source, "tiktoken")
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, only_file(conversion).splitlines())}
    oracle = tiktoken.Encoding("copy", mergeable_ranks=ranks, **conversion.arguments)

    @given(TEXTS | st.sampled_from(PROBES))
    def same(text):
        assert oracle.encode(text, allowed_special="all") == source.encode(text).tolist()

    same()


@pytest.mark.parametrize(
    ("split", "model", "pre"),
    [
        ("gpt2", "gpt2", "gpt-2"),
        ("llama3", "gpt2", "llama-bpe"),
        ("id-pair", "bpe", None),
        ("sentencepiece", "llama", None),
    ],
)
def test_the_gguf_package_reads_our_files(tmp_path, split, model, pre):
    source = trained(split, "<|endoftext|>")
    source.save(tmp_path / "copy.gguf")
    reader = gguf.GGUFReader(tmp_path / "copy.gguf")
    keys = {name.removeprefix("tokenizer.ggml."): field for name, field in reader.fields.items()}
    assert not reader.tensors
    assert keys["model"].contents() == model
    assert (keys["pre"].contents() if "pre" in keys else None) == pre
    assert [keys["tokens"].parts[at].tobytes() for at in keys["tokens"].data] == list(source.spec.vocabulary.spellings)
    if model == "llama":
        assert keys["scores"].contents() == source.spec.vocabulary.scores.tolist()
    else:
        name = str if model == "bpe" else source.id_to_token
        assert keys["merges"].contents() == [f"{name(a)} {name(b)}" for a, b, _ in source.merges().tolist()]
    copy = mergescope.load(tmp_path / "copy.gguf")
    assert all(np.array_equal(copy.encode(text), source.encode(text)) for text in PROBES)


def test_a_sentencepiece_model_becomes_the_file_that_llama2_c_exports(tmp_path):
    with open(tmp_path / "tokenizer.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS.splitlines()),
            model_writer=file,
            vocab_size=600,
            model_type="bpe",
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    texts = [oracle.id_to_piece(token).replace("▁", " ").encode() for token in range(600)]
    texts[1:3] = b"\n<s>\n", b"\n</s>\n"
    records = (struct.pack("<fI", oracle.get_score(token), len(text)) + text for token, text in enumerate(texts))
    source = mergescope.load(tmp_path / "tokenizer.model")
    assert only_file(convert(source, "bin")) == struct.pack("<I", max(map(len, texts))) + b"".join(records)
    copy = check_in_tokenizers(source)
    assert [copy.encode(text).ids for text in PROBES] == oracle.encode(PROBES)


@pytest.mark.parametrize(
    ("pre", "layout"), [("gpt-2", "llm.c"), ("llama-bpe", "the Llama 3 ports"), ("qwen2", "qwen3.c")]
)
def test_a_byte_level_tokenizer_gets_the_layout_made_for_its_split(pre, layout):
    source = trained("gpt2" if pre == "gpt-2" else "llama3", "<|endoftext|>").replace(split=PRE[pre].split)
    copy = mergescope.load(MemoryFile("tokenizer.bin", only_file(convert(source, "bin"))))
    assert copy.spec.about.stored.layout == layout
    assert all(np.array_equal(copy.encode(text), source.encode(text)) for text in PROBES)


def test_a_speech_vocabulary_keeps_its_delimiter():
    vocab = {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "A": 5, "B": 6}
    conversion = convert(mergescope.load(MemoryFile("vocab.json", json.dumps(vocab).encode())), "characters")
    assert conversion.verdict == "same"
    assert json.loads(conversion.files["vocab.json"]) == vocab
    assert mergescope.load([MemoryFile(*file) for file in conversion.files.items()]).encode("A B").tolist() == [5, 4, 6]


def test_every_way_of_splitting_in_llama_cpp_is_told_from_the_others():
    splits = {pre.split for pre in PRE.values() if pre.byte_level and not pre.normalize}
    for split in splits:
        found = PRE[closest_pre(trained("gpt2").replace(split=split))].split
        assert all(equivalent(a, b) for a, b in zip(split, found, strict=True))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (Pattern(r"[\U00020000-\U0002A6DF$^]+|\\U00020000"), r"[\x{20000}-\x{2A6DF}$^]+|\\U00020000"),
        (Pattern(r"\p{N}{1,3}+|\s++$|^[^a]|\$", "rust"), r"\p{N}{1,3}|\s++\z|\A[^a]|\$"),
        (Pattern(r"[\x7F-\x84]\xe9a"), r"[\x7F-\x{84}]\x{E9}a"),
        (Pattern("a.", "literal"), r"\x{61}\x{2E}"),
    ],
)
def test_patterns_are_respelled_for_oniguruma(pattern, expected):
    assert in_dialect(pattern, "oniguruma") == expected
