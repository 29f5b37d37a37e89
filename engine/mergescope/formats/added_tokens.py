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
    """Ids that nothing takes become unused tokens. A token keeps any piece that the model has under its id.

    A special token stands for its own text. So does a new ordinary one, unless `decoded` says otherwise.
    """
    if not tokens:
        return vocabulary
    ids = np.array([token.id for token in tokens])
    special = np.array([token.special for token in tokens])
    texts = Strings.of(token.text for token in tokens)
    room = max(0, int(ids.max()) + 1 - len(vocabulary))
    spellings, pieces, contents = (
        Strings(column.data, np.pad(column.starts, (0, room)), np.pad(column.ends, (0, room)))
        for column in (vocabulary.spellings, vocabulary.pieces, vocabulary.contents)
    )
    new = np.array([a != b for a, b in zip(spellings.take(ids), texts, strict=True)])
    if new.any():
        spellings = spellings.replaced(ids[new], texts.take(new))
    if decoded and len(ordinary := np.flatnonzero(new & ~special)):
        texts = texts.replaced(ordinary, decoded([tokens[place] for place in ordinary.tolist()]))
    contents = contents.replaced(ids[new | special], texts.take(new | special))
    kinds = np.pad(vocabulary.kinds, (0, room), constant_values=Kind.UNUSED)
    keeps_kind = ~new & ((kinds[ids] == Kind.UNKNOWN) | ((kinds[ids] == Kind.BYTE) & ~special))
    kinds[ids] = np.where(keeps_kind, kinds[ids], np.where(special, Kind.CONTROL, Kind.USER_DEFINED))
    scores = None if vocabulary.scores is None else np.pad(vocabulary.scores, (0, room))
    return Vocabulary(spellings, pieces, contents, kinds, scores)
