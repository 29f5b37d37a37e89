"""Added tokens, entered in a vocabulary."""

from collections.abc import Callable, Sequence

import numpy as np

from mergescope.spec import AddedToken, Kind, Vocabulary
from mergescope.strings import Strings


def with_added(
    vocabulary: Vocabulary,
    tokens: Sequence[AddedToken],
    decoded: Callable[[Sequence[AddedToken]], Strings] | None = None,
) -> Vocabulary:
    """Return the vocabulary with the added tokens in it. Any ids that they skip become unused tokens.

    A token keeps the piece that the model has under its id. A special token decodes to its own text. So does a new
    ordinary token, unless `decoded` is given to say what such tokens decode to.
    """
    if not tokens:
        return vocabulary
    ids = np.array([token.id for token in tokens])
    is_special = np.array([token.special for token in tokens])
    texts = Strings.of(token.text for token in tokens)
    extra_ids = max(0, int(ids.max()) + 1 - len(vocabulary))

    spellings = _padded(vocabulary.spellings, extra_ids)
    is_new = np.array([spelling != text for spelling, text in zip(spellings.take(ids), texts, strict=True)])
    if is_new.any():
        spellings = spellings.replaced(ids[is_new], texts.take(is_new))

    new_ordinary = np.flatnonzero(is_new & ~is_special)
    if decoded and len(new_ordinary):
        texts = texts.replaced(new_ordinary, decoded([tokens[place] for place in new_ordinary.tolist()]))
    gets_content = is_new | is_special
    contents = _padded(vocabulary.contents, extra_ids).replaced(ids[gets_content], texts.take(gets_content))

    kinds = np.pad(vocabulary.kinds, (0, extra_ids), constant_values=Kind.UNUSED)
    is_unknown = kinds[ids] == Kind.UNKNOWN
    is_ordinary_byte = (kinds[ids] == Kind.BYTE) & ~is_special
    keeps_kind = ~is_new & (is_unknown | is_ordinary_byte)
    added_kinds = np.where(is_special, Kind.CONTROL, Kind.USER_DEFINED)
    kinds[ids] = np.where(keeps_kind, kinds[ids], added_kinds)

    scores = None if vocabulary.scores is None else np.pad(vocabulary.scores, (0, extra_ids))
    return Vocabulary(spellings, _padded(vocabulary.pieces, extra_ids), contents, kinds, scores)


def _padded(strings: Strings, count: int) -> Strings:
    """Return the strings followed by `count` empty ones."""
    return Strings(strings.data, np.pad(strings.starts, (0, count)), np.pad(strings.ends, (0, count)))
