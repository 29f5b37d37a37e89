"""Whether two lists of merges, or a list and some scores, do the same.

Two facts make this exact. Merges inside a token's span do not depend on the text around it, so of all the pairs that
spell a token, only the one that ends the merging of that token alone can ever apply. And if two tables cut any text
differently, they also do so for a text that one of them cuts into just two tokens.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diff.pairing import Pairing
from mergescope.analysis.diff.suspects import Suspect, any_texts
from mergescope.analysis.merging import has_affixes, merges_only
from mergescope.analysis.report import quoted
from mergescope.analysis.search import Test, both, disagreement, encode_all
from mergescope.kernels.index import joined
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe
from mergescope.strings import Strings

Rows = NDArray[np.int32]

_MOST_PAIRED = 300
_MOST_DISPLACED = 50


class _Table(NamedTuple):
    rows: Rows  # In the pairing's numbers.
    priorities: NDArray[np.float64]  # A rank, or minus a score. The lowest goes first.
    keys: NDArray[np.int64]  # One number for each pair.
    own: Rows  # In its own tokenizer's numbers.

    def take(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> "_Table":
        return _Table(self.rows[which], self.priorities[which], self.keys[which], self.own[which])


def merge_suspects(pairing: Pairing) -> Iterator[Suspect]:
    a, b = _table(pairing.a, pairing.numbers_a, pairing), _table(pairing.b, pairing.numbers_b, pairing)
    _, in_a, in_b = np.intersect1d(a.keys, b.keys, assume_unique=True, return_indices=True)
    order = np.argsort(a.priorities[in_a], kind="stable")
    shared_a, shared_b = a.take(in_a[order]), b.take(in_b[order])
    for table, shared, owner, other in (a, in_a, "A", "B"), (b, in_b, "B", "A"):
        extra = table.take(np.delete(np.arange(len(table.keys)), shared))
        if len(extra.keys) and len((live := extra.take(_can_apply(pairing, shared_a.rows, extra.rows))).keys):
            yield from _missing(pairing, table, live, owner, other)
    if not np.array_equal(_places(shared_a), _places(shared_b)):
        reached = _builds(pairing, shared_a.rows)
        yield from _reordered(pairing, shared_a.take(reached), shared_b.take(reached))


def _table(tokenizer: Tokenizer, numbers: NDArray[np.int32], pairing: Pairing) -> _Table:
    model, scores = tokenizer.spec.model, tokenizer.spec.vocabulary.scores
    assert isinstance(model, Bpe)
    own = _scored_rows(tokenizer) if model.merges is None else model.merges
    ranks = np.arange(len(own), dtype=np.float64)
    priorities = ranks if model.merges is not None or scores is None else -scores[own[:, 2]]
    rows = numbers[own]
    table = _Table(rows, priorities, rows[:, 0].astype(np.int64) * len(pairing.symbols) + rows[:, 1], own)
    step = -1 if model.repeated_pair == "last" else 1
    counting = np.arange(len(own))[::step][np.unique(table.keys[::step], return_index=True)[1]]
    return table.take(counting[~pairing.shadowed[rows[counting]].any(axis=1)])


def _scored_rows(tokenizer: Tokenizer) -> Rows:
    """A character that is no token has no number here. Such a pair follows from the tokens, which are compared."""
    rows = tokenizer.merges()
    return rows[(rows < tokenizer.vocab_size).all(axis=1)]


def _merged_alone(pairing: Pairing, rows: Rows, wanted: NDArray[np.int32]) -> tuple[Rows, NDArray[np.int64]]:
    """The first two ids, and the count of ids, that some symbols get from A with only these rows."""
    model = pairing.a.spec.model
    assert isinstance(model, Bpe)
    distinct, places = np.unique(wanted, return_inverse=True)
    ids, counts = encode_all(merges_only(pairing.a, replace(model, merges=rows)), list(pairing.symbols.take(distinct)))
    starts = (np.cumsum(counts) - counts)[places]
    return np.append(ids, [-1, -1])[starts[:, None] + np.arange(2)], counts[places]


def _is_plain(pairing: Pairing) -> bool:
    return isinstance(model := pairing.a.spec.model, Bpe) and not has_affixes(model)


def _can_apply(pairing: Pairing, shared: Rows, extra: Rows) -> NDArray[np.bool_]:
    """If none of the extra rows ends the merging of its result by the shared ones, none can be the first to apply."""
    if not _is_plain(pairing):
        return np.ones(len(extra), bool)
    firsts, counts = _merged_alone(pairing, shared, extra[:, 2])
    # A part that is a symbol and no token does not show in the ids.
    parts = extra[:, :2]
    hidden = (parts >= pairing.a.vocab_size) & (np.isin(parts, shared[:, 2]) | _are_units(pairing, parts))
    return ((counts == 2) & (firsts == parts).all(axis=1)) | (hidden.any(axis=1) & (firsts[:, 0] != extra[:, 2]))


def _are_units(pairing: Pairing, numbers: Rows) -> NDArray[np.bool_]:
    symbols, model = pairing.symbols, pairing.a.spec.model
    lead = symbols.data[symbols.starts[numbers]]
    by_character = isinstance(model, Bpe) and model.unit == "character"
    return symbols.lengths[numbers] == (1 + np.searchsorted([0xC0, 0xE0, 0xF0], lead, "right") if by_character else 1)


def _builds(pairing: Pairing, rows: Rows) -> NDArray[np.bool_]:
    """Whether each row's result may ever be built."""
    if not _is_plain(pairing):
        return np.ones(len(rows), bool)
    return (_merged_alone(pairing, rows, rows[:, 2])[1] == 1) | (rows[:, 2] >= pairing.a.vocab_size)


def _missing(pairing: Pairing, table: _Table, live: _Table, owner: str, other: str) -> Iterator[Suspect]:
    tokenizer, unshared = (pairing.a, pairing.only_a) if owner == "A" else (pairing.b, pairing.only_b)
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)

    def cause(some: _Table, text: str = "") -> str:
        first = pairing.found_in(text, some.rows[:, 2])
        left, right = (quoted(pairing.symbols[number]) for number in some.rows[first, :2])
        rank = f" (rank {some.priorities[first]:.0f} in {owner})" * (model.merges is not None)
        others = f" and {len(some.keys) - 1:,} more" * (len(some.keys) > 1)
        return f"{other} lacks the merge {left} + {right}{rank}{others}"

    def matters(some: _Table) -> Test:
        rest = table.take(~np.isin(table.keys, some.keys))
        rows = rest.own[np.argsort(rest.priorities, kind="stable")]
        return both(disagreement(tokenizer, tokenizer.replace(model=replace(model, merges=rows))), pairing.differ)

    for_lost_token = np.isin(live.own[:, 2], unshared)
    for some, topic in (live.take(for_lost_token), f"tokens that {other} lacks"), (live.take(~for_lost_token), None):
        if len(some.keys):
            texts = chain(pairing.texts_with(pairing.typed.take(some.rows[:, 2])), any_texts(pairing.a))
            yield Suspect("merge", cause(some), texts, matters(some), retold=partial(cause, some), topic=topic)


def _places(table: _Table) -> NDArray[np.int64]:
    """Each row's place in the order. Ties share one, as do neighbours with one result, since they never compete."""
    order = np.argsort(table.priorities, kind="stable")
    steps = (np.diff(table.priorities[order]) != 0) & (np.diff(table.rows[order, 2]) != 0)
    places = np.zeros(len(order), np.int64)
    places[order[1:]] = np.cumsum(steps)
    return places


def _reordered(pairing: Pairing, a: _Table, b: _Table) -> Iterator[Suspect]:
    places_a, places_b = _places(a), _places(b)
    if not (moved := places_a != places_b).any():
        return
    late = places_a >= np.minimum(places_a, places_b)[moved].min()
    involved = np.unique(a.rows[late])
    # If only the last few merges are in question, and no others build on them, every pair of their tokens can be tried.
    likely: list[Strings] = []
    if len(involved) <= _MOST_PAIRED and _is_plain(pairing) and not np.isin(a.rows[~late, :2], a.rows[late, 2]).any():
        columns = [each.ravel() for each in np.meshgrid(involved, involved)]
        pairs, typed = (joined(*map(texts.take, columns)) for texts in (pairing.symbols, pairing.typed))
        differ = disagreement(merges_only(pairing.a), merges_only(pairing.b), pairing.b_to_a)(list(pairs))
        if not differ.any():
            return
        likely = [typed.take(differ)]
    displaced = a.rows[np.argsort(-np.abs(places_a - places_b), kind="stable")[: min(_MOST_DISPLACED, moved.sum())]]
    texts = chain(
        *map(pairing.texts_with, likely),
        _competing(pairing, a.rows, displaced),
        any_texts(pairing.a),
    )
    cause = partial(_order_cause, pairing, a, b, displaced)
    yield Suspect("merge", cause(), texts, pairing.differ, retold=cause)


def _competing(pairing: Pairing, rows: Rows, displaced: Rows) -> Iterator[Sequence[str]]:
    """Texts in which a displaced merge and another want the same symbol."""
    texts = []
    for left, right, result in displaced:
        whole = pairing.typed[result]
        texts += [whole, *(before + whole for before in pairing.typed.take(rows[rows[:, 1] == left, 0]))]
        texts += [whole + after for after in pairing.typed.take(rows[rows[:, 0] == right, 1])]
    yield from pairing.texts_with(Strings.of(texts))


def _order_cause(pairing: Pairing, a: _Table, b: _Table, displaced: Rows, text: str = "") -> str:
    for name, table in ("B", b), ("A", a):
        if (table.priorities == np.median(table.priorities)).mean() > 0.99:
            return f"{name}'s scores are all equal, so it merges from left to right"
    left, right = (quoted(pairing.symbols[number]) for number in displaced[pairing.found_in(text, displaced[:, 2]), :2])
    return f"A and B put their merges in different orders, {left} + {right} among them"
