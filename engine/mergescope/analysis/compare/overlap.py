"""Which tokens some vocabularies share, going by the bytes that each token stands for."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis import vocabulary
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer


class Overlap(NamedTuple):
    """Markers such as `<s>` stand for no text and are left out. Two ids with the same bytes count once."""

    shared: NDArray[np.int64]  # For each pair of vocabularies. The diagonal has their sizes.
    unique: list[NDArray[np.int64]]  # The ids that no other vocabulary has a token for.
    scripts: dict[str, list[int]]  # How many tokens each vocabulary has in each script, the commonest script first.


def overlap(tokenizers: Mapping[str, Tokenizer]) -> Overlap:
    """What the tokenizers' vocabularies share, in the tokenizers' order."""
    vocabularies = [tokenizer.spec.vocabulary for tokenizer in tokenizers.values()]
    contents = [each.contents.blanked(vocabulary.is_marker(each)) for each in vocabularies]
    indexes = [Index.of(tokens) for tokens in contents]
    shared = []
    unique = []
    for tokens, own_index in zip(contents, indexes, strict=True):
        # An index holds one of the ids that have the same bytes, and none that has no bytes.
        distinct_ids = np.flatnonzero(own_index.find(tokens) == np.arange(len(tokens)))
        distinct = tokens.take(distinct_ids)
        is_in_vocabulary = np.array([index.find(distinct) >= 0 for index in indexes])
        shared.append(is_in_vocabulary.sum(axis=1))
        unique.append(distinct_ids[is_in_vocabulary.sum(axis=0) == 1])
    counts = [vocabulary.script_counts(each) for each in vocabularies]
    scripts = {script: [count.get(script, 0) for count in counts] for script in vocabulary.SCRIPTS}
    present = sorted((script for script in scripts if any(scripts[script])), key=lambda script: -sum(scripts[script]))
    return Overlap(np.array(shared), unique, {script: scripts[script] for script in present})
