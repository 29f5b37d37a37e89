"""Generated regular expressions in a Split and in a Replace, against Oniguruma inside `tokenizers`."""

import json
import random

import pytest
import tokenizers

from tests.oracles.common import load, seeds, text
from tests.oracles.pipelines import BEHAVIORS

ATOMS = [
    *"abeth1é日.'",
    *(f"\\{escape}" for escape in (*".nrtsSdDwW", "x41", "u00e9", "x{1F600}")),
    *(rf"\p{{{name}}}" for name in ("L", "Lu", "Ll", "Lo", "N", "P", "S", "M", "Z", "Han", "Latin", "^L", "Alpha")),
    *(r"[a-e]", r"[^a-e\s]", r"[\p{L}&&[^\p{Han}]]", r"[\w-]", r"[^\r\n\p{L}\p{N}]", r"[!-/:-@\[-`{-~]", r"\P{L}", " "),
    *(f"[[:{name}:]]" for name in ("alpha", "digit", "punct", "space", "upper", "alnum")),
]
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", r"(?<=\w)", r"(?<!\s)"]
REPEATS = [""] * 8 + ["+", "+", "*", "?", "+?", "*?", "??", "++", "?+", "*+", "{2}", "{1,3}", "{2,}", "{,2}", "{1,2}?"]


def expression(rng, depth=0):
    def part():
        roll = rng.random()
        if roll < 0.08:
            return rng.choice(ANCHORS)
        if roll < 0.16 and depth < 2:
            return f"{rng.choice(['(?=', '(?!'])}{expression(rng, 2)})"
        if roll < 0.3 and depth < 2:
            # A first part that must match keeps repeats away from empty turns, which engines end in different ways.
            opening = rng.choice(["(", "(?:", "(?>"])
            return f"{opening}{rng.choice(ATOMS)}(?:{expression(rng, depth + 1)})){rng.choice(REPEATS)}"
        return "(?i:'s|th|[a-h])" if roll < 0.34 else rng.choice(ATOMS) + rng.choice(REPEATS)

    return "|".join("".join(part() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 3 - depth)))


@pytest.mark.parametrize("stage", ["pre_tokenizer", "normalizer"])
def test_generated_patterns(stage):
    for seed in seeds(30):
        rng = random.Random(f"{stage} {seed}")
        pattern = {"Regex": expression(rng)}
        component = {"type": "Replace", "pattern": pattern, "content": "~"}
        if stage == "pre_tokenizer":
            component = {
                "type": "Split",
                "pattern": pattern,
                "behavior": rng.choice(BEHAVIORS),
                "invert": seed % 4 == 0,
            }
        document = {"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}, stage: component}
        ours, oracle = load("tokenizer.json", document), tokenizers.Tokenizer.from_str(json.dumps(document))
        for sample in (text(rng, 6) for _ in range(10)):
            got = [chunk.decode() for chunk in ours.trace(sample).chunks.texts]
            if stage == "normalizer":
                assert "".join(got) == oracle.normalizer.normalize_str(sample), (component, sample)
            else:
                assert got == [word for word, _ in oracle.pre_tokenizer.pre_tokenize_str(sample)], (component, sample)
