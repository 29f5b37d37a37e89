"""How tokenizer.json is parsed, and what a bad one is told. Its ids are tested in tests/oracles."""

import copy
import json
import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mergescope import MergescopeError, formats
from mergescope.formats.files import MemoryFile
from mergescope.spec import Kind, Split
from tests.oracles import pipelines
from tests.oracles.common import load

MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "▁": 3, "Ġ": 4}, "merges": ["a b"]}


def read(content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return formats.read([MemoryFile("tokenizer.json", data)])


@given(st.lists(st.text(), min_size=1, unique=True), st.randoms(), st.booleans(), st.sampled_from([None, 1, "\t"]))
def test_any_vocabulary_is_read_as_json_reads_it(tokens, rng, ensure_ascii, indent):
    entries = [(token, at) for at, token in enumerate(tokens)]
    rng.shuffle(entries)
    model = {"unk_token": '"vocab": {', "vocab": dict(entries), "extra": {"vocab": []}, "type": "WordLevel"}
    source = json.dumps({"other": {"vocab": {"x": 0}}, "model": model}, ensure_ascii=ensure_ascii, indent=indent)
    assert [text.decode() for text in read(source.encode()).vocabulary.spellings] == tokens


def test_damage_to_the_tables_is_noticed_whenever_json_notices():
    source = r'{"model": {"vocab": {"é\u00e9\ud83d\ude00\n": 10, "日😀": 2}, "merges": [["a", "b"]]}}'.encode()
    changes = [b"", *(bytes([byte]) for byte in b'"\\,:[]{}0-e. \n\x80\xc0\xed\xf5')]
    for at, change in product(range(len(source)), changes):
        damaged = source[:at] + change + source[at + 1 :]
        try:
            json.dumps(json.loads(damaged.decode()), ensure_ascii=False).encode()
        except ValueError:
            with pytest.raises(MergescopeError):
                read(damaged)


def test_a_file_cut_anywhere_is_called_truncated():
    source = json.dumps({"model": MODEL}).encode()
    for size in range(2, len(source)):
        with pytest.raises(MergescopeError, match=r"truncated|not valid JSON"):
            read(source[:size])


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in keys[: 2 if path[-1:] in (("vocab",), ("merges",)) else None]:
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("kind", ["BPE", "Unigram", "WordPiece", "WordLevel"])
def test_a_wrong_shape_anywhere_gives_a_message(kind):
    rng, refused = random.Random(kind), 0
    for _ in range(10):
        document = pipelines.document(rng, kind) | {"decoder": pipelines.metaspace(rng)}
        for *parents, key in rng.sample(list(places(document))[1:], 10):
            inner = changed = copy.deepcopy(document)
            for parent in parents:
                inner = inner[parent]
            inner[key] = rng.choice([None, True, -1, 2.5, 10**12, "", "x", [], [[]], {}, {"type": "x"}])
            try:
                load("tokenizer.json", changed).encode("the <s> a")
            except MergescopeError:
                refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"vocab": {"a": 0, "b": "1"}}, "entry 2 of model.vocab is not a token and its id"),
        ({"vocab": {"a": -1}}, "the id of 'a' is -1"),
        ({"vocab": {"a": 10**10}}, "10,000,000,001 tokens, and the limit"),
        ({"vocab": [["a", 0]]}, "model.vocab should be an object"),
        ({"merges": ["a b", ["a", "b"]]}, "entry 2 of model.merges"),
        ({"merges": ["ab"]}, "merge 0 is 'ab'"),
        ({"merges": None}, "model.merges is missing"),
        ({"fuse_unk": "no"}, "model.fuse_unk is 'no', and should be true or false"),
    ],
)
def test_messages_name_the_place(model, message):
    with pytest.raises(MergescopeError, match=message):
        read({"model": MODEL | model})


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"model": MODEL | {"dropout": 0.1}}, "dropout of 0.1"),
        ({"model": MODEL | {"type": "Future"}}, "model 'Future'"),
        ({"model": MODEL | {"merges": ["b a"]}}, "no token 'ba'"),
        ({"model": MODEL | {"vocab": MODEL["vocab"] | {"c": 0}}}, "the id 0 to more than one token"),
        ({"normalizer": {"type": "Future"}}, "normalizer 'Future'"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Future"}]}}, "pre-tokenizer 'Future'"),
        ({"post_processor": {"type": "Future"}}, "post-processor 'Future'"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": {"pattern": "[[:punct:]]"}}}}, ":punct:"),
        ({"version": "3.0"}, "version '3.0'"),
    ],
)
def test_a_refused_file_can_be_browsed(parts, cause):
    tokenizer = load("tokenizer.json", {"model": MODEL} | parts)
    assert tokenizer.id_to_token(2) == "ab"
    with pytest.raises(MergescopeError, match=cause):
        tokenizer.encode("ab")


def test_a_repeated_key_keeps_its_last_id():
    tokenizer = load("tokenizer.json", b'{"model": {"vocab": {"a": 3, "b": 0, "a": 1}, "merges": []}}')
    assert tokenizer.encode("ab").tolist() == [1, 0]
    assert tokenizer.spec.vocabulary.kinds[2] == Kind.UNUSED


def test_old_spellings():
    old = {
        "model": {"vocab": MODEL["vocab"], "merges": ["#version: 0.2", "a b"]},
        "normalizer": {"normalizers": [{"strip_left": True, "strip_right": True}]},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": False},
        "post_processor": {"sep": ["b", 1], "cls": ["a", 0]},
    }
    assert load("tokenizer.json", old).encode(" ab ab ").tolist() == [0, 2, 3, 2, 1]


def test_version_2():
    """The expected ids are those of tokenizers 1.0.1."""
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend": "always", "whitespace_match": "any_unicode"}
    single, pair = [{"ids": [1, 1]}, {"seq": "A"}], [{"seq": "A"}, {"seq": "B", "type_id": 1}]
    wrap = {"type": "TemplateProcessing", "single": single, "pair": pair}
    document = {"version": "2.0", "model": MODEL, "piece_normalizer": spaces, "post_processor": wrap}
    assert load("tokenizer.json", document).encode("ab\n\t▁a ").tolist() == [1, 1, 3, 2, 3, 0]
    pattern = {"Regex": {"pattern": "b", "syntax": "fancy_regex"}}
    document = {
        "version": "2.0",
        "model": MODEL | {"byte_level": True},
        "piece_normalizer": {"type": "PrefixSpace"},
        "pre_tokenizer": {"type": "Split", "pattern": pattern},
    }
    assert load("tokenizer.json", document).encode("ab a").tolist() == [4, 0, 1, 4, 0]


def test_version_2_looks_for_added_tokens_and_the_start_in_its_own_way():
    first = {"type": "Metaspace", "replacement": "▁", "prepend": "first"}
    added = [{"content": "\n", "rstrip": True, "normalized": False}]
    document = {"version": "2.0", "model": MODEL, "piece_normalizer": first, "normalizer": {"type": "Nmt"}}
    assert load("tokenizer.json", document | {"added_tokens": added}).encode("\x01a\n\nb").tolist() == [3, 0, 5, 1]


def test_a_split_that_can_find_nothing_is_dropped():
    split = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
    marks = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    assert read({"model": MODEL, "normalizer": marks, "pre_tokenizer": split}).split == ()
    again = {"type": "Sequence", "normalizers": [marks, {"type": "NFKC"}]}
    assert isinstance(*read({"model": MODEL, "normalizer": again, "pre_tokenizer": split}).split, Split)


@pytest.mark.parametrize(
    "decoder",
    [
        {"type": "Future"},
        {"type": "Replace", "pattern": {"Regex": "a+"}, "content": ""},
        {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 9}] * 30},
    ],
)
def test_a_decoder_that_is_not_followed_is_named_and_changes_no_id(decoder):
    tokenizer = load("tokenizer.json", {"model": MODEL, "decoder": decoder})
    assert tokenizer.decode(tokenizer.encode("aba")) == "aba"
    assert "decoder" in tokenizer.spec.about.notes[0]


def test_added_tokens_decode_to_their_own_text():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    added = [{"id": 5, "content": "đem"}]
    tokenizer = load("tokenizer.json", {"model": MODEL, "added_tokens": added, "pre_tokenizer": byte_level})
    assert tokenizer.decode(tokenizer.encode("ab đem")) == "ab đem"
