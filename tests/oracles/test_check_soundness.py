"""`check` on tokenizer.json files that the real `tokenizers` wrote, or that it refuses."""

import json
import random

import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

import mergescope
from tests.analysis.diagnose.planted import SAMPLES
from tests.oracles.common import load, seeds

LINES = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8").splitlines()[:1500]
EVERY_BYTE = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}


def trained(size=700, training=None, **stages):
    training = training or {}
    affixes = {key: value for key, value in training.items() if key.endswith(("prefix", "suffix"))}
    tokenizer = tokenizers.Tokenizer(models.BPE(**affixes))
    for stage, step in stages.items():
        setattr(tokenizer, stage, step)
    tokenizer.train_from_iterator(LINES, trainers.BpeTrainer(vocab_size=size, show_progress=False, **training))
    return tokenizer


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("invalid-setting", {"normalizer": normalizers.ByteLevel(), "training": EVERY_BYTE}),
        ("tokens-out-of-reach", {"pre_tokenizer": pre_tokenizers.ByteLevel(False, use_regex=False), "size": 1500}),
        (
            "tokens-out-of-reach",
            {"pre_tokenizer": pre_tokenizers.ByteLevel(False), "training": {"continuing_subword_prefix": "##"}},
        ),
        (
            "merges-missing",
            {"pre_tokenizer": pre_tokenizers.Whitespace(), "size": 1, "training": {"end_of_word_suffix": "</w>"}},
        ),
    ],
)
def test_a_freshly_trained_file_is_not_called_damaged(code, settings):
    findings = mergescope.check(load("tokenizer.json", json.loads(trained(**settings).to_str()))).findings
    assert code not in [finding.code for finding in findings]


def places_in(value):
    """Each object of a document with each of its keys."""
    if isinstance(value, dict):
        yield from ((value, key) for key in value)
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from places_in(member)


@pytest.mark.parametrize("seed", seeds(3))
def test_a_field_is_called_invalid_exactly_if_the_real_library_refuses_it(seed):
    tokenizer = tokenizers.Tokenizer(models.WordPiece({"[UNK]": 0, "[SEP]": 1, "a": 2, "##a": 3}))
    tokenizer.add_special_tokens(["[SEP]"])
    tokenizer.normalizer = normalizers.Sequence([normalizers.BertNormalizer(), normalizers.Strip()])
    splits = [pre_tokenizers.Split(" ", "removed"), pre_tokenizers.Digits()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splits)
    template = processors.TemplateProcessing("$A [SEP]", special_tokens=[("[SEP]", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.enable_truncation(9)
    tokenizer.enable_padding()
    rng = random.Random(seed)
    for _ in range(40):
        document = json.loads(tokenizer.to_str())
        places = [place for place in places_in(document) if place[0] is not document["model"]["vocab"]]
        owner, key = rng.choice([(owner, key) for owner, key in places if type(owner[key]) in (int, bool)])
        owner[key] = rng.choice([None, -1, 1.5, "left", [], ...])
        if owner[key] is ...:
            del owner[key]
        try:
            tokenizers.Tokenizer.from_str(json.dumps(document))
            is_refused = False
        except Exception:
            is_refused = True
        try:
            codes = [finding.code for finding in mergescope.check(load("tokenizer.json", document)).errors]
        except mergescope.MergescopeError:
            codes = ["invalid-setting"]
        assert ("invalid-setting" in codes) == is_refused, (key, owner)
