"""What a training run gives: the tokenizer, and a record of each step that led to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.tables.index import packed
from mergescope.kernels.training.pairs import Records
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Spec
from mergescope.strings import Strings
from mergescope.training.assembly import Blueprint, unigram_spec
from mergescope.training.pruning import PruningRound
from mergescope.training.recipes import Recipe
from mergescope.training.texts import TrainingTexts, documents_of


@dataclass(frozen=True, eq=False)
class MergeTraining:
    """A run of BPE or WordPiece. A character vocabulary is a run with no merges."""

    tokenizer: Tokenizer
    recipe: Recipe
    exhausted: bool  # No pair was left before the vocabulary was full.
    replayer: Tokenizer  # Cuts a text by the merges, as training did. For BPE it is `tokenizer`.
    first_merged: int  # Merge `r` made the token with the id `first_merged + r`.
    leaders: (
        Records  # For each merge, the best pairs, the winner first: `left`, `right`, `count`. A count of 0 is padding.
    )

    @property
    def steps(self) -> int:
        """The number of merges."""
        return len(self.leaders)

    def token_texts(self) -> Strings:
        """Every token as a course prints it: plain bytes, with its `##`, `▁` or end-of-word symbol."""
        vocabulary = self.tokenizer.spec.vocabulary
        return vocabulary.contents if self.recipe.units == "bytes" else vocabulary.spellings

    def merge_list(self) -> list[tuple[bytes, bytes]]:
        """The two parts of each merge, in order, written as in `token_texts`."""
        texts = self.token_texts()
        winners = self.leaders[:, 0]
        return list(zip(texts.take(winners["left"]), texts.take(winners["right"]), strict=True))

    def token_curve(self, texts: TrainingTexts) -> NDArray[np.int64]:
        """How many tokens the texts have with no merges, with one, and so on to all of them.

        Each use of a merge saves one token, and the merges that were used can be read off the finished tokens.
        """
        counts = token_counts(self.replayer, texts)
        uses = counts.tolist()
        merges = list(enumerate(self.leaders[:, 0][["left", "right"]].tolist(), self.first_merged))
        for made, (left, right) in reversed(merges):
            uses[left] += uses[made]
            uses[right] += uses[made]
        still_to_save = np.cumsum([0, *(uses[made] for made, _ in reversed(merges))])
        return counts.sum() + still_to_save[::-1]


@dataclass(frozen=True, eq=False)
class UnigramTraining:
    """A run of Unigram."""

    tokenizer: Tokenizer
    recipe: Recipe
    exhausted: bool  # The seed vocabulary was smaller than the size that was asked for.
    seed: Strings
    rounds: list[PruningRound]  # The first has the whole seed, and the last the result.
    blueprint: Blueprint

    @property
    def steps(self) -> int:
        """The number of rounds that removed pieces."""
        return len(self.rounds) - 1

    def tokenizer_of(self, number: int) -> Tokenizer:
        """The tokenizer that one of the rounds started with."""
        return Tokenizer(round_spec(self.blueprint, self.seed, self.rounds[number]))

    def token_curve(self, texts: TrainingTexts) -> NDArray[np.int64]:
        """How many tokens the texts have in each round. They are read once for each."""
        return np.array([token_counts(self.tokenizer_of(number), texts).sum() for number in range(len(self.rounds))])


Training = MergeTraining | UnigramTraining


def round_spec(blueprint: Blueprint, seed: Strings, pruning_round: PruningRound) -> Spec:
    """The spec of one round's vocabulary, with the most probable piece first."""
    order = np.argsort(-pruning_round.scores, kind="stable")
    return unigram_spec(blueprint, packed(seed.take(pruning_round.pieces[order])), pruning_round.scores[order])


def token_counts(tokenizer: Tokenizer, texts: TrainingTexts) -> NDArray[np.int64]:
    """How often each id occurs in the texts, with no BOS or EOS added."""
    counts = np.zeros(tokenizer.vocab_size, np.int64)
    if isinstance(texts, Mapping):
        ids, ends = tokenizer.encode_flat(list(texts), add_special=False)
        np.add.at(counts, ids, np.repeat(np.array(list(texts.values()), np.int64), np.diff(ends, prepend=0)))
        return counts
    for document in documents_of(texts):
        if isinstance(document, str | bytes):
            parts: Iterable[NDArray[np.int32]] = [tokenizer.encode(document, add_special=False)]
        else:
            parts = tokenizer.encode_stream(document, add_special=False)
        for ids in parts:
            np.add.at(counts, ids, 1)
    return counts
