"""From an alphabet and its merges to a spec.

Ids run: the rule's reserved tokens, byte tokens if it falls back to them, the alphabet, one token for each merge, and
the user's special tokens.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.display import visible
from mergescope.errors import MergescopeError
from mergescope.formats import spelling
from mergescope.formats.huggingface.parts.assembly import USUAL_ROLES
from mergescope.spec import (
    About,
    AddedToken,
    Bpe,
    Decoding,
    Fallback,
    Kind,
    Lookup,
    PairPart,
    Spec,
    Special,
    Vocabulary,
    Wrap,
)
from mergescope.strings import Strings
from mergescope.training.rules import Rule

_SCHEMES = {
    "ranks": "Byte-level BPE",
    "id-pairs": "Id-pair byte BPE",
    "scores": "BPE by score, with byte fallback",
    "characters": "Character vocabulary",
}


def alphabet_start(rule: Rule) -> int:
    return len(rule.reserved) + (256 if rule.scheme == "scores" else 0)


def assemble(rule: Rule, alphabet: list[bytes], pairs: NDArray[np.int64], special: Sequence[bytes], name: str) -> Spec:
    """`pairs` has each merge's (left, right), as ids."""
    start = alphabet_start(rule)
    byte_ids = np.arange(len(rule.reserved), start, dtype=np.int32)
    texts = [*rule.reserved, *spelling.BYTE_NAMES.take(slice(len(byte_ids))), *alphabet]
    for left, right in pairs.tolist():
        texts.append(texts[left] + texts[right])
    made = np.arange(len(texts) - len(pairs), len(texts))
    marked = dict(enumerate(rule.reserved)) | dict(enumerate(special, len(texts)))
    tokens = Strings.of([*texts, *special])

    roles = {role: i for i, text in reversed(marked.items()) for role, usual in USUAL_ROLES.items() if text in usual}
    kinds = np.full(len(tokens), Kind.NORMAL, np.uint8)
    kinds[list(marked)], kinds[byte_ids] = Kind.CONTROL, Kind.BYTE
    if rule.reserved:
        roles["unk"] = rule.reserved.index(b"<unk>")
        kinds[roles["unk"]] = Kind.UNKNOWN
    if rule.scheme == "id-pairs":
        del marked[roles["unk"]]
    ordinary = kinds == Kind.NORMAL

    spec = Spec(
        About(name, "trained", "mergescope", _SCHEMES[rule.scheme], stop_ids=(roles["eos"],) if "eos" in roles else ()),
        Vocabulary(tokens, tokens.blanked(~ordinary), tokens, kinds),
        Bpe(np.column_stack([pairs, made]).astype(np.int32), "byte", whole_chunks=rule.whole_chunks),
        Special(tuple(AddedToken(token, text) for token, text in marked.items())),
        rule.normalize,
        rule.split,
        roles=roles,
    )
    if rule.scheme == "ranks":
        spellings = spelling.where(ordinary, spelling.spell(tokens), tokens)
        spec = replace(spec, vocabulary=replace(spec.vocabulary, spellings=spellings))
    elif rule.scheme == "scores":
        spec = _by_score(spec, made, byte_ids)
    elif rule.scheme == "characters":
        spec = _by_character(spec)
    if special:
        _check_distinct(spec.vocabulary.spellings)
    return spec


def _by_score(spec: Spec, made: NDArray[np.int64], byte_ids: NDArray[np.int32]) -> Spec:
    """As in SentencePiece, merged tokens score -0, -1, -2 and so on, and the single characters follow."""
    vocabulary = spec.vocabulary
    ordinary = vocabulary.kinds == Kind.NORMAL
    order = np.concatenate([made, np.setdiff1d(np.flatnonzero(ordinary), made)])
    scores = np.zeros(len(vocabulary))
    scores[order] = -np.arange(len(order))
    contents = spelling.where(ordinary, spelling.with_spaces(vocabulary.spellings), vocabulary.spellings)
    return replace(
        spec,
        vocabulary=replace(vocabulary, contents=spelling.with_bytes(contents, byte_ids), scores=scores),
        model=Bpe(None, "character"),
        split=(),
        fallback=Fallback(tuple(byte_ids.tolist()), otherwise="error"),
        wrap=Wrap((spec.roles["bos"],)),
        decoding=Decoding(strip_first_space=True),
    )


def _by_character(spec: Spec) -> Spec:
    bos, eos = spec.roles["bos"], spec.roles["eos"]
    pair = PairPart(bos), PairPart("A"), PairPart(eos), PairPart("B"), PairPart(eos)
    fallback = Fallback(unknown_id=spec.roles["unk"])
    return replace(spec, model=Lookup("character"), split=(), fallback=fallback, wrap=Wrap((bos,), (eos,), pair))


def _check_distinct(spellings: Strings) -> None:
    text, count = Counter(spellings).most_common(1)[0]
    if count > 1:
        raise MergescopeError(
            f"The special token {visible(text)} is spelled as an ordinary token is. Give it a name such as <|end|>."
        )
