"""A BPE model's merges as a table, so that two models can be compared whether they store merges or scores.

Two facts make the comparison exact:

1. The merges that build a token do not depend on the text around it. So of all the pairs that spell a token, only one
   can ever apply: the last merge made when the token's own text is encoded. With the merges `a b`, `b c`, `ab c` and
   `a bc`, the text `abc` becomes `ab c` and then `abc`, so `a bc` never applies.
2. If two tables cut any text differently, they also do so for a text that one of them cuts into just two tokens.
   So it is enough to try pairs of tokens.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.search import encode_all, forgiving
from mergescope.analysis.merging import has_affixes, merges_only
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe

Rows = NDArray[np.int32]  # One row for each merge, with these columns:
LEFT = 0
RIGHT = 1
RESULT = 2
PARTS = slice(LEFT, RIGHT + 1)


class MergeTable(NamedTuple):
    """One tokenizer's merges. Each field has one entry for each merge."""

    rows: Rows  # In the symbol numbers that both tokenizers share (see `Pairing`).
    priorities: NDArray[np.float64]  # A rank, or minus a score. The lowest goes first.
    keys: NDArray[np.int64]  # The left and right parts packed into one number, for set operations.
    own_rows: Rows  # The same rows, in this tokenizer's own ids.

    def take(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> "MergeTable":
        """Return the merges that some indices or a mask select."""
        return MergeTable(self.rows[which], self.priorities[which], self.keys[which], self.own_rows[which])

    def in_order(self) -> Rows:
        """Return the merges as `Bpe.merges` holds them: in the tokenizer's own ids, sorted by priority."""
        return self.own_rows[np.argsort(self.priorities, kind="stable")]


def table_of(tokenizer: Tokenizer, numbers: NDArray[np.int32], pairing: Pairing) -> MergeTable:
    """Return a tokenizer's merges, with each pair once. `numbers` has the shared number for each of its ids."""
    model = tokenizer.spec.model
    scores = tokenizer.spec.vocabulary.scores
    assert isinstance(model, Bpe)
    own_rows = _scored_rows(tokenizer) if model.merges is None else model.merges
    if model.merges is None and scores is not None:
        priorities = -scores[own_rows[:, RESULT]]
    else:
        priorities = np.arange(len(own_rows), dtype=np.float64)
    rows = numbers[own_rows]
    keys = rows[:, LEFT].astype(np.int64) * len(pairing.symbols) + rows[:, RIGHT]

    # If a pair is listed twice, some runtimes use its first entry and others its last.
    candidates = np.arange(len(rows))
    if model.repeated_pair == "last":
        candidates = candidates[::-1]
    _, first_seen = np.unique(keys[candidates], return_index=True)
    used = candidates[first_seen]

    has_shadowed_symbol = pairing.shadowed[rows[used]].any(axis=1)
    return MergeTable(rows, priorities, keys, own_rows).take(used[~has_shadowed_symbol])


def _scored_rows(tokenizer: Tokenizer) -> Rows:
    """Return the merges that a score-based model implies, where both parts are tokens.

    A character that is not a token has no shared number. Its pairs follow from the tokens, which are compared anyway.
    """
    rows = tokenizer.merges()
    return rows[(rows < tokenizer.vocab_size).all(axis=1)]


def merged_alone(pairing: Pairing, rows: Rows, wanted: NDArray[np.int32]) -> tuple[Rows, NDArray[np.int64]]:
    """Encode each wanted symbol by itself, with A's vocabulary and only the merges in `rows`.

    Returns the first two ids of each symbol, and how many ids it has. Ids past that count mean nothing.
    With only the merge `a b`, the symbol `abc` gives the ids of `ab` and `c`, and the count 2.
    """
    model = pairing.a.spec.model
    assert isinstance(model, Bpe)
    tokenizer = forgiving(merges_only(pairing.a, replace(model, merges=rows)))
    distinct, places = np.unique(wanted, return_inverse=True)
    ids, counts = encode_all(tokenizer, list(pairing.symbols.take(distinct)))
    starts = (np.cumsum(counts) - counts)[places]
    padded_ids = np.append(ids, [-1, -1])  # The last symbol may have fewer than two ids.
    first_two_ids = padded_ids[starts[:, None] + np.arange(2)]
    return first_two_ids, counts[places]


def is_plain_bpe(pairing: Pairing) -> bool:
    """Whether A is BPE with no `##` prefix or `</w>` suffix. Only then can a symbol be encoded by itself."""
    model = pairing.a.spec.model
    return isinstance(model, Bpe) and not has_affixes(model)
