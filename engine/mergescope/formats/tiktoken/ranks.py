"""Byte-level BPE as tiktoken runs it: there is no list of merges, and the pair that spells the best token merges."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.added_tokens import with_added
from mergescope.formats.overrides import tiktoken_split
from mergescope.spec import About, AddedToken, Bpe, Fallback, Kind, Spec, Special, Vocabulary
from mergescope.strings import Strings

SCHEME = "Byte-level BPE"

# Of two texts for one role, the later wins.
_ROLE_TEXTS = {
    b"<|begin_of_text|>": "bos",
    b"<|endoftext|>": "eos",
    b"<|end_of_text|>": "eos",
    b"<|eot_id|>": "eot",
    b"<|eot|>": "eot",
    b"<|im_end|>": "eot",
    b"<|return|>": "eot",
    b"<|call|>": "eom",
    b"<|eom_id|>": "eom",
    b"<|eom|>": "eom",
}


def rank_bpe(
    about: About,
    tokens: Strings,
    pattern: str | None,
    added: Sequence[AddedToken] = (),
    scores: NDArray[np.float64] | None = None,
) -> Spec:
    """The spec for tokens in order of id. An empty token is an unused id. Without scores, the lower id merges first."""
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    ids = {token.text: token.id for token in added}
    pieces = tokens.blanked(np.isin(np.arange(len(tokens)), list(ids.values())))
    scores = np.arange(0, -len(tokens), -1, dtype=np.float64) if scores is None else scores
    return Spec(
        about,
        with_added(Vocabulary(tokens, pieces, tokens, kinds, scores), added),
        Bpe(None, "byte", whole_chunks="always"),
        Special(tuple(added)),
        split=() if pattern is None else tiktoken_split(pattern),
        fallback=Fallback(otherwise="error"),
        roles={role: ids[text] for text, role in _ROLE_TEXTS.items() if text in ids},
    )


def stop_ids(spec: Spec) -> tuple[int, ...]:
    return tuple(dict.fromkeys(spec.roles[role] for role in ("eos", "eot", "eom") if role in spec.roles))
