"""Read a merge kernel's log back as `workings`."""

import numpy as np

from mergescope.kernels.encode import Program
from mergescope.kernels.models import bpe, matching
from mergescope.kernels.models.merge import explain_text
from mergescope.pipeline.compile.program import entry_points
from mergescope.pipeline.encoder import Encoder
from mergescope.pipeline.trace.merge_steps import (
    Attempt,
    Edge,
    Lattice,
    Matching,
    Merge,
    Merging,
    Pair,
    Symbol,
    Working,
)
from mergescope.spec import Bpe, Spec, Unigram

Rows = list[list[int]]


def work_out(encoder: Encoder, chunk: bytes) -> Working:
    tables, spec = encoder.tables(), encoder.spec
    with encoder.working() as work:
        entry_points()[1](Program(), work, chunk)
        whole = explain_text(tables.merger, work)
        ids, rows = tuple(work.ids[: work.id_count].tolist()), work.workings.table().tolist()
    if isinstance(spec.model, Bpe):
        symbols, offers, merges = _replay(spec, encoder.merges(), rows)
        return Merging(
            chunk, ids if whole < 0 else (whole,), symbols, offers, merges, ids, None if whole < 0 else whole
        )
    if isinstance(spec.model, Unigram):
        return Lattice(chunk, ids, _edges(spec, spec.model, rows, len(chunk)))
    return Matching(chunk, ids, _attempts(rows))


def _replay(
    spec: Spec, rules: np.ndarray, rows: Rows
) -> tuple[tuple[Symbol, ...], tuple[Pair, ...], tuple[Merge, ...]]:
    scores = spec.vocabulary.scores if isinstance(spec.model, Bpe) and spec.model.merges is None else None

    def token(symbol: int) -> int | None:
        return symbol if symbol < len(spec.vocabulary) else None

    symbols = [Symbol(start, end, token(symbol)) for kind, start, end, symbol in rows if kind == bpe.SYMBOL]
    ends, offered = [symbol.end for symbol in symbols], dict[int, Pair]()
    winners, offers = [], [list[Pair]()]
    for kind, left, right, rule in rows:
        if kind == bpe.OFFER:
            result = int(rules[rule, 2])
            rank, score = (rule, None) if scores is None else (None, float(scores[result]))
            offered[left] = Pair(symbols[left].start, symbols[right].start, ends[right], token(result), rank, score)
            offers[-1].append(offered[left])
        elif kind == bpe.MERGE:
            ends[left] = ends[right]
            winners.append(offered[left])
            offers.append([])
    return tuple(symbols), tuple(offers[0]), tuple(map(Merge, winners, map(tuple, offers[1:])))


def _edges(spec: Spec, model: Unigram, rows: Rows, size: int) -> tuple[Edge, ...]:
    """A row is (start, end, token, whether it was the best way to its end so far)."""
    assert spec.vocabulary.scores is not None
    scores, count = spec.vocabulary.scores, len(spec.vocabulary)
    edges, best_into = list[Edge](), dict[int, int]()
    for start, end, token, leads in rows:
        score = float(scores[token]) if token < count else model.unknown_score
        total = score + (edges[best_into[start]].total if start else 0.0)
        if leads:
            best_into[end] = len(edges)
        edges.append(Edge(start, end, token if token < count else None, score, total, False))
    while size:
        edges[best_into[size]] = edges[best_into[size]]._replace(chosen=True)
        size = edges[best_into[size]].start
    return tuple(edges)


def _attempts(rows: Rows) -> tuple[Attempt, ...]:
    attempts, matches = [], []
    for kind, start, end, token in rows:
        if kind == matching.MATCH:
            matches.append(Symbol(start, end, token))
        else:
            attempts.append(Attempt(start, tuple(matches), end))
            matches = []
    return tuple(attempts)
