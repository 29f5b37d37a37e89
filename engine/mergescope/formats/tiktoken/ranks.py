"""Byte-level BPE as tiktoken runs it: there is no list of merges, and the pair that spells the best token merges."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.added_tokens import with_added
from mergescope.formats.overrides import tiktoken_split
from mergescope.spec import About, AddedToken, Bpe, Fallback, Kind, Spec, Special, Vocabulary
from mergescope.strings import Strings

SCHEME = "Byte-level BPE"

# If a vocabulary has two of the texts for one role, the one listed later gets the role.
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
    """Return the spec for `tokens`, given in order of id, that are split by `pattern`.

    An empty token is an unused id. Without `scores`, the token with the lower id merges first.
    """
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    ids = {token.text: token.id for token in added}
    is_added = np.isin(np.arange(len(tokens)), list(ids.values()))
    pieces = tokens.blanked(is_added)  # Merging never builds an added token.
    if scores is None:
        scores = np.arange(0, -len(tokens), -1, dtype=np.float64)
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
    """Return the ids that end a text, a turn or a message, each once."""
    ids = [spec.roles[role] for role in ("eos", "eot", "eom") if role in spec.roles]
    return tuple(dict.fromkeys(ids))
