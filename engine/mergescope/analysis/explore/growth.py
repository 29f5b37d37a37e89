"""How a text's tokens change when only the first N merges of a BPE vocabulary are kept, for every N at once.

A shortened vocabulary merges just as the whole one does, until the best pair is one that it lacks. Then it stops. So
one trace tells what every N gives.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from mergescope.analysis.merging import merges_only
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging, Pair, Symbol
from mergescope.spec import Bpe


class Frame(NamedTuple):
    """A text's tokens, from some number of merges up to the next frame's."""

    merges: int
    ids: list[int]
    joined: tuple[bytes, bytes] | None  # The two parts of the last of those merges.


class Growth(NamedTuple):
    frames: list[Frame]  # The first has no merges, and each differs from the one before.
    total: int  # The merges of the whole vocabulary.


def growth(tokenizer: Tokenizer, text: str | bytes) -> Growth:
    """Every tokenization that the text goes through as more merges are kept.

    It is meant for a short text, since each frame holds all of it. No chunk is looked up whole, and no BOS is added.
    """
    total, merges_needed_for = _numbering(tokenizer)
    trace = tokenizer.trace(text, add_special=False)

    @cache
    def fallback_ids(unit: bytes) -> list[int]:
        return merges_only(tokenizer).encode(unit).tolist()

    def ids_of(chunk: bytes, symbols: Iterable[Symbol]) -> list[int]:
        ids = []
        for start, end, token in symbols:
            ids += fallback_ids(chunk[start:end]) if token is None else [token]
        return ids

    chunk_ids: list[list[int]] = []
    changes: dict[int, dict[int, list[int]]] = defaultdict(dict)  # By the number of merges, and then by the chunk.
    joined: dict[int, tuple[bytes, bytes]] = {}
    for index, piece in enumerate(trace.chunks):
        merging = trace.steps(index)
        if not isinstance(merging, Merging):
            chunk_ids.append([] if piece.added_token is None else [piece.added_token])
            continue
        chunk = merging.chunk
        chunk_ids.append(ids_of(chunk, merging.symbols))
        needed = 0  # The merges that must be kept for the chunk to get this far.
        for symbols, _, winner in merging.states():
            if needed:
                changes[needed][index] = ids_of(chunk, symbols)
            if winner and merges_needed_for(winner) > needed:
                needed = merges_needed_for(winner)
                joined[needed] = (chunk[winner.start : winner.middle], chunk[winner.middle : winner.end])

    frames = []
    for merges in [0, *sorted(changes)]:
        for index, ids in changes[merges].items():
            chunk_ids[index] = ids
        frames.append(Frame(merges, [token for ids in chunk_ids for token in ids], joined.get(merges)))
    return Growth(frames, total)


def _numbering(tokenizer: Tokenizer) -> tuple[int, Callable[[Pair], int]]:
    """The number of merges, and a function that says how many of them must be kept for a pair to merge.

    Where scores decide, each token that merging can make counts as one merge.
    """
    model = tokenizer.spec.model
    scores = tokenizer.spec.vocabulary.scores
    if not isinstance(model, Bpe):
        return 0, lambda _: 0
    if model.merges is not None or scores is None:
        return len(tokenizer.merges()), lambda pair: (pair.rank or 0) + 1
    is_made = np.zeros(len(scores), bool)
    is_made[tokenizer.merges()[:, 2]] = True
    costs = np.sort(-scores[is_made])
    return len(costs), lambda pair: int(np.searchsorted(costs, -(pair.score or 0.0), "right"))
