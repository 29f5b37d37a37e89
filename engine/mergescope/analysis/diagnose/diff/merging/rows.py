"""Merges that only one of two tokenizers has, and that can ever apply."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.differences import Difference, and_more, any_texts
from mergescope.analysis.diagnose.diff.merging.order import order_differences
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.diff.merging.tables import MergeTable, Rows, is_plain, merged_alone, table_of
from mergescope.analysis.diagnose.search import Test, both, disagreement
from mergescope.report.prose import quoted
from mergescope.spec import Bpe


def merge_differences(pairing: Pairing) -> Iterator[Difference]:
    a = table_of(pairing.a, pairing.numbers_a, pairing)
    b = table_of(pairing.b, pairing.numbers_b, pairing)
    _, in_a, in_b = np.intersect1d(a.keys, b.keys, assume_unique=True, return_indices=True)
    order = np.argsort(a.priorities[in_a], kind="stable")
    shared_a = a.take(in_a[order])
    shared_b = b.take(in_b[order])
    for table, shared, owner, other in (a, in_a, "A", "B"), (b, in_b, "B", "A"):
        extra = table.take(np.delete(np.arange(len(table.keys)), shared))
        if len(extra.keys) and len((usable := extra.take(_can_apply(pairing, shared_a.rows, extra.rows))).keys):
            yield from _missing(pairing, table, usable, owner, other)
    yield from order_differences(pairing, shared_a, shared_b)


def _can_apply(pairing: Pairing, shared: Rows, extra: Rows) -> NDArray[np.bool_]:
    """If none of the extra rows ends the merging of its result by the shared ones, none can be the first to apply."""
    if not is_plain(pairing):
        return np.ones(len(extra), bool)
    firsts, counts = merged_alone(pairing, shared, extra[:, 2])
    # A part that is a symbol and no token does not show in the ids.
    parts = extra[:, :2]
    hidden = (parts >= pairing.a.vocab_size) & (np.isin(parts, shared[:, 2]) | _are_units(pairing, parts))
    return ((counts == 2) & (firsts == parts).all(axis=1)) | (hidden.any(axis=1) & (firsts[:, 0] != extra[:, 2]))


def _are_units(pairing: Pairing, numbers: Rows) -> NDArray[np.bool_]:
    symbols = pairing.symbols
    model = pairing.a.spec.model
    lead = symbols.data[symbols.starts[numbers]]
    by_character = isinstance(model, Bpe) and model.unit == "character"
    return symbols.lengths[numbers] == (1 + np.searchsorted([0xC0, 0xE0, 0xF0], lead, "right") if by_character else 1)


def _missing(pairing: Pairing, table: MergeTable, usable: MergeTable, owner: str, other: str) -> Iterator[Difference]:
    tokenizer, unshared = (pairing.a, pairing.only_a) if owner == "A" else (pairing.b, pairing.only_b)
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)

    def cause(some: MergeTable, text: str = "") -> str:
        first = pairing.found_in(text, some.rows[:, 2])
        left, right = (quoted(pairing.symbols[number]) for number in some.rows[first, :2])
        rank = "" if model.merges is None else f" (rank {some.priorities[first]:.0f} in {owner})"
        others = and_more(len(some.keys))
        return f"{other} lacks the merge {left} + {right}{rank}{others}"

    def matters(some: MergeTable) -> Test:
        rows = table.take(~np.isin(table.keys, some.keys)).in_order()
        return both(disagreement(tokenizer, tokenizer.replace(model=replace(model, merges=rows))), pairing.differ)

    for_lost_token = np.isin(usable.own[:, 2], unshared)
    for some, topic in (
        (usable.take(for_lost_token), f"tokens that {other} lacks"),
        (usable.take(~for_lost_token), None),
    ):
        if len(some.keys):
            texts = chain(pairing.texts_with(pairing.typed.take(some.rows[:, 2])), any_texts(pairing.a))
            yield Difference("merge", cause(some), texts, matters(some), cause_for=partial(cause, some), topic=topic)
