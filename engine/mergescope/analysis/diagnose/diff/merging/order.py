"""Whether the merges that two tokenizers share come in orders that can be told apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.differences import Difference, any_texts
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.diff.merging.tables import MergeTable, Rows, is_plain, merged_alone
from mergescope.analysis.diagnose.search import disagreement
from mergescope.analysis.merging import merges_only
from mergescope.kernels.tables.index import joined
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.report.prose import quoted
from mergescope.spec import Bpe
from mergescope.strings import NO_STRINGS, Strings

_MOST_PAIRED = 300
_MOST_TRACED = 2000
_MOST_DISPLACED = 50


def order_differences(pairing: Pairing, a: MergeTable, b: MergeTable) -> Iterator[Difference]:
    """The tables have the same rows, in A's order."""
    for can_apply in _can_be_built, _ends_its_token:
        if np.array_equal(_places(a), _places(b)):
            return
        kept = can_apply(pairing, a, b)
        a = a.take(kept)
        b = b.take(kept)
    yield from _reordered(pairing, a, b)


def _can_be_built(pairing: Pairing, a: MergeTable, b: MergeTable) -> NDArray[np.bool_]:
    """Whether each row's result may ever be built."""
    rows = a.rows
    if not is_plain(pairing):
        return np.ones(len(rows), bool)
    return (merged_alone(pairing, rows, rows[:, 2])[1] == 1) | (rows[:, 2] >= pairing.a.vocab_size)


def _places(table: MergeTable) -> NDArray[np.int64]:
    """Each row's place in the order. Ties share one, as do neighbours with one result, since they never compete."""
    order = np.argsort(table.priorities, kind="stable")
    steps = (np.diff(table.priorities[order]) != 0) & (np.diff(table.rows[order, 2]) != 0)
    places = np.zeros(len(order), np.int64)
    places[order[1:]] = np.cumsum(steps)
    return places


def _ends_its_token(pairing: Pairing, a: MergeTable, b: MergeTable) -> NDArray[np.bool_]:
    """Where the rows of one result lie apart in the order, only the one that can apply counts."""
    results = a.rows[:, 2]
    scattered = set[int]()
    for places in _places(a), _places(b):
        spots = np.unique(results.astype(np.int64) * len(places) + places) // len(places)
        scattered.update(spots[1:][np.diff(spots) == 0].tolist())
    kept = np.ones(len(results), bool)
    if len(scattered) <= _MOST_TRACED and is_plain(pairing):
        bare = merges_only(pairing.a)
        rows = np.flatnonzero(np.isin(results, list(scattered)))
        steps = {result: bare.trace(pairing.symbols[result], by_word=False).steps(0) for result in scattered}
        cuts = {
            result: w.merges[-1].winner.middle for result, w in steps.items() if isinstance(w, Merging) and w.merges
        }
        kept[rows] = pairing.symbols.lengths[a.rows[rows, 0]] == [cuts.get(result) for result in results[rows].tolist()]
    return kept


def _pairs_that_differ(pairing: Pairing, a: MergeTable, b: MergeTable) -> Strings | None:
    """If the orders differ only over a short stretch, every pair of its tokens on which that matters."""
    places_a = _places(a)
    places_b = _places(b)
    moved_from_start = places_a != places_b
    moved_from_end = places_a - places_a.max() != places_b - places_b.max()
    early = places_a < np.minimum(places_a, places_b)[moved_from_start].min()
    last = np.maximum(places_a, places_b - places_b.max() + places_a.max())[moved_from_end].max(initial=-1)
    late = places_a > last
    stretch = a.rows[~early & ~late]
    # The stretch must run as one phase: no earlier merge builds on it, and it builds on no later one.
    tangled = np.isin(a.rows[early, :2], stretch[:, 2]).any() or np.isin(a.rows[~late, :2], a.rows[late, 2]).any()
    if tangled or not is_plain(pairing) or not 0 < len(involved := np.unique(stretch)) <= _MOST_PAIRED:
        return None
    columns = [each.ravel() for each in np.meshgrid(involved, involved)]
    pairs, typed = (joined(*map(texts.take, columns)) for texts in (pairing.symbols, pairing.typed))
    differ = disagreement(
        _without_late_merges(pairing.a, a, late), _without_late_merges(pairing.b, b, late), pairing.b_to_a
    )
    return typed.take(differ(list(pairs)))


def _without_late_merges(tokenizer: Tokenizer, table: MergeTable, late: NDArray[np.bool_]) -> Tokenizer:
    """The merge stage without its late merges, which could hide a difference in a short text."""
    model = tokenizer.spec.model
    vocabulary = tokenizer.spec.vocabulary
    assert isinstance(model, Bpe)
    if model.merges is not None:
        return merges_only(tokenizer, replace(model, merges=table.take(~late).in_order()))
    pieces = vocabulary.pieces.blanked(np.isin(np.arange(len(vocabulary)), table.own[late, 2]))
    return merges_only(tokenizer.replace(vocabulary=replace(vocabulary, pieces=pieces)))


def _reordered(pairing: Pairing, a: MergeTable, b: MergeTable) -> Iterator[Difference]:
    places_a = _places(a)
    places_b = _places(b)
    if not (moved := places_a != places_b).any():
        return
    differing = _pairs_that_differ(pairing, a, b)
    if differing is not None and not len(differing):
        return
    displaced = a.rows[np.argsort(-np.abs(places_a - places_b), kind="stable")[: min(_MOST_DISPLACED, moved.sum())]]
    texts = chain(
        pairing.texts_with(differing or NO_STRINGS),
        _competing_texts(pairing, a.rows, displaced),
        any_texts(pairing.a),
        pairing.beside_tokens(pairing.typed.take(displaced[:1, 2])),
    )
    cause = partial(_order_cause, pairing, a, b, displaced)
    yield Difference("merge", cause(), texts, pairing.differ, cause_for=cause)


def _competing_texts(pairing: Pairing, rows: Rows, displaced: Rows) -> Iterator[Sequence[str]]:
    """Texts in which a displaced merge and another want the same symbol."""
    texts = []
    for left, right, result in displaced:
        whole = pairing.typed[result]
        texts += [whole, *(before + whole for before in pairing.typed.take(rows[rows[:, 1] == left, 0]))]
        texts += [whole + after for after in pairing.typed.take(rows[rows[:, 0] == right, 1])]
    yield from pairing.texts_with(Strings.of(texts))


def _order_cause(pairing: Pairing, a: MergeTable, b: MergeTable, displaced: Rows, text: str = "") -> str:
    for name, table in ("B", b), ("A", a):
        if (table.priorities == np.median(table.priorities)).mean() > 0.99:
            return f"{name}'s scores are all equal, so it merges from left to right"
    left, right = (quoted(pairing.symbols[number]) for number in displaced[pairing.found_in(text, displaced[:, 2]), :2])
    return f"A and B put their merges in different orders, {left} + {right} among them"
