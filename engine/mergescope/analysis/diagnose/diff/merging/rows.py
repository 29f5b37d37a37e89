"""Merges that only one of two tokenizers has.

An extra merge is often harmless, because the shared merges never leave its two parts side by side. If both tokenizers
have `a b` and then `ab c`, an extra merge `a bc` never applies. Only the merges that can apply are reported.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.differences import Difference, and_more, any_texts
from mergescope.analysis.diagnose.diff.merging.order import order_differences
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.diff.merging.tables import (
    PARTS,
    RESULT,
    MergeTable,
    Rows,
    is_plain_bpe,
    merged_alone,
    table_of,
)
from mergescope.analysis.diagnose.search import Test, both, disagreement
from mergescope.spec import Bpe

_UTF8_LEAD_BYTES = [0xC0, 0xE0, 0xF0]  # The lowest first byte of a character of two, three and four bytes.


def merge_differences(pairing: Pairing) -> Iterator[Difference]:
    """Yield the merges that only A has, then those that only B has, then any difference in the order of the rest."""
    a = table_of(pairing.a, pairing.numbers_a, pairing)
    b = table_of(pairing.b, pairing.numbers_b, pairing)
    _, in_a, in_b = np.intersect1d(a.keys, b.keys, assume_unique=True, return_indices=True)
    order = np.argsort(a.priorities[in_a], kind="stable")
    shared_a = a.take(in_a[order])
    shared_b = b.take(in_b[order])
    for table, shared_places, owner, other in (a, in_a, "A", "B"), (b, in_b, "B", "A"):
        extra = table.take(np.delete(np.arange(len(table.keys)), shared_places))
        if not len(extra.keys):
            continue
        usable = extra.take(_can_apply(pairing, shared_a.rows, extra.rows))
        if len(usable.keys):
            yield from _missing_merges(pairing, table, usable, owner, other)
    yield from order_differences(pairing, shared_a, shared_b)


def _can_apply(pairing: Pairing, shared: Rows, extra: Rows) -> NDArray[np.bool_]:
    """For each extra merge, whether it could be the first extra merge to apply in some text.

    It could if the shared merges, run on the text of its result, stop at exactly its two parts. The extra merge
    `ab c` can apply if they turn `abc` into `ab` and `c`, and cannot if they turn it into `a` and `bc`.
    """
    if not is_plain_bpe(pairing):
        return np.ones(len(extra), bool)
    parts = extra[:, PARTS]
    results = extra[:, RESULT]
    first_two_ids, counts = merged_alone(pairing, shared, results)
    stops_at_parts = (counts == 2) & (first_two_ids == parts).all(axis=1)

    # A part that is not a token does not show in the ids. If such a part can arise, the merge is kept to be safe.
    is_not_token = parts >= pairing.a.vocab_size
    can_arise = np.isin(parts, shared[:, RESULT]) | _are_single_units(pairing, parts)
    has_hidden_part = (is_not_token & can_arise).any(axis=1)
    already_built = first_two_ids[:, 0] == results
    return stops_at_parts | (has_hidden_part & ~already_built)


def _are_single_units(pairing: Pairing, numbers: Rows) -> NDArray[np.bool_]:
    """Whether each symbol is one of the units that merging starts from: one byte, or one character."""
    symbols = pairing.symbols
    model = pairing.a.spec.model
    lengths = symbols.lengths[numbers]
    if isinstance(model, Bpe) and model.unit == "character":
        first_bytes = symbols.data[symbols.starts[numbers]]
        return lengths == 1 + np.searchsorted(_UTF8_LEAD_BYTES, first_bytes, "right")
    return lengths == 1


def _missing_merges(
    pairing: Pairing, table: MergeTable, usable: MergeTable, owner: str, other: str
) -> Iterator[Difference]:
    """Report the `usable` merges of `table`, which the side named `owner` has and the side named `other` lacks."""
    tokenizer = pairing.a if owner == "A" else pairing.b
    unshared_tokens = pairing.only_a if owner == "A" else pairing.only_b
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)
    other_count = len((pairing.b if owner == "A" else pairing.a).merges())

    def cause(merges: MergeTable, text: str = "") -> str:
        if not other_count and len(merges.keys) > 1:
            return f"{other} has no merges at all"
        if model.merges is not None and merges.priorities.min() >= other_count and len(merges.keys) > 1:
            return f"{other}'s list of merges ends after {other_count:,} of {owner}'s {len(model.merges):,}"
        example = pairing.found_in(text, merges.rows[:, RESULT])
        rank = "" if model.merges is None else f" (rank {merges.priorities[example]:.0f} in {owner})"
        return f"{other} lacks the merge {pairing.merge_label(merges.rows[example])}{rank}{and_more(len(merges.keys))}"

    def matters(merges: MergeTable) -> Test:
        remaining = table.take(~np.isin(table.keys, merges.keys)).in_order()
        without_merges = tokenizer.replace(model=replace(model, merges=remaining))
        return both(disagreement(tokenizer, without_merges), pairing.differ)

    # A merge that builds a token which the other side lacks has the same cause as that missing token.
    builds_unshared_token = np.isin(usable.own_rows[:, RESULT], unshared_tokens)
    groups = [
        (usable.take(builds_unshared_token), f"tokens that {other} lacks"),
        (usable.take(~builds_unshared_token), None),
    ]
    for merges, topic in groups:
        if not len(merges.keys):
            continue
        results = pairing.typed.take(merges.rows[:, RESULT])
        texts = chain(pairing.texts_with(results), any_texts(pairing.a))
        yield Difference("merge", cause(merges), texts, matters(merges), cause_for=partial(cause, merges), topic=topic)
