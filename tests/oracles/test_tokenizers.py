"""Generated tokenizer.json files, against the real `tokenizers`."""

import json
import random

import pytest
import tokenizers

from tests.oracles import pipelines
from tests.oracles.common import ids_across_a_cut, load, seeds, text

KINDS = ["BPE", "Unigram", "WordPiece", "WordLevel"]


def both(document):
    return load("tokenizer.json", document), tokenizers.Tokenizer.from_str(json.dumps(document))


def is_well_defined(document):
    """Added tokens that normalize to nothing, or to one text, make tokenizers fail or choose by hash order."""
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document | {"added_tokens": []}))
    texts = [token["content"] for token in document["added_tokens"] if token["normalized"]]
    forms = [oracle.normalizer.normalize_str(content) for content in texts] if oracle.normalizer else texts
    return all(forms) and len(set(forms)) == len(forms)


def expected(oracle, *texts, add_special=True, parse_special=True):
    """The oracle's encoding, or None where it panics, as it does when stripping makes added tokens overlap."""
    oracle.encode_special_tokens = not parse_special
    try:
        return oracle.encode(*texts, add_special_tokens=add_special)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return None


@pytest.mark.parametrize("kind", KINDS)
def test_ids_of_generated_pipelines(kind):
    compared = 0
    for seed in seeds(40):
        rng = random.Random(f"{kind} {seed}")
        if not is_well_defined(document := pipelines.document(rng, kind)):
            continue
        ours, oracle = both(document)
        for _ in range(25):
            sample, switches = text(rng), {"add_special": pipelines.flag(rng), "parse_special": rng.random() < 0.7}
            if want := expected(oracle, sample, **switches):
                assert ours.encode(sample, **switches).tolist() == want.ids, (seed, sample, switches)
                compared += 1
        a, b = text(rng), text(rng)
        if want := expected(oracle, a, b):
            assert ours.encode_pair(a, b).tolist() == want.ids, (seed, a, b)
            assert ours.pair_type_ids(a, b).tolist() == want.type_ids, (seed, a, b)
            assert ours.trace(a).ids.tolist() == expected(oracle, a).ids, (seed, a)
    assert compared > 15 * len(seeds(40))


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_of_generated_pipelines(kind):
    """Offsets mean the same in both where each character has one source, and none is dropped or falls back."""
    compared = 0
    for seed in seeds(15):
        rng = random.Random(f"offsets {kind} {seed}")
        parts = {
            "added_tokens": [token for token in pipelines.added_tokens(rng) if token["content"].strip()],
            "normalizer": rng.choice([None, {"type": "Lowercase"}, {"type": "Nmt"}]),
            "pre_tokenizer": pipelines.pre_tokenizer(rng),
        }
        if not is_well_defined(document := pipelines.completed(rng, parts, kind)):
            continue
        document["model"] |= {"byte_fallback": False, "unk_token": "<unk>"}
        ours, oracle = both(document)
        for sample in (text(rng) for _ in range(12)):
            if want := expected(oracle, sample):
                trace = ours.trace(sample)
                assert trace.ids.tolist() == want.ids, (seed, sample)
                for (start, end), theirs in zip(trace.offsets.tolist(), want.offsets, strict=True):
                    # A dummy space has an empty span here, and there that of the character after it.
                    assert (start, max(end, start + 1)) == theirs, (seed, sample)
                    compared += 1
    assert compared > 200


@pytest.mark.parametrize("kind", KINDS)
def test_cutting_a_long_text_changes_no_id(kind):
    compared = 0
    for seed in seeds(12):
        rng = random.Random(f"cuts {kind} {seed}")
        if not is_well_defined(document := pipelines.document(rng, kind)):
            continue
        ours, oracle = both(document)
        for sample, ids in filter(None, (ids_across_a_cut(ours, rng) for _ in range(8))):
            if want := expected(oracle, sample, add_special=False):
                assert ids == want.ids, (seed, sample)
                compared += 1
    assert compared > 10


METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
UNDO_MARK = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
DECODERS = {
    "byte level": BYTE_LEVEL,
    "metaspace": METASPACE,
    "no dummy space": METASPACE | {"prepend_scheme": "never"},
    "llama": {"type": "Sequence", "decoders": [UNDO_MARK, {"type": "ByteFallback"}, {"type": "Fuse"}, STRIP]},
    "gemma": {"type": "Sequence", "decoders": [UNDO_MARK, {"type": "ByteFallback"}, {"type": "Fuse"}]},
    "word piece": {"type": "WordPiece", "prefix": "##", "cleanup": False},
    "untyped word piece": {"prefix": "##", "cleanup": False},
    "suffix": {"type": "BPEDecoder", "suffix": "</w>"},
    "strip each": {"type": "Strip", "content": "#", "start": 1, "stop": 2},
    "ctc": {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "|", "cleanup": True},
}


@pytest.mark.parametrize("name", DECODERS)
def test_decoding(name):
    starts = ["the", "▁the", "Ġthe", "é", "Ã©", "日本", "b</w>", "a|", "x###"]
    tokens = [*starts, "##ing", "▁", "▁▁a", "<0x41>", "<0x0a>", "<0xZZ>", "|", "Ċ", "æĹ", "¥"]
    model = {"type": "WordLevel", "vocab": {token: at for at, token in enumerate(tokens)}, "unk_token": "<unk>"}
    ours, oracle = both({"model": model, "decoder": DECODERS[name]})
    rng = random.Random(name)
    for _ in seeds(100):
        # The first token is one that can start a text, and CTC would drop a repeated one.
        first = rng.randrange(len(starts))
        ids = [first, *rng.sample([at for at in range(len(tokens)) if at != first], rng.randrange(6))]
        assert ours.decode(ids) == oracle.decode(ids), [tokens[at] for at in ids]


def test_added_tokens_get_the_ids_that_tokenizers_gives():
    flags = dict.fromkeys(["special", "lstrip", "rstrip", "single_word", "normalized"], False)
    listed = [(9, "<b>"), (4, "<a>"), (7, "b"), (5, ""), (6, "<b>"), (30, "<c>")]
    document = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 4, "d": 8}, "merges": []},
        "added_tokens": [{"id": number, "content": content, **flags} for number, content in listed],
    }
    ours, oracle = both(document)
    assert ours.encode("a<a>b<b>c<c>d").tolist() == oracle.encode("a<a>b<b>c<c>d").ids == [0, 5, 1, 4, 4, 6, 8]
    assert "other ids than listed" in " ".join(ours.spec.about.notes)


def test_scores_are_rounded_as_tokenizers_rounds_them():
    rng = random.Random(0)
    numbers = [repr(-rng.random() * 10 ** rng.randint(-8, 3)) for _ in range(2000)]
    numbers += [
        "0",
        "-0.0",
        "-3",
        "1E2",
        "-1.5e+3",
        "-1e-320",
        "-0.12345678901234567890123",
        "-123456789012345678901234",
    ]
    vocab = ",".join(f'["t{at}", {number}]' for at, number in enumerate(numbers))
    source = f'{{"model": {{"type": "Unigram", "unk_id": 0, "vocab": [{vocab}]}}}}'
    theirs = json.loads(tokenizers.Tokenizer.from_str(source).to_str())["model"]["vocab"]
    assert load("tokenizer.json", source.encode()).spec.vocabulary.scores.tolist() == [score for _, score in theirs]


def test_an_added_token_that_normalizes_to_nothing_is_refused():
    flags = dict.fromkeys(["special", "lstrip", "rstrip", "single_word"], False)
    document = {
        "added_tokens": [{"id": 2, "content": "\n", "normalized": True, **flags}],
        "normalizer": {"type": "Strip", "strip_left": True, "strip_right": True},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "ab": 1}, "unk_token": "?"},
    }
    ours, oracle = both(document)
    assert oracle.encode("ab").ids == [0, 0]
    assert "leaves nothing of the added token" in ours.refusal
