"""Finds the text that the merge stage had no token for, and left out."""

import re

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.tables.index import Index
from mergescope.pipeline.remembering import per_vocabulary
from mergescope.pipeline.trace.result import Pieces
from mergescope.spec import Bpe, Fallback, Spec, Vocabulary
from mergescope.strings import Strings

Positions = NDArray[np.integer]
Mask = NDArray[np.bool_]

_UNITS = {"byte": re.compile(rb"(?s)."), "character": re.compile(rb"(?s).[\x80-\xbf]{0,3}")}


def dropped_ranges(spec: Spec, chunks: Pieces, token_starts: Positions, token_ends: Positions) -> NDArray[np.int64]:
    """Return the (start, end) of each run of bytes that is in a chunk, but is no part of any token."""
    texts = chunks.texts
    size = len(texts.data)
    lost = _covered(texts.starts, texts.ends, size) & ~_covered(token_starts, token_ends, size)
    tokens = Strings(texts.data, token_starts.astype(np.int64), token_ends.astype(np.int64))
    is_added = np.isin(tokens.starts, texts.starts[chunks.added_tokens >= 0])
    lost |= _merged_over(spec, tokens.take(~is_added))
    return np.flatnonzero(np.diff(lost, prepend=False, append=False)).reshape(-1, 2)


def _merged_over(spec: Spec, tokens: Strings) -> Mask:
    """tokenizers drops a character before it merges, so its neighbours may join: `a€b` can give the token `ab`."""
    lost = np.zeros(len(tokens.data), bool)
    model = spec.model
    drops_first = spec.fallback in (Fallback(before_merging=True), Fallback(before_merging=True, fuse_unknown=True))
    if not drops_first or not isinstance(model, Bpe) or model.continuing_prefix or model.final_suffix:
        return lost
    pieces = _pieces(spec.vocabulary)
    # The text under such a token is longer than the token, and so is no piece itself.
    for place in np.flatnonzero(pieces.find(tokens) < 0).tolist():
        units = Strings.of(_UNITS[model.unit].findall(tokens[place]))
        lost[tokens.starts[place] : tokens.ends[place]] = np.repeat(pieces.find(units) < 0, units.lengths)
    return lost


@per_vocabulary
def _pieces(vocabulary: Vocabulary) -> Index:
    return Index.of(vocabulary.pieces)


def _covered(starts: Positions, ends: Positions, size: int) -> Mask:
    """Which of `size` positions lie in one of these ranges."""
    changes = np.zeros(size + 1, np.int32)
    np.add.at(changes, starts, np.int32(1))
    np.subtract.at(changes, ends, np.int32(1))
    return np.cumsum(changes, out=changes)[:size] > 0
