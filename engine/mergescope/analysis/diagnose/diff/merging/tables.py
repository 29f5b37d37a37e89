"""A list of merges, or some scores, in a form in which any two can be compared.

Two facts make this exact. Merges inside a token's span do not depend on the text around it, so of all the pairs that
spell a token, only the one that ends the merging of that token alone can ever apply. And if two tables cut any text
differently, they also do so for a text that one of them cuts into just two tokens.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.search import encode_all
from mergescope.analysis.merging import has_affixes, merges_only
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe

Rows = NDArray[np.int32]


class MergeTable(NamedTuple):
    rows: Rows  # In the pairing's numbers.
    priorities: NDArray[np.float64]  # A rank, or minus a score. The lowest goes first.
    keys: NDArray[np.int64]  # One number for each pair.
    own: Rows  # In its own tokenizer's numbers.

    def take(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> "MergeTable":
        return MergeTable(self.rows[which], self.priorities[which], self.keys[which], self.own[which])

    def in_order(self) -> Rows:
        return self.own[np.argsort(self.priorities, kind="stable")]


def table_of(tokenizer: Tokenizer, numbers: NDArray[np.int32], pairing: Pairing) -> MergeTable:
    model = tokenizer.spec.model
    scores = tokenizer.spec.vocabulary.scores
    assert isinstance(model, Bpe)
    own = _scored_rows(tokenizer) if model.merges is None else model.merges
    ranks = np.arange(len(own), dtype=np.float64)
    priorities = ranks if model.merges is not None or scores is None else -scores[own[:, 2]]
    rows = numbers[own]
    table = MergeTable(rows, priorities, rows[:, 0].astype(np.int64) * len(pairing.symbols) + rows[:, 1], own)
    step = -1 if model.repeated_pair == "last" else 1
    counting = np.arange(len(own))[::step][np.unique(table.keys[::step], return_index=True)[1]]
    return table.take(counting[~pairing.shadowed[rows[counting]].any(axis=1)])


def _scored_rows(tokenizer: Tokenizer) -> Rows:
    """A character that is no token has no number here. Such a pair follows from the tokens, which are compared."""
    rows = tokenizer.merges()
    return rows[(rows < tokenizer.vocab_size).all(axis=1)]


def merged_alone(pairing: Pairing, rows: Rows, wanted: NDArray[np.int32]) -> tuple[Rows, NDArray[np.int64]]:
    """The first two ids, and the count of ids, that some symbols get from A with only these rows."""
    model = pairing.a.spec.model
    assert isinstance(model, Bpe)
    distinct, places = np.unique(wanted, return_inverse=True)
    ids, counts = encode_all(merges_only(pairing.a, replace(model, merges=rows)), list(pairing.symbols.take(distinct)))
    starts = (np.cumsum(counts) - counts)[places]
    return np.append(ids, [-1, -1])[starts[:, None] + np.arange(2)], counts[places]


def is_plain(pairing: Pairing) -> bool:
    return isinstance(model := pairing.a.spec.model, Bpe) and not has_affixes(model)
