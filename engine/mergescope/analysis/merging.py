"""What a BPE vocabulary's merges can and cannot build."""

import hashlib
import pickle
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.search import encode_all, forgiving
from mergescope.kernels.tables.index import Index, packed
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Kind

UNREACHABLE_BY_DIGEST: dict[bytes, NDArray[np.int64]] = {}
_MOST_REMEMBERED = 32


def merges_only(tokenizer: Tokenizer, model: Bpe | None = None) -> Tokenizer:
    """A BPE tokenizer that takes its input as one chunk of pieces, and never looks a chunk up."""
    chosen = model or tokenizer.spec.model
    assert isinstance(chosen, Bpe)
    return merge_stage_alone(tokenizer).replace(model=replace(chosen, whole_chunks="never"))


def has_affixes(model: Bpe) -> bool:
    return bool(model.continuing_prefix or model.final_suffix)


def unreachable_ids(tokenizer: Tokenizer) -> NDArray[np.int64]:
    """The ordinary tokens that merging builds in no text.

    The last few answers are remembered, since a model's quantizations and its repaired copy all have the same one.
    """
    digest = _digest_of_merging(tokenizer)
    found = UNREACHABLE_BY_DIGEST.get(digest)
    if found is None:
        if len(UNREACHABLE_BY_DIGEST) >= _MOST_REMEMBERED:
            UNREACHABLE_BY_DIGEST.clear()
        found = _search_unreachable(tokenizer)
        UNREACHABLE_BY_DIGEST[digest] = found
    return found.copy()


def _digest_of_merging(tokenizer: Tokenizer) -> bytes:
    """A hash of all that the merge stage depends on."""
    spec = tokenizer.spec
    vocabulary = spec.vocabulary
    # Packing leaves out the rest of the file that the pieces lie in.
    parts = (packed(vocabulary.pieces), vocabulary.kinds, vocabulary.scores, spec.model, spec.fallback, spec.refusal)
    return hashlib.sha256(pickle.dumps(parts)).digest()


def _search_unreachable(tokenizer: Tokenizer) -> NDArray[np.int64]:
    """Merges inside a token's span never depend on what is outside it, so it is enough to merge each piece alone."""
    vocabulary = tokenizer.spec.vocabulary
    pieces = vocabulary.pieces
    in_use = Index.of(pieces).find(pieces) == np.arange(len(pieces))
    ordinary = np.flatnonzero((vocabulary.kinds == Kind.NORMAL) & in_use)
    ids, counts = encode_all(forgiving(merges_only(tokenizer)), list(pieces.take(ordinary)))
    last = np.append(ids, -1)[np.cumsum(counts) - 1]
    return ordinary[(counts != 1) | (last != ordinary)]
