"""A training run as the data that training.js plays back."""

from collections.abc import Mapping
from itertools import islice
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from mergescope import Tokenizer
from mergescope.analysis.teaching.answer_key import rule_of, telling_pieces
from mergescope.corpus import Corpus
from mergescope.training import TIE_RULES, MergeTraining, Training, UnigramTraining
from mergescope.training.pruning import PruningRound
from pages.components import component, tokens
from pages.views.train.growing import SHOWN_BYTES, merge_frames, shown_start

Curves = dict[str, NDArray[np.int64]]  # For each text, its tokens after each step.
Sample = tuple[bytes, int | None]  # A text to draw, with its count if it is from a table.

LEADERS = 6
_MOST_SAMPLES = 12
_LONGEST_UNSEEN = 40  # A longer one is counted, but not drawn.
_MOST_PROBABLE = 40


def draw(recorded: dict[str, Any]) -> None:
    component.mount("training", recorded, key="training-playback")


def recording(
    training: Training, source: list[bytes] | dict[str, int] | Corpus, unseen: bytes, curves: Curves
) -> dict[str, Any]:
    """What `draw` takes. `source` is what the run was trained on."""
    samples, is_whole = _samples(source)
    texts = [text for text, _ in samples]
    if 0 < len(unseen) <= _LONGEST_UNSEEN:
        texts.append(unseen)
    steps = _merges(training, texts) if isinstance(training, MergeTraining) else _rounds(training, texts)
    return steps | {
        "run": uuid4().hex,
        "model": training.recipe.model,
        "last": training.steps,
        "rule": rule_of(training),
        "spelled": training.recipe.units != "bytes",
        "isWhole": is_whole,
        "counts": [count for _, count in samples],
        "hasUnseen": len(texts) > len(samples),
        "curves": curves,
    }


def _samples(source: list[bytes] | dict[str, int] | Corpus) -> tuple[list[Sample], bool]:
    """The first words or documents, and whether they are the whole text."""
    if isinstance(source, Mapping):
        words = islice(source.items(), _MOST_SAMPLES)
        return [(shown_start(word.encode()), count) for word, count in words], len(source) <= _MOST_SAMPLES
    documents = (text for block in source.blocks() for text in block.texts) if isinstance(source, Corpus) else source
    samples: list[Sample] = []
    size = 0
    for document in filter(None, documents):
        size += len(document)
        if samples and (size > SHOWN_BYTES or len(samples) == _MOST_SAMPLES):
            return samples, False
        samples.append((shown_start(document), None))
    return samples, size <= SHOWN_BYTES


def _merges(training: MergeTraining, texts: list[bytes]) -> dict[str, Any]:
    columns = ["left", "right", "count"]
    if training.recipe.model == "wordpiece":
        columns += ["left_count", "right_count"]
    return {
        "texts": [merge_frames(training.replayer, text) for text in texts],
        "labels": [tokens.label(text) for text in training.token_texts()],
        "first": training.first_merged,
        "shown": training.leaders.shape[1],
        "leaders": {column: training.leaders[column].flatten() for column in columns},
        "tieRule": training.recipe.tie_rule,
        "tieWinner": TIE_RULES[training.recipe.tie_rule],
        "leastCount": training.recipe.least_count,
        "exhausted": training.exhausted,
    }


def _rounds(training: UnigramTraining, texts: list[bytes]) -> dict[str, Any]:
    rounds = []
    for number, pruning in enumerate(training.rounds):
        tokenizer = training.tokenizer_of(number)
        removed = set(training.seed.take(pruning.pieces[pruning.removed]))
        rounds.append(
            {
                "size": tokenizer.vocab_size,
                "loss": pruning.loss,
                "removed": len(pruning.removed),
                "candidates": _described(training, pruning, telling_pieces(pruning)),
                "probable": _described(training, pruning, np.argsort(-pruning.scores, kind="stable")[:_MOST_PROBABLE]),
                "texts": [_cut(tokenizer, text, removed) for text in texts],
            }
        )
    assert training.recipe.pruning is not None
    return {"rounds": rounds, "estimates": training.recipe.pruning.estimates}


def _cut(tokenizer: Tokenizer, text: bytes, removed: set[bytes]) -> dict[str, Any]:
    """A text's tokens in one round, with the places of those that the round removes."""
    ids = tokenizer.encode(text, add_special=False)
    pieces = tokenizer.spec.vocabulary.pieces.take(ids)
    return tokens.strip_data(tokenizer, ids) | {
        "removed": [place for place, piece in enumerate(pieces) if piece in removed]
    }


def _described(training: UnigramTraining, pruning: PruningRound, places: NDArray[np.int64]) -> list[dict[str, Any]]:
    """Some of a round's pieces."""
    is_removed = np.isin(places, pruning.removed).tolist()
    return [
        {
            "label": tokens.label(training.seed[pruning.pieces[place]]),
            "probability": float(np.exp(pruning.scores[place])),
            "cost": float(pruning.costs[place]),
            "isRemoved": removed,
        }
        for place, removed in zip(places, is_removed, strict=True)
    ]
