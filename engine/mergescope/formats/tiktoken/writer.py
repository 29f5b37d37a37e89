"""Spec -> tiktoken's rank file. Its pattern and special tokens are arguments of `tiktoken.Encoding`."""

from binascii import b2a_base64

import numpy as np

from mergescope.formats.dialects import in_dialect
from mergescope.formats.writing import main_split, on_bytes
from mergescope.kernels.tables.index import Index
from mergescope.spec import Kind, Spec


def write(spec: Spec) -> bytes:
    vocabulary = spec.vocabulary
    tokens = (vocabulary.pieces if on_bytes(spec) else vocabulary.contents).blanked(vocabulary.kinds == Kind.UNUSED)
    tokens = tokens.blanked(np.isin(np.arange(len(tokens)), [token.id for token in spec.special.tokens]))
    ranks = np.flatnonzero(Index.of(tokens).find(tokens) == np.arange(len(tokens)))
    lines = zip(tokens.take(ranks), ranks.tolist(), strict=True)
    return b"".join(b"%s %d\n" % (b2a_base64(token, newline=False), rank) for token, rank in lines)


def pattern_of(spec: Spec) -> str:
    split = main_split(spec)
    return in_dialect(split.pattern, "rust") if split else r"[\s\S]+"
