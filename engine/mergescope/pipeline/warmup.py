"""Compile the engine's kernels ahead of need, the most used first. Later runs find them in the kernel cache."""

import numpy as np

from mergescope import spec
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.strings import SINGLE_BYTES, Strings


def warm_up() -> None:
    """Run a tiny tokenizer of each kind, so that every kernel that encodes, decodes or traces is ready."""
    tokens = SINGLE_BYTES + Strings.of([b"ab", b"<s>"])
    vocabulary = spec.Vocabulary(tokens, tokens, tokens, np.ones(len(tokens), np.uint8), np.zeros(len(tokens)))
    start = (spec.AddedToken(len(tokens) - 1, b"<s>"),)
    words = Tokenizer(
        spec.Spec(
            spec.About("warm-up", "trained", "mergescope", ""),
            vocabulary,
            spec.Bpe(None, "byte"),
            spec.Special(start, "longest"),
            split=(spec.Split(spec.Pattern("[a-z]+")),),
        )
    )
    rewrites = (spec.Prepend(" "), spec.Replace(spec.Pattern(" "), "_"), spec.Replace(spec.Pattern("_+"), "_"))
    for tokenizer in (
        words,
        words.replace(model=spec.Bpe(None, "character"), special=spec.Special(start), normalize=rewrites),
        words.replace(model=spec.LongestMatch("chunk"), normalize=(spec.UnicodeForm("NFC", "16.0"),)),
        words.replace(model=spec.Unigram(-10.0, "f32"), normalize=(spec.CharsMap(b"", "longest"),)),
    ):
        tokenizer.decode(tokenizer.encode("ab ab"))
        tokenizer.trace("ab ab").steps(0)
