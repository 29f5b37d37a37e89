"""Small specs, and slow, plain versions of what the kernels do."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from mergescope import Tokenizer
from mergescope.spec import About, Bpe, Spec, Vocabulary
from mergescope.strings import Strings

SAMPLES = Path(__file__).parents[2] / "sample_models"
BYTES = [bytes([byte]) for byte in range(256)]


def tokenizer(tokens=BYTES, model=None, scores=None, **settings):
    strings = Strings.of(tokens)
    scores = None if scores is None else np.array(scores, np.float64)
    vocabulary = Vocabulary(strings, strings, strings, np.ones(len(tokens), np.uint8), scores)
    model = model or Bpe(np.empty((0, 3), np.int32), "byte")
    return Tokenizer(Spec(About("test", "test", "test", "test"), vocabulary, model, **settings))


def merged(symbols, priority_of):
    """Merge the pair with the lowest priority, the leftmost on a tie, until none has one."""
    symbols = list(symbols)
    while True:
        priorities = [priority_of(left, right) for left, right in pairwise(symbols)]
        offers = [(priority, at) for at, priority in enumerate(priorities) if priority is not None]
        if not offers:
            return symbols
        at = min(offers)[1]
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]


def claimed_longest_first(text, tokens):
    """llama.cpp's rule. Gives a list of texts and ids."""
    parts = [text]
    for token in sorted(tokens, key=lambda token: (-len(token.text), token.id)):
        result = []
        for part in parts:
            while isinstance(part, bytes) and token.text in part:
                before, _, part = part.partition(token.text)
                result += [before.rstrip() if token.lstrip else before, token.id]
                part = part.lstrip() if token.rstrip else part
            result.append(part)
        parts = result
    return [part for part in parts if part != b""]
