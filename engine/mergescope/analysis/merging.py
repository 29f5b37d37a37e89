"""The merge stage by itself, which shows what a vocabulary's merges can and cannot build."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.search import encode_all
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Kind, Special, Wrap


def merges_only(tokenizer: Tokenizer, model: Bpe | None = None) -> Tokenizer:
    """A BPE tokenizer that takes its input as one chunk of pieces, and never looks a chunk up."""
    chosen = model or tokenizer.spec.model
    assert isinstance(chosen, Bpe)
    merging = replace(chosen, whole_chunks="never")
    return tokenizer.replace(special=Special(), normalize=(), split=(), model=merging, wrap=Wrap())


def has_affixes(model: Bpe) -> bool:
    return bool(model.continuing_prefix or model.final_suffix)


def unreachable_ids(tokenizer: Tokenizer) -> NDArray[np.int64]:
    """The ordinary tokens that merging builds in no text.

    Merges inside a token's span never depend on what is outside it, so it is enough to merge each piece alone.
    """
    vocabulary = tokenizer.spec.vocabulary
    pieces = vocabulary.pieces
    in_use = Index.of(pieces).find(pieces) == np.arange(len(pieces))
    ordinary = np.flatnonzero((vocabulary.kinds == Kind.NORMAL) & in_use)
    ids, counts = encode_all(merges_only(tokenizer), list(pieces.take(ordinary)))
    last = np.append(ids, -1)[np.cumsum(counts) - 1]
    return ordinary[(counts != 1) | (last != ordinary)]
