"""Columns that describe every token of a vocabulary, and what builds what."""

from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex
from numpy.typing import NDArray

from mergescope.kernels.tables.index import packed
from mergescope.pipeline.merge_stage import merge_stage_alone
from mergescope.pipeline.remembering import per_vocabulary
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import MergeSteps
from mergescope.spec import Bpe, Kind, Spec, Vocabulary, cuts_by_score
from mergescope.strings import Strings

_NAMED_SCRIPTS = """Latin Greek Cyrillic Armenian Georgian Hebrew Arabic Syriac Thaana Ethiopic Devanagari Bengali
Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala Thai Lao Khmer Myanmar Tibetan Mongolian Cherokee Han
Hangul"""
# A token takes the last class that any of its characters is in, so `(été` is Latin and `食べる` is Kana.
_CLASSES = {
    "Control": r"(?s:.)",
    "Whitespace": r"\s",
    "Punctuation": r"[\p{P}\p{S}\p{M}]",
    "Digits": r"\p{N}",
    "Emoji": r"[\p{Emoji_Presentation}\p{Extended_Pictographic}]",
    "Partial character": "[\udc80-\udcfe]",
    "Other scripts": r"(?V1)[\p{L}--\p{Script=Common}]",
    **{name: rf"\p{{Script={name}}}" for name in _NAMED_SCRIPTS.split()},
    "Kana": r"[\p{Script=Hiragana}\p{Script=Katakana}ー]",
}
SCRIPTS = (*_CLASSES, "Special")
KINDS = {kind: kind.name.lower().replace("_", "-") for kind in Kind}
# What converters call an id for which they found no text.
PLACEHOLDER = regex.compile(r"\[(PAD|EMPTY_)\d+\]|<dummy\d+>")
_SEPARATOR = 0xFF


def kind_name(kind: int) -> str:
    return KINDS.get(kind, "undefined")  # type: ignore[call-overload]


def is_marker(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """The tokens that stand for no ordinary text, such as `<s>`."""
    return np.isin(vocabulary.kinds, [Kind.CONTROL, Kind.UNKNOWN, Kind.UNUSED]) | (vocabulary.contents.lengths == 0)


@per_vocabulary
def shown(vocabulary: Vocabulary) -> Strings:
    """What to call each token: the bytes that it stands for or, if there are none or it is unknown, its spelling."""
    spelled = np.flatnonzero((vocabulary.kinds == Kind.UNKNOWN) | (vocabulary.contents.lengths == 0))
    return vocabulary.contents.replaced(spelled, packed(vocabulary.spellings.take(spelled)))


@per_vocabulary
def scripts(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    """Each token's writing system, or what else it is made of, as an index into `SCRIPTS`."""
    contents = packed(vocabulary.contents)
    data = contents.data[: contents.lengths.sum()]
    # Both bytes are invalid anywhere in UTF-8, so one can stand in for the other while that marks each token's start.
    data = np.insert(np.where(data == _SEPARATOR, np.uint8(0xFE), data), contents.starts, _SEPARATOR)
    text = data.tobytes().decode("utf-8", "surrogateescape")
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    classes = np.maximum.reduceat(_classify(points), np.flatnonzero(points == 0xDC00 + _SEPARATOR))
    classes[is_marker(vocabulary)] = SCRIPTS.index("Special")
    return classes


def script_counts(vocabulary: Vocabulary) -> dict[str, int]:
    """How many tokens each script has, the commonest first."""
    counts = np.bincount(scripts(vocabulary), minlength=len(SCRIPTS))
    return {SCRIPTS[index]: int(counts[index]) for index in np.argsort(-counts, kind="stable") if counts[index]}


def kind_counts(vocabulary: Vocabulary) -> dict[str, int]:
    counts: dict[str, int] = {}
    for kind, count in zip(*np.unique(vocabulary.kinds, return_counts=True), strict=True):
        counts[kind_name(kind)] = counts.get(kind_name(kind), 0) + int(count)
    return counts


def _classify(points: NDArray[np.uint32]) -> NDArray[np.uint8]:
    table = np.zeros(0x110000, np.uint8)
    table[points] = 1
    present = np.flatnonzero(table)
    alphabet = "".join(map(chr, present.tolist()))
    for index, pattern in enumerate(_class_patterns()):
        for run in pattern.finditer(alphabet):
            table[present[run.start() : run.end()]] = index
    return table[points]


@cache
def _class_patterns() -> list[regex.Pattern[str]]:
    return [regex.compile(f"{source}+") for source in _CLASSES.values()]


@per_vocabulary
def _scores_are_ids(vocabulary: Vocabulary) -> bool:
    ids = np.flatnonzero(vocabulary.pieces.lengths)
    return vocabulary.scores is not None and bool((vocabulary.scores[ids] == -ids).all())


def is_ranked_by_id(spec: Spec) -> bool:
    """Whether a merge's rank is the id of its result, as in tiktoken. The spec holds that as a negative score."""
    return isinstance(spec.model, Bpe) and spec.model.merges is None and _scores_are_ids(spec.vocabulary)


_RANKS: WeakKeyDictionary[Bpe, NDArray[np.int32]] = WeakKeyDictionary()


def ranks(tokenizer: Tokenizer) -> NDArray[np.int32] | None:
    """The rank of the first merge that builds each token, or -1. None if the file has no ranks."""
    model = tokenizer.spec.model
    size = tokenizer.vocab_size
    if is_ranked_by_id(tokenizer.spec):
        return np.where(tokenizer.spec.vocabulary.pieces.lengths > 1, np.arange(size, dtype=np.int32), -1)
    if not isinstance(model, Bpe) or model.merges is None:
        return None
    if model not in _RANKS or len(_RANKS[model]) != size:
        results, first = np.unique(model.merges[:, 2], return_index=True)
        is_token = (results >= 0) & (results < size)
        found = np.full(size, -1, np.int32)
        found[results[is_token]] = first[is_token]
        _RANKS[model] = found
    return _RANKS[model]


def scores(tokenizer: Tokenizer) -> NDArray[np.float64] | None:
    """None unless they decide anything. Converters often fill them with one value."""
    used = cuts_by_score(tokenizer.spec.model)
    return tokenizer.spec.vocabulary.scores if used and not is_ranked_by_id(tokenizer.spec) else None


class Family(NamedTuple):
    """Rows of (rank, left, right, result). A number past the vocabulary is a symbol that is not a token."""

    built_by: NDArray[np.int64]
    builds: NDArray[np.int64]


def family(tokenizer: Tokenizer, token_id: int) -> Family:
    """The merges that give a token and those that use it, best first. Both are empty unless the model is BPE."""
    merges = tokenizer.merges() if isinstance(tokenizer.spec.model, Bpe) else np.empty((0, 3), np.int32)
    giving = np.flatnonzero(merges[:, 2] == token_id)
    using = np.flatnonzero((merges[:, 0] == token_id) | (merges[:, 1] == token_id))
    by_id = is_ranked_by_id(tokenizer.spec)
    return Family(*(np.column_stack([merges[rows, 2] if by_id else rows, merges[rows]]) for rows in (giving, using)))


def on_its_own(tokenizer: Tokenizer, token_id: int) -> MergeSteps | None:
    """What the merge stage does to a token's own text, which need not give that token.

    None for a token that cannot be a whole chunk, such as `<s>`, `<0x41>` or `##ing`.
    """
    vocabulary = tokenizer.spec.vocabulary
    model = tokenizer.spec.model
    piece = vocabulary.pieces[token_id]
    prefix = getattr(model, "continuing_prefix", b"")
    suffix = getattr(model, "final_suffix", b"")
    is_part = (prefix and piece.startswith(prefix)) or not piece.endswith(suffix)
    if is_part or vocabulary.kinds[token_id] != Kind.NORMAL:
        return None
    trace = merge_stage_alone(tokenizer).trace(piece.removesuffix(suffix), by_word=False)
    return trace.steps(0) if len(trace.chunks) == 1 else None
