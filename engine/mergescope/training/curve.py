"""Tokens against merges."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mergescope.training.trainer import Training


def token_curve(training: Training, texts: Iterable[str | bytes]) -> NDArray[np.int64]:
    """How many tokens the texts have with no merges, with one, and so on to all of them.

    Each use of a merge saves one token, and the merges that were used can be read off the finished tokens.
    """
    tokenizer = training.tokenizer
    counts = np.zeros(tokenizer.vocab_size, np.int64)
    for text in texts:
        np.add.at(counts, tokenizer.encode(text, add_special=False), 1)
    uses, first = counts.tolist(), training.first_merged
    for made, (left, right) in reversed(list(enumerate(training.leaders[:, 0, :2].tolist(), first))):
        uses[left] += uses[made]
        uses[right] += uses[made]
    still_to_save = np.cumsum([0, *reversed(uses[first : first + len(training.leaders)])])
    return counts.sum() + still_to_save[::-1]
