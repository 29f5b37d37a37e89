"""A tokenizer's added tokens, without what only its runtime or its format makes it do differently from another."""

from dataclasses import replace

import numpy as np

from mergescope.analysis.diagnose.diff.stages.text_stages import Front, front_of
from mergescope.analysis.diagnose.search import disagreement
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.spelling import METASPACE
from mergescope.formats.stored import (
    stored_gguf,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import AddedToken, Kind, Spec, Special

_MARK = METASPACE.encode()
_ADDED_KINDS = [Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED]


def levelled_special(tokenizer: Tokenizer, other: Tokenizer) -> Special:
    spec = tokenizer.spec
    own, theirs = ({token.id: token for token in each.spec.special.tokens} for each in (tokenizer, other))
    vocabulary = spec.vocabulary
    retyped = _retyped_on_loading(spec) | _retyped_on_loading(other.spec)
    for i, token in theirs.items():
        if i not in own and i < len(vocabulary) and token.text in (vocabulary.contents[i], vocabulary.spellings[i]):
            # SentencePiece and llama2.c never look for their control tokens.
            unparsed = vocabulary.kinds[i] in _ADDED_KINDS
            own |= {i: AddedToken(i, token.text, token.special)} if unparsed or i in retyped else {}
    for i in _needless(tokenizer, other, [token for i, token in own.items() if i not in theirs]):
        del own[i]
    # The second pass is no different from the first if nothing comes between them.
    one_pass = front_of(replace(spec, split=()))._replace(escapes=False) == Front() or not spec.special.normalize_tokens
    tokens = tuple(_levelled_token(token, theirs.get(i), one_pass) for i, token in own.items())
    return Special(tokens, spec.special.order if spec.special.order == other.spec.special.order else "leftmost")


def _levelled_token(token: AddedToken, twin: AddedToken | None, one_pass: bool) -> AddedToken:
    if twin and twin.text == token.text.replace(_MARK, b" "):
        token = token._replace(text=twin.text)  # As llama.cpp's converter stores it.
    return token._replace(normalized=False) if one_pass or (twin and twin.normalized) else token


def _retyped_on_loading(spec: Spec) -> set[int]:
    gguf, kinds = stored_gguf(spec), spec.vocabulary.kinds
    if gguf is None or spec.about.runtime != "llama.cpp":
        return set()
    types = gguf.header.values.get(PREFIX + "token_type")
    stored = types[: len(kinds)] if isinstance(types, np.ndarray) and len(types) >= len(kinds) else Kind.NORMAL
    return set(np.flatnonzero(np.isin(stored, _ADDED_KINDS) != np.isin(kinds, _ADDED_KINDS)).tolist())


def _needless(tokenizer: Tokenizer, other: Tokenizer, unmatched: list[AddedToken]) -> list[int]:
    """Added runs of whitespace, as Gemma has them, that the other tokenizer builds by merging instead."""
    front, needless = front_of(tokenizer.spec), []
    for unit, typed in (b"\n", "\n"), (b"\t", "\t"), (_MARK, " "):
        runs = [token for token in unmatched if not token.text.replace(unit, b"") and not token.lstrip | token.rstrip]
        if not runs or front.dummy or front.cuts or front.changes:
            continue
        if unit == _MARK:  # These match only a typed ▁, since spaces are escaped later.
            alone = front.escapes
        else:
            alone = not any(unit in piece and piece.strip(unit) for piece in other.spec.vocabulary.pieces)
        lengths = range(1, 4 * min(max(len(token.text) for token in runs), 256))
        if alone and not disagreement(tokenizer, other)([typed * length for length in lengths]).any():
            needless += [token.id for token in runs]
    return needless
