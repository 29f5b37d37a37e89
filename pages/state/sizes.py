"""Estimates of the memory that a tokenizer or a kept result takes, in bytes."""

import gc
import sys
from collections.abc import Collection

import numpy as np

from mergescope import Tokenizer
from mergescope.pipeline.encoder import Encoder
from mergescope.spec import Spec, Vocabulary

_WORKING_MEMORY = 8 << 20
_CONTAINERS = (list, tuple, dict, set, frozenset)
_OUR_MODULES = ("mergescope.", "pages.views.")
_PARTS_OF_A_TOKENIZER = (Encoder, Spec, Vocabulary)


def footprint(tokenizer: Tokenizer) -> int:
    """A generous estimate, with the tables that the engine and the pages build from it."""
    return _WORKING_MEMORY + _table_bytes(tokenizer.spec)


def _table_bytes(spec: Spec) -> int:
    merges = getattr(spec.model, "merges", None)
    rows = len(spec.vocabulary) + (0 if merges is None else len(merges) // 4)
    return 300 * rows + 3 * len(spec.vocabulary.spellings.data)


def size_of(value: object, counted: Collection[Tokenizer]) -> int:
    """With all that the value holds, but for tokenizers that share a vocabulary with one that is `counted` already."""
    vocabularies = {tokenizer.spec.vocabulary for tokenizer in counted}
    seen = set()
    pending = [value]
    size = 0
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, _PARTS_OF_A_TOKENIZER):
            continue
        seen.add(id(item))
        if isinstance(item, Tokenizer):
            size += 0 if item.spec.vocabulary in vocabularies else _table_bytes(item.spec)
            vocabularies.add(item.spec.vocabulary)
            continue
        size += item.nbytes if isinstance(item, np.ndarray) else sys.getsizeof(item)
        # Any other object, such as a function or an open file, may lead to the whole of the server.
        if isinstance(item, _CONTAINERS) or type(item).__module__.startswith(_OUR_MODULES):
            pending += gc.get_referents(item)
    return size
