"""Kernels check no bounds, so every number in a spec is checked here before one sees it."""

import numpy as np
from numpy.typing import ArrayLike

from mergescope.errors import MergescopeError
from mergescope.limits import MAX_MERGES, MAX_STEPS, MAX_TOKEN_BYTES, MAX_TOKENS
from mergescope.spec import Bpe, Spec, Unigram, cuts_by_score
from mergescope.strings import Strings


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise MergescopeError(cause)


def check_strings(strings: Strings, count: int) -> None:
    _require(len(strings.starts) == len(strings.ends) == count, "the vocabulary's columns differ in length")
    if count:
        lengths = strings.lengths
        inside = strings.starts.min() >= 0 and lengths.min() >= 0 and strings.ends.max() <= len(strings.data)
        _require(inside, "a token lies outside the vocabulary's data")
        _require(lengths.max() <= MAX_TOKEN_BYTES, f"a token is longer than the limit of {MAX_TOKEN_BYTES:,} bytes")


def check_ids(ids: ArrayLike, what: str, count: int, lowest: int = 0) -> None:
    values = np.asarray(ids)
    if values.size and not lowest <= values.min() <= values.max() < count:
        wrong = values[(values < lowest) | (values >= count)].flat[0]
        raise MergescopeError(f"{what} has the id {wrong}, but the ids run from 0 to {count - 1}")


def validate(spec: Spec) -> None:
    """Raises MergescopeError if the spec is past a limit, or holds a number that points at nothing."""
    count = len(spec.vocabulary)
    model = spec.model
    fallback = spec.fallback
    scores = spec.vocabulary.scores
    _require(0 < count <= MAX_TOKENS, f"it has {count:,} tokens; the limit is 1 to {MAX_TOKENS:,}")
    _require(len(spec.normalize) + len(spec.split) <= MAX_STEPS, f"it has more than the limit of {MAX_STEPS} steps")
    _require(all(refused.text for refused in spec.special.refused), "a refused text is empty")
    check_strings(spec.vocabulary.pieces, count)
    check_ids([token.id for token in spec.special.tokens], "an added token", count)
    pair = [part.value for part in spec.wrap.pair or () if not isinstance(part.value, str)]
    check_ids([*spec.wrap.before, *spec.wrap.after, *pair], "a token that is added to every text", count)
    check_ids([fallback.unknown_id or 0], "the unknown token", count)
    if fallback.byte_ids is not None:
        _require(len(fallback.byte_ids) == 256, "byte fallback needs one id for each of the 256 bytes")
        check_ids(fallback.byte_ids, "a byte token", count, lowest=-1)
    if cuts_by_score(model):
        _require(scores is not None and len(scores) == count, "it merges by score, but not every token has one")
        _require(scores is not None and not np.isnan(scores).any(), "a token's score is not a number")
    if isinstance(model, Unigram):
        check_strings(model.unknown_pieces, len(model.unknown_piece_scores))
        _require(count + len(model.unknown_pieces) <= MAX_TOKENS, f"it has more than {MAX_TOKENS:,} pieces")
        _require(not np.isnan([model.unknown_score, *model.unknown_piece_scores]).any(), "a score is not a number")
    if isinstance(model, Bpe):
        check_strings(model.symbols, len(model.symbols))
        if model.merges is not None:
            _require(model.merges.shape[1:] == (3,), "each merge needs a left, a right and a result")
            _require(len(model.merges) <= MAX_MERGES, f"it has more than the limit of {MAX_MERGES:,} merges")
            check_ids(model.merges, "a merge", count + len(model.symbols))
