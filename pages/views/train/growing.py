"""Tokens that grow merge by merge: a training run played back, and the first N merges of any vocabulary."""

from typing import Any
from uuid import uuid4

import numpy as np

from mergescope import Tokenizer
from mergescope.analysis.explore.growth import growth
from mergescope.training import Training
from pages.components import component, safe, tokens

SHOWN_BYTES = 400


def first_merges(tokenizer: Tokenizer, text: bytes, *, key: str) -> None:
    component.mount("first_merges", _frames(tokenizer, text), key=key)
    if len(text) > SHOWN_BYTES:
        safe.caption(f"Only the first {SHOWN_BYTES} bytes are shown.")


def recording(training: Training, text: bytes, curves: dict[str, np.ndarray]) -> dict[str, Any]:
    """What `playback` draws. `text` is the start of the training text."""
    vocabulary = training.tokenizer.spec.vocabulary
    return _frames(training.tokenizer, text) | {
        "run": uuid4().hex,
        "cut": len(text) > SHOWN_BYTES,
        "labels": [tokens.label(content) for content in vocabulary.contents],
        "first": training.first_merged,
        "shown": training.leaders.shape[1],
        "leaders": training.leaders.ravel(),
        "exhausted": training.exhausted,
        "curves": {name: curve for name, curve in curves.items() if curve[0]},
    }


def playback(recorded: dict[str, Any], *, key: str) -> None:
    component.mount("training", recorded, key=key)


def _frames(tokenizer: Tokenizer, text: bytes) -> dict[str, Any]:
    if len(text) > SHOWN_BYTES:
        # A chunk that is cut short would merge differently.
        start = text[: SHOWN_BYTES + 1]
        text = start.rsplit(None, 1)[0] if len(start.split()) > 1 else start[:-1].decode(errors="ignore").encode()
    frames, total = growth(tokenizer, text)
    return {
        "total": total,
        "cards": tokens.cards(tokenizer, {token for frame in frames for token in frame.ids}),
        "frames": [
            {
                "merges": merges,
                "ids": ids,
                "joined": joined and [tokens.label(part) for part in joined],
                "characters": [] if text.isascii() else tokens.split_characters(tokenizer, ids),
            }
            for merges, ids, joined in frames
        ],
    }
