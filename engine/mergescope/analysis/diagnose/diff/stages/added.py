"""A tokenizer's added tokens, in the form in which they are compared with another's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mergescope.analysis.diagnose.diff.stages.text_stages import TextStages
from mergescope.analysis.diagnose.search import disagreement
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.spelling import METASPACE
from mergescope.formats.stored import stored_gguf
from mergescope.kernels.tables.index import replace_all
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import LLAMA_CPP_RUNTIMES, AddedToken, Kind, Spec, Special
from mergescope.strings import Strings

_MARK = METASPACE.encode()
_ADDED_KINDS = (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED)

TokensById = dict[int, AddedToken]


def comparable_special(tokenizer: Tokenizer, other: Tokenizer, stages: TextStages, exact: bool) -> Special:
    """Unless `exact` is set, this leaves out what only the program or the format makes the tokenizer do."""
    special = tokenizer.spec.special
    if exact:
        needs_two_passes = tokenizer.spec.normalize or _passes_can_meet(special.tokens)
        return special if needs_two_passes else replace(special, tokens=_in_first_pass(special.tokens))

    theirs = _by_id(other)
    own = _by_id(tokenizer)
    own |= _never_looked_for(tokenizer.spec, other.spec, [token for i, token in theirs.items() if i not in own])
    for token_id in _built_by_merging(tokenizer, other, stages, [token for i, token in own.items() if i not in theirs]):
        del own[token_id]
    tokens = tuple(_spelled_like(token, theirs.get(token.id)) for token in own.values())
    if not special.normalize_tokens or not tokenizer.spec.normalize or stages == TextStages(escapes=True):
        tokens = _in_first_pass(tokens)
    return Special(tokens, special.order if special.order == other.spec.special.order else "leftmost")


def retyped_on_loading(spec: Spec, into: Sequence[Kind] = _ADDED_KINDS) -> set[int]:
    """The tokens that llama.cpp moves into or out of some kinds because of their names, whatever the file says."""
    gguf = stored_gguf(spec)
    if gguf is None or spec.about.runtime not in LLAMA_CPP_RUNTIMES:
        return set()
    kinds = spec.vocabulary.kinds
    types = gguf.header.values.get(PREFIX + "token_type")
    stored = types[: len(kinds)] if isinstance(types, np.ndarray) and len(types) >= len(kinds) else Kind.NORMAL
    return set(np.flatnonzero(np.isin(stored, into) != np.isin(kinds, into)).tolist())


def _by_id(tokenizer: Tokenizer) -> TokensById:
    return {token.id: token for token in tokenizer.spec.special.tokens}


def _in_first_pass(tokens: Iterable[AddedToken]) -> tuple[AddedToken, ...]:
    return tuple(token._replace(normalized=False) for token in tokens)


def _passes_can_meet(tokens: tuple[AddedToken, ...]) -> bool:
    """Whether a token of the first pass can take text from one of the second, or change what lies beside it."""
    first = [token.text for token in tokens if not token.normalized]
    second = [token.text for token in tokens if token.normalized]
    if not first or not second:
        return False
    if any(token.lstrip or token.rstrip or token.single_word for token in tokens):
        return True
    return _can_overlap(first, second) or _can_overlap(second, first)


def _can_overlap(earlier: list[bytes], later: list[bytes]) -> bool:
    """Whether one of `later` can start inside one of `earlier`: ([b"the"], [b"hen"]) -> True."""
    starts = {text[:end] for text in later for end in range(1, len(text) + 1)}
    if any(text[start:] in starts for text in earlier for start in range(len(text))):
        return True
    all_earlier = b"\0".join(earlier)
    return any(text in all_earlier for text in later)


def _never_looked_for(spec: Spec, other: Spec, unmatched: list[AddedToken]) -> TokensById:
    """The other's added tokens that this file has as control tokens, which SentencePiece and llama2.c never match."""
    vocabulary = spec.vocabulary
    retyped = retyped_on_loading(spec) | retyped_on_loading(other)
    return {
        token.id: AddedToken(token.id, token.text, token.special)
        for token in unmatched
        if token.id < len(vocabulary)
        and token.text in (vocabulary.contents[token.id], vocabulary.spellings[token.id])
        and (vocabulary.kinds[token.id] in _ADDED_KINDS or token.id in retyped)
    }


def _spelled_like(token: AddedToken, twin: AddedToken | None) -> AddedToken:
    """llama.cpp's converter stores an added token with spaces where the original has ▁."""
    return token._replace(text=twin.text) if twin and twin.text == token.text.replace(_MARK, b" ") else token


def _built_by_merging(
    tokenizer: Tokenizer, other: Tokenizer, stages: TextStages, unmatched: list[AddedToken]
) -> list[int]:
    """The ids of added runs of whitespace, as Gemma has them, that the other tokenizer builds by merging instead."""
    if stages.dummy or stages.cuts or stages.rewrites:
        return []
    ids = []
    for unit, typed in (b"\n", "\n"), (b"\t", "\t"), (_MARK, " "):
        runs = [token for token in unmatched if not token.text.replace(unit, b"") and not token.lstrip | token.rstrip]
        if not runs:
            continue
        if unit == _MARK:  # These match only a typed ▁, since spaces are escaped later.
            stands_alone = stages.escapes
        else:
            stands_alone = not _mixes_with_other_bytes(unit, other.spec.vocabulary.pieces)
        longest = min(max(len(token.text) for token in runs), 256)
        texts = [typed * length for length in range(1, 4 * longest)]
        if stands_alone and not disagreement(tokenizer, other)(texts).any():
            ids += [token.id for token in runs]
    return ids


def _mixes_with_other_bytes(unit: bytes, pieces: Strings) -> bool:
    remaining = replace_all(pieces, unit, b"").lengths
    return bool(((remaining > 0) & (remaining < pieces.lengths)).any())
