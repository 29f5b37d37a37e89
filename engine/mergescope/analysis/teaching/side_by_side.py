"""BPE, WordPiece and Unigram, each allowed to learn as many tokens from the same text."""

from typing import NamedTuple

import numpy as np

from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Kind
from mergescope.training import MODELS, MergeTraining, Training, TrainingTexts, run_training
from mergescope.training.results import token_counts
from mergescope.training.texts import rereadable


class TrainedModel(NamedTuple):
    title: str
    tokenizer: Tokenizer
    learned: list[int]  # The ids beyond its alphabet: merges in their order, or pieces with the most probable first.
    own: list[int]  # Those of them that neither of the other two has.
    training_tokens: int  # How many tokens the training text takes.


def train_all_three(texts: TrainingTexts, learned_tokens: int, name: str = "trained") -> list[TrainedModel]:
    """One tokenizer of each model. All start from characters and split at words, so only the algorithm differs."""
    texts = rereadable(texts)
    bpe = run_training(texts, "sentencepiece", merges=learned_tokens, name=f"{name}-bpe-{learned_tokens}")
    wordpiece = run_training(texts, "wordpiece", merges=learned_tokens, name=f"{name}-wordpiece-{learned_tokens}")
    unigram = run_training(texts, "unigram", merges=learned_tokens, name=f"{name}-unigram-{learned_tokens}")

    runs = (bpe, wordpiece, unigram)
    contents = [_learned_contents(run) for run in runs]
    models = []
    for title, run, learned in zip(MODELS.values(), runs, contents, strict=True):
        others = {text for other in contents if other is not learned for text in other.values()}
        own = [token for token, text in learned.items() if text not in others]
        models.append(
            TrainedModel(title, run.tokenizer, list(learned), own, int(token_counts(run.tokenizer, texts).sum()))
        )
    return models


def _learned_contents(training: Training) -> dict[int, bytes]:
    """What each learned token decodes to. In these terms `▁the` and WordPiece's `the` are the same token."""
    vocabulary = training.tokenizer.spec.vocabulary
    if isinstance(training, MergeTraining):
        ids = list(range(training.first_merged, training.first_merged + len(training.leaders)))
    else:
        ordinary = np.flatnonzero(vocabulary.kinds == Kind.NORMAL).tolist()
        ids = [token for token in ordinary if len(vocabulary.pieces[token].decode()) > 1]
    return {token: vocabulary.contents[token] for token in ids}
