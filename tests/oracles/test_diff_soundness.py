"""`diff` may say "same" only of two tokenizer.json files that the real `tokenizers` cannot tell apart."""

import copy
import json
import random

import pytest
import tokenizers

import mergescope
from tests.oracles import pipelines
from tests.oracles.common import load, seeds, text

# Steps that look like the ones with which readers imitate a runtime's habits.
LOOK_ALIKES = [
    (r"\x00[\s\S]*", ""),
    (" {2,}", " "),
    (" {2,}", "▁"),
    (r"\A | \z", ""),
    (r"\A\s+|\s+\z", ""),
    (r"\s+\z", ""),
    (r"\p{M}", ""),
]


def steps_of(document, stage, key):
    component = document[stage]
    return [] if not component else list(component[key]) if component["type"] == "Sequence" else [component]


def look_alike(rng):
    pattern, content = rng.choice(LOOK_ALIKES)
    replacing = {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
    return rng.choice([replacing, replacing, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}])


def change_steps(rng, document):
    stage, key, makers = rng.choice(
        [
            ("normalizer", "normalizers", [pipelines.normalizer, look_alike]),
            ("pre_tokenizer", "pretokenizers", [pipelines.pre_tokenizer, pipelines.metaspace]),
        ]
    )
    steps = steps_of(document, stage, key)
    at = rng.randint(0, len(steps))
    match rng.choice(["insert", "replace", "remove", "reverse", "flip", "flip"]):
        case "insert":
            steps.insert(at, rng.choice(makers)(rng))
        case "replace":
            steps[at : at + 1] = [rng.choice(makers)(rng)]
        case "remove":
            del steps[at : at + 1]
        case "reverse":
            steps.reverse()
        case _ if steps:
            flip_setting(rng, rng.choice(steps))
    document[stage] = pipelines.sequence(key, steps)


def flip_setting(rng, component):
    if flags := [key for key, value in component.items() if isinstance(value, bool)]:
        flag = rng.choice(flags)
        component[flag] = not component[flag]
    if "prepend_scheme" in component and rng.random() < 0.5:
        component["prepend_scheme"] = rng.choice(["always", "first", "never"])


def change_added_tokens(rng, document):
    tokens = document["added_tokens"]
    if tokens and rng.random() < 0.8:
        flip_setting(rng, rng.choice(tokens))
    else:
        document["added_tokens"] = tokens[:-1]


def change_model(rng, document):
    model = document["model"]
    if model["type"] == "BPE" and model["merges"] and rng.random() < 0.6:
        merge = model["merges"].pop(rng.randrange(len(model["merges"])))
        if rng.random() < 0.5:
            model["merges"].insert(rng.randint(0, len(model["merges"])), merge)
    elif model["type"] == "Unigram" and rng.random() < 0.6:
        rng.choice(model["vocab"])[1] -= rng.choice([1e-9, 0.5, 30])
    elif model["type"] == "WordPiece":
        model["max_input_chars_per_word"] = rng.choice([3, 20, 100])
    else:
        flip_setting(rng, model)


def change_vocabulary(rng, document):
    """Two tokens trade ids, or one is spelled in another way."""
    model = document["model"]
    vocab = model["vocab"]
    if model["type"] == "Unigram":
        first, second = (rng.choice(vocab) for _ in range(2))
        if rng.random() < 0.5:
            first[1], second[1] = second[1], first[1]
        else:
            first[0] += "q"
        return
    added = {token["content"] for token in document["added_tokens"]}
    first, second = rng.sample([token for token in vocab if token not in added], 2)
    is_needed = first == model.get("unk_token") or model["type"] == "BPE"
    if is_needed or rng.random() < 0.5:
        vocab[first], vocab[second] = vocab[second], vocab[first]
    else:
        vocab[first + "q"] = vocab.pop(first)


def change_a_split(rng, document):
    steps = steps_of(document, "pre_tokenizer", "pretokenizers")
    for step in steps:
        if "behavior" in step:
            step["behavior"] = rng.choice(["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"])
    if rng.random() < 0.5 and steps:
        steps.insert(rng.randint(0, len(steps)), copy.deepcopy(rng.choice(steps)))
    document["pre_tokenizer"] = pipelines.sequence("pretokenizers", steps)


def change_the_rest(rng, document):
    match rng.choice(["no post-processor", "reorder added", "swap merges", "no unknown"]):
        case "no post-processor":
            document["post_processor"] = None
        case "reorder added":
            rng.shuffle(document["added_tokens"])
        case "swap merges" if len(merges := document["model"].get("merges", [])) > 1:
            at = rng.randrange(len(merges) - 1)
            merges[at : at + 2] = merges[at + 1], merges[at]
        case "no unknown" if document["model"]["type"] == "BPE":
            document["model"]["unk_token"] = None


CHANGES = [change_steps, change_steps, change_added_tokens, change_model]
CHANGES += [change_vocabulary, change_a_split, change_the_rest]


def real_ids(document, texts):
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document))
    return [encoding.ids for encoding in oracle.encode_batch(texts)]


def mutated_pair(seed):
    rng = random.Random(seed)
    first = pipelines.document(rng, rng.choice(["BPE", "BPE", "Unigram", "WordPiece", "WordLevel"]))
    second = copy.deepcopy(first)
    for _ in range(rng.choice([1, 1, 2])):
        rng.choice(CHANGES)(rng, second)
    return first, second, [text(rng) for _ in range(1500)]


@pytest.mark.parametrize("seed", seeds(40))
def test_the_verdict_on_a_mutated_pair_holds_in_the_real_library(seed):
    first, second, texts = mutated_pair(seed)
    a, b = load("tokenizer.json", first), load("tokenizer.json", second)
    result = mergescope.diff(a, b)
    assert all(witness.origin == "file" for witness in result.witnesses), "one program has no quirks"
    if result.verdict == "same":
        pairs = zip(texts, a.encode_batch(texts), b.encode_batch(texts), strict=True)
        assert [sample for sample, ours, theirs in pairs if ours.tolist() != theirs.tolist()][:3] == []
    elif result.witnesses:
        shown = [witness.text for witness in result.witnesses]
        try:
            real = [real_ids(document, shown) for document in (first, second)]
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            pytest.skip("tokenizers panics on this pipeline")
        assert real == [[witness.ids_a for witness in result.witnesses], [w.ids_b for w in result.witnesses]]
