"""What the writers share. A writer gives the nearest file that its format can hold, and never judges the result."""

import numpy as np
from numpy.typing import NDArray

from mergescope.formats import spelling
from mergescope.spec import Bpe, ByteAlphabet, Kind, Pattern, Prepend, Replace, Spec, Split, Step
from mergescope.strings import Strings

Merges = NDArray[np.int32]  # (left, right, result) rows, best first. There are none unless the model is BPE.


def on_bytes(spec: Spec) -> bool:
    """Whether the merge stage starts from bytes."""
    return isinstance(spec.model, Bpe) and spec.model.unit == "byte"


def is_byte_level(spec: Spec) -> bool:
    return on_bytes(spec) or ByteAlphabet() in steps_of(spec)


def steps_of(spec: Spec) -> tuple[Step, ...]:
    return *spec.normalize, *spec.split


def has_prefix(spec: Spec) -> bool:
    return any(isinstance(step, Prepend) for step in steps_of(spec))


def space_mark(spec: Spec) -> str:
    """What stands for a space in the pieces: `▁`, or the space itself."""
    for step in steps_of(spec):
        match step:
            case Replace(Pattern(" ", "literal"), mark) | Prepend(mark) if len(mark) == 1:
                return mark
    return " "


def main_split(spec: Spec) -> Split | None:
    """For a format that has room for one pattern at most: the longest."""
    splits = [step for step in spec.split if isinstance(step, Split)]
    return max(splits, key=lambda step: len(step.pattern.source), default=None)


def token_names(spec: Spec, pieces: Strings) -> Strings:
    """A text for every id. An ordinary token has that of `pieces`, which are the spec's as the target spells them."""
    vocabulary = spec.vocabulary
    marker = np.isin(vocabulary.kinds, (Kind.UNKNOWN, Kind.CONTROL)) & (vocabulary.contents.lengths > 0)
    names = spelling.where(pieces.lengths == 0, vocabulary.spellings, pieces)
    names = spelling.where(marker, vocabulary.contents, names)
    if spec.fallback.byte_ids and not on_bytes(spec):
        byte_ids = np.array(spec.fallback.byte_ids)
        named = (byte_ids >= 0) & (vocabulary.kinds[byte_ids] == Kind.BYTE)
        names = names.replaced(byte_ids[named], spelling.BYTE_NAMES.take(named))
    added = spec.special.tokens
    names = names.replaced([token.id for token in added], Strings.of(token.text for token in added))
    gaps = np.flatnonzero(names.lengths == 0)
    return names.replaced(gaps, Strings.of(b"[PAD%d]" % token for token in gaps))


def listed_merges(spec: Spec, merges: Merges, repeated_pair: str) -> Merges:
    """The merges among tokens, with each pair once unless the target settles a repeated pair as the source does."""
    merges = merges[(merges < len(spec.vocabulary)).all(axis=1)]
    if not isinstance(spec.model, Bpe) or spec.model.repeated_pair == repeated_pair:
        return merges
    order = slice(None, None, 1 if spec.model.repeated_pair == "first" else -1)
    rows = merges[order]
    return rows[np.sort(np.unique(rows[:, 0].astype(np.int64) << 32 | rows[:, 1], return_index=True)[1])][order]


def scores_of(spec: Spec, merges: Merges) -> NDArray[np.float32]:
    """Scores by which the highest merges first. Ranks become 0, -1, -2 and so on, and unmerged tokens come last."""
    if spec.vocabulary.scores is not None and getattr(spec.model, "merges", None) is None:
        return spec.vocabulary.scores.astype(np.float32)
    made, ranks = np.unique(listed_merges(spec, merges, "first")[:, 2], return_index=True)
    scores = np.full(len(spec.vocabulary), -len(made), np.float32)
    scores[made[np.argsort(ranks)]] = -np.arange(len(made))
    return scores


def repeated(text: bytes, count: int) -> Strings:
    return Strings.of([text]).take(np.zeros(count, np.int64))


def fields(values: np.ndarray) -> Strings:
    """The bytes of each number, for joining into records."""
    ends = np.arange(1, len(values) + 1) * values.itemsize
    return Strings(np.ascontiguousarray(values).view(np.uint8), ends - values.itemsize, ends)
