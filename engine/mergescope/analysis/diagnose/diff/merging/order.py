"""Whether two tokenizers put their shared merges in orders that give different ids.

Order matters only between merges that compete for a symbol. Swapping `a b` with `b c` changes how `abc` is cut, but
swapping `a b` with `c d` changes nothing. So merges that can never apply are dropped first. If the orders still differ,
the tokenizers are tried on texts in which the displaced merges compete.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.diff.differences import Difference, any_texts
from mergescope.analysis.diagnose.diff.merging.pairing import Pairing
from mergescope.analysis.diagnose.diff.merging.tables import (
    LEFT,
    PARTS,
    RESULT,
    RIGHT,
    MergeTable,
    Rows,
    is_plain_bpe,
    merged_alone,
)
from mergescope.analysis.diagnose.search import disagreement
from mergescope.analysis.merging import merges_only
from mergescope.kernels.tables.index import joined
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging
from mergescope.spec import Bpe
from mergescope.strings import NO_STRINGS, Strings

_MOST_PAIRED = 300  # The most symbols of which every pair is tried.
_MOST_TRACED = 2000  # The most tokens whose merging is traced step by step.
_MOST_DISPLACED = 50  # The most displaced merges for which texts are made.


def order_differences(pairing: Pairing, a: MergeTable, b: MergeTable) -> Iterator[Difference]:
    """Yield a difference if the two orders may give different ids. The tables have the same rows, in A's order."""
    for can_apply in _result_can_be_built, _is_last_merge_of_result:
        if np.array_equal(_places(a), _places(b)):
            return
        kept = can_apply(pairing, a, b)
        a = a.take(kept)
        b = b.take(kept)
    yield from _reordered(pairing, a, b)


def _result_can_be_built(pairing: Pairing, a: MergeTable, b: MergeTable) -> NDArray[np.bool_]:
    """For each merge, whether merging the text of its result may end in that one token."""
    if not is_plain_bpe(pairing):
        return np.ones(len(a.rows), bool)
    results = a.rows[:, RESULT]
    _, counts = merged_alone(pairing, a.rows, results)
    is_not_token = results >= pairing.a.vocab_size  # Such a result does not show in the ids, so it is kept.
    return (counts == 1) | is_not_token


def _places(table: MergeTable) -> NDArray[np.int64]:
    """Return each merge's place in the order: the priorities 7, 2, 2 and 9 give the places 1, 0, 0 and 2.

    Neighbours with the same result also share a place, since they never compete.
    """
    order = np.argsort(table.priorities, kind="stable")
    priority_changes = np.diff(table.priorities[order]) != 0
    result_changes = np.diff(table.rows[order, RESULT]) != 0
    places = np.zeros(len(order), np.int64)
    places[order[1:]] = np.cumsum(priority_changes & result_changes)
    return places


def _is_last_merge_of_result(pairing: Pairing, a: MergeTable, b: MergeTable) -> NDArray[np.bool_]:
    """For each merge, False if its result is known to be built by another merge.

    If `ab c` and `a bc` lie far apart in the order, only the place of the one that really builds `abc` counts.
    Tracing is slow, so it is done only for results whose merges lie apart.
    """
    results = a.rows[:, RESULT]
    scattered = _results_in_several_places(results, _places(a)) | _results_in_several_places(results, _places(b))
    kept = np.ones(len(results), bool)
    if len(scattered) > _MOST_TRACED or not is_plain_bpe(pairing):
        return kept

    merge_stage = merges_only(pairing.a)
    last_cuts = {}  # For each result, the length of the left part in the merge that completes it.
    for result in scattered:
        steps = merge_stage.trace(pairing.symbols[result], by_word=False).steps(0)
        if isinstance(steps, Merging) and steps.merges:
            last_cuts[result] = steps.merges[-1].winner.middle

    rows = np.flatnonzero(np.isin(results, list(scattered)))
    left_lengths = pairing.symbols.lengths[a.rows[rows, LEFT]]
    kept[rows] = left_lengths == [last_cuts.get(result) for result in results[rows].tolist()]
    return kept


def _results_in_several_places(results: NDArray[np.int32], places: NDArray[np.int64]) -> set[int]:
    """The results 5, 5, 8 and 8 at the places 0, 0, 1 and 2 give {8}."""
    # Each result and its place are packed into one number, so that `unique` leaves one entry for each such pair.
    distinct_pairs = np.unique(results.astype(np.int64) * len(places) + places)
    sorted_results = distinct_pairs // len(places)
    is_repeat = np.diff(sorted_results) == 0
    return set(sorted_results[1:][is_repeat].tolist())


def _early_and_late(a: MergeTable, b: MergeTable) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return masks of the merges before, and after, the stretch in which the two orders differ.

    For the orders `p q r s` and `p r q s`, the merge `p` is early and `s` is late.
    """
    places_a = _places(a)
    places_b = _places(b)
    first_moved = np.minimum(places_a, places_b)[places_a != places_b].min()
    # Ties can give the orders different numbers of places, so B's are shifted until both end at the same place.
    shifted_b = places_b - places_b.max() + places_a.max()
    last_moved = np.maximum(places_a, shifted_b)[places_a != shifted_b].max(initial=-1)
    return places_a < first_moved, places_a > last_moved


def _pairs_that_differ(pairing: Pairing, a: MergeTable, b: MergeTable) -> Strings | None:
    """Try every pair of symbols from the stretch in which the orders differ, and return those that get different ids.

    An empty result proves that the order does not matter. None means that this method cannot tell.
    """
    early, late = _early_and_late(a, b)
    stretch = a.rows[~early & ~late]
    # The stretch must run as one phase: after all the early merges, and before all the late ones.
    early_needs_stretch = np.isin(a.rows[early, PARTS], stretch[:, RESULT]).any()
    if early_needs_stretch:
        return None
    others_need_late = np.isin(a.rows[~late, PARTS], a.rows[late, RESULT]).any()
    if others_need_late or not is_plain_bpe(pairing):
        return None
    involved = np.unique(stretch)
    if not 0 < len(involved) <= _MOST_PAIRED:
        return None

    lefts = np.tile(involved, len(involved))
    rights = np.repeat(involved, len(involved))
    pairs = joined(pairing.symbols.take(lefts), pairing.symbols.take(rights))
    typed_pairs = joined(pairing.typed.take(lefts), pairing.typed.take(rights))
    shortened_a = _without_late_merges(pairing.a, a, late)
    shortened_b = _without_late_merges(pairing.b, b, late)
    differ = disagreement(shortened_a, shortened_b, pairing.b_to_a)
    return typed_pairs.take(differ(list(pairs)))


def _without_late_merges(tokenizer: Tokenizer, table: MergeTable, late: NDArray[np.bool_]) -> Tokenizer:
    """The merge stage without its late merges, which could hide a difference in a short text."""
    model = tokenizer.spec.model
    vocabulary = tokenizer.spec.vocabulary
    assert isinstance(model, Bpe)
    if model.merges is not None:
        return merges_only(tokenizer, replace(model, merges=table.take(~late).in_order()))
    # A score-based model has no list of merges. Removing a token removes the merges that build it.
    is_late_result = np.isin(np.arange(len(vocabulary)), table.own_rows[late, RESULT])
    pieces = vocabulary.pieces.blanked(is_late_result)
    return merges_only(tokenizer.replace(vocabulary=replace(vocabulary, pieces=pieces)))


def _reordered(pairing: Pairing, a: MergeTable, b: MergeTable) -> Iterator[Difference]:
    """Yield the difference in order with texts that may show it, unless it is proved not to matter."""
    distances = np.abs(_places(a) - _places(b))
    moved_count = np.count_nonzero(distances)
    if not moved_count:
        return
    differing = _pairs_that_differ(pairing, a, b)
    if differing is not None and not len(differing):
        return
    furthest_first = np.argsort(-distances, kind="stable")
    displaced = a.rows[furthest_first[: min(_MOST_DISPLACED, moved_count)]]
    texts = chain(
        pairing.texts_with(differing or NO_STRINGS),
        _competing_texts(pairing, a.rows, displaced),
        any_texts(pairing.a),
        pairing.beside_tokens(pairing.typed.take(displaced[:1, RESULT])),
    )
    cause = partial(_order_cause, pairing, a, b, displaced)
    yield Difference("merge", cause(), texts, pairing.differ, cause_for=cause)


def _competing_texts(pairing: Pairing, rows: Rows, displaced: Rows) -> Iterator[Sequence[str]]:
    """Yield texts in which a displaced merge and another want the same symbol.

    For the displaced merge `b c`, the merges `a b` and `c d` give `bc`, `abc` and `bcd`.
    """
    texts = []
    for left, right, result in displaced:
        merged = pairing.typed[result]
        left_rivals = pairing.typed.take(rows[rows[:, RIGHT] == left, LEFT])
        right_rivals = pairing.typed.take(rows[rows[:, LEFT] == right, RIGHT])
        texts.append(merged)
        texts += [rival + merged for rival in left_rivals]
        texts += [merged + rival for rival in right_rivals]
    yield from pairing.texts_with(Strings.of(texts))


def _order_cause(pairing: Pairing, a: MergeTable, b: MergeTable, displaced: Rows, text: str = "") -> str:
    """Describe the difference, naming a displaced merge that occurs in `text` if there is one."""
    for name, table in ("B", b), ("A", a):
        tied_share = (table.priorities == np.median(table.priorities)).mean()
        if tied_share > 0.99:
            return f"{name}'s scores are all equal, so it merges from left to right"
    example = displaced[pairing.found_in(text, displaced[:, RESULT])]
    return f"A and B put their merges in different orders, {pairing.merge_label(example)} among them"
