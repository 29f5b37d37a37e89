"""Scores each token's row, so that a row which training hardly touched scores low.

The two measures are those of Land and Bartolo, "Fishing for Magikarp" (2024).
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.weights.embeddings import Embeddings
from mergescope.formats.weights.matrix import Rows, StoredMatrix
from mergescope.progress import Progress

Method = Literal["distance-to-unused", "distance-to-cluster", "norm"]
Ids = NDArray[np.int64]

_MOST_REFERENCES = 100
_CLUSTER_CANDIDATES = 100
_CLUSTER_SIZE = 10
_MEAN_SAMPLES = 32  # The mean row is estimated from this many runs of rows, which spares a pass over the file.
_ROWS_IN_SAMPLE = 128
_ALIKE = 0.25  # Unused rows are taken as a reference only if they lie within this cosine distance of their mean.


class Scores(NamedTuple):
    method: Method
    scores: Rows  # One for each token that has a row.
    norms: Rows
    reference_ids: Ids  # The rows whose mean the distances are measured from.


def score_rows(embeddings: Embeddings, count: int, unused: Ids, progress: Progress | None) -> Scores:
    """Score the first `count` rows. `unused` are rows that no text can have reached."""
    matrix = embeddings.input
    if not embeddings.tied:
        # An input row changes only when its token is read. Otherwise it stays small, or weight decay shrinks it.
        _, norms = cosine_distances(matrix, count, np.zeros(matrix.width, np.float32), progress)
        return Scores("norm", norms, norms, unused[:0])

    # An output row is pushed the same way at every step in which its token is not the answer. So the rows of tokens
    # that never occur end up pointing in one direction.
    method: Method = "distance-to-unused"
    reference_ids = _alike(matrix, unused[:_MOST_REFERENCES])
    if len(reference_ids) < 3:
        method = "distance-to-cluster"
        reference_ids = _tightest_cluster(matrix, count, progress)
    distances, norms = cosine_distances(matrix, count, matrix.take(reference_ids).mean(axis=0), progress)
    # A row of zeros has no direction, and was surely not trained.
    return Scores(method, np.where(norms > 0, distances, np.float32(0)), norms, reference_ids)


def cosine_distances(matrix: StoredMatrix, count: int, target: Rows, progress: Progress | None) -> tuple[Rows, Rows]:
    """Each row's cosine distance to `target`, and its norm, in one pass. A row that is not finite counts as zeros."""
    direction = _unit(target[None])[0]
    products = np.empty(count, np.float32)
    squares = np.empty(count, np.float32)
    with np.errstate(all="ignore"):
        for first, rows in matrix.blocks(count):
            products[first : first + len(rows)] = np.vecdot(rows, direction)
            squares[first : first + len(rows)] = np.vecdot(rows, rows)
            if progress:
                progress(first + len(rows), count)
        norms = np.nan_to_num(np.sqrt(squares), nan=0, posinf=0)
        cosines = np.nan_to_num(products / norms, nan=0, posinf=0, neginf=0)
    return (1 - cosines).clip(0, 2), norms


def _alike(matrix: StoredMatrix, ids: Ids) -> Ids:
    """Those of the rows that point the same way as the rest. Padding that is zeros or random drops out."""
    if not len(ids):
        return ids
    directions = _unit(matrix.take(ids))
    mean = _unit(directions.sum(axis=0)[None])[0]
    return ids[directions @ mean > 1 - _ALIKE]


def _tightest_cluster(matrix: StoredMatrix, count: int, progress: Progress | None) -> Ids:
    """Untrained rows lie near the mean row, and nearer to each other than any others there."""
    starts = np.linspace(0, max(count - _ROWS_IN_SAMPLE, 0), _MEAN_SAMPLES).astype(np.int64)
    sample = np.unique((starts[:, None] + np.arange(_ROWS_IN_SAMPLE)).clip(max=count - 1))
    distances, _ = cosine_distances(matrix, count, np.nan_to_num(matrix.take(sample)).mean(axis=0), progress)
    candidates = np.sort(np.argsort(distances, kind="stable")[:_CLUSTER_CANDIDATES])
    directions = _unit(matrix.take(candidates))
    # How tight a row's surroundings are is its mean similarity to its nearest neighbours.
    tightness = np.sort(directions @ directions.T, axis=1)[:, -_CLUSTER_SIZE:].mean(axis=1)
    return np.sort(candidates[np.argsort(-tightness, kind="stable")[:_CLUSTER_SIZE]])


def _unit(rows: Rows) -> Rows:
    rows = np.nan_to_num(rows, nan=0, posinf=0, neginf=0)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, norms, out=np.zeros_like(rows), where=norms > 0)
