"""Run the model on one chunk with its log switched on, and read that log back as `MergeSteps`."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models import bpe, matching, unigram
from mergescope.kernels.models.merge import log_merges
from mergescope.kernels.models.misses import Merger
from mergescope.kernels.runtime.work import Work
from mergescope.pipeline.compile.program import load_plain_text
from mergescope.pipeline.encoder import Encoder
from mergescope.pipeline.trace.merge_steps import (
    Attempt,
    Edge,
    Lattice,
    Matching,
    Merge,
    MergeSteps,
    Merging,
    Pair,
    Symbol,
)
from mergescope.spec import Bpe, Spec, Unigram

Events = NDArray[np.void]  # Rows of `MergeEvent`.


def merge_steps(encoder: Encoder, chunk: bytes) -> MergeSteps:
    """How the merge stage turns one chunk into ids."""
    spec = encoder.spec
    ids, whole_token, events = encoder.with_work(len(chunk), _run_model, encoder.tables().merger, chunk)
    if isinstance(spec.model, Bpe):
        symbols, offers, merges = _replay_bpe(spec, encoder.merges(), events)
        given_ids = ids if whole_token is None else (whole_token,)
        return Merging(chunk, given_ids, symbols, offers, merges, merged_ids=ids, whole=whole_token)
    if isinstance(spec.model, Unigram):
        return Lattice(chunk, ids, _edges(spec, encoder.tables().lattice_scores(), events, len(chunk)))
    return Matching(chunk, ids, _attempts(events))


def _run_model(work: Work, merger: Merger, chunk: bytes) -> tuple[tuple[int, ...], int | None, Events]:
    load_plain_text(work, chunk)
    whole_token = log_merges(merger, work)
    ids = tuple(work.ids[: work.id_count].tolist())
    return ids, (whole_token if whole_token >= 0 else None), work.merge_events[: work.merge_event_count].copy()


def _replay_bpe(
    spec: Spec, rules: NDArray[np.int32], events: Events
) -> tuple[tuple[Symbol, ...], tuple[Pair, ...], tuple[Merge, ...]]:
    """The first symbols, the pairs that they offer, and each merge."""
    scores = spec.vocabulary.scores if isinstance(spec.model, Bpe) and spec.model.merges is None else None

    def token(symbol: int) -> int | None:
        return symbol if symbol < len(spec.vocabulary) else None

    rows = events.tolist()
    symbols = [Symbol(start, end, token(symbol)) for kind, start, end, symbol, *_ in rows if kind == bpe.FIRST_SYMBOL]
    ends = [symbol.end for symbol in symbols]  # By node, as the symbols grow.
    offered: dict[int, Pair] = {}  # By left node.
    winners: list[Pair] = []
    offers: list[list[Pair]] = [[]]  # Before the first merge, and then after each.
    for kind, *_, left, right, rule in rows:
        if kind == bpe.OFFER:
            result = int(rules[rule, 2])
            rank = rule if scores is None else None
            score = None if scores is None else float(scores[result])
            offered[left] = Pair(symbols[left].start, symbols[right].start, ends[right], token(result), rank, score)
            offers[-1].append(offered[left])
        elif kind == bpe.MERGE:
            ends[left] = ends[right]
            winners.append(offered[left])
            offers.append([])
    merges = tuple(Merge(winner, tuple(pairs)) for winner, pairs in zip(winners, offers[1:], strict=True))
    return tuple(symbols), tuple(offers[0]), merges


def _edges(spec: Spec, scores: NDArray[np.float64], events: Events, size: int) -> tuple[Edge, ...]:
    edges: list[Edge] = []
    best_into: dict[int, int] = {}  # By position: the index of the best edge that ends there.
    for kind, start, end, token, *_ in events.tolist():
        score = float(scores[token])
        total = score + (edges[best_into[start]].total if start else 0.0)
        if kind == unigram.BEST_EDGE_SO_FAR:
            best_into[end] = len(edges)
        edges.append(Edge(start, end, token if token < len(spec.vocabulary) else None, score, total, chosen=False))
    position = size
    while position:
        index = best_into[position]
        edges[index] = edges[index]._replace(chosen=True)
        position = edges[index].start
    return tuple(edges)


def _attempts(events: Events) -> tuple[Attempt, ...]:
    attempts = []
    matches: list[Symbol] = []
    for kind, start, end, token, *_ in events.tolist():
        if kind == matching.MATCH:
            matches.append(Symbol(start, end, token))
        else:
            attempts.append(Attempt(start, tuple(matches), reach=end))
            matches = []
    return tuple(attempts)
