"""How a text's tokens change when only the first N merges of a BPE vocabulary are kept, for every N at once.

A shortened vocabulary merges just as the whole one does, until the best pair is one that it lacks. Then it stops. So
one trace tells what every N gives.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Merging, Pair, Symbol
from mergescope.spec import Bpe, Fallback


class Frame(NamedTuple):
    merges: int  # The tokens are these from this many merges on.
    ids: list[int]
    joined: tuple[bytes, bytes] | None  # What the last of those merges joins.


class Growth(NamedTuple):
    frames: list[Frame]  # The first has no merges, and each differs from the one before.
    total: int  # The merges of the whole vocabulary.


def growth(tokenizer: Tokenizer, text: str | bytes) -> Growth:
    """For a short text, since each frame holds all of it. No chunk is looked up whole, and nothing is added."""
    total, number_of = _numbering(tokenizer)
    trace = tokenizer.trace(text, add_special=False)
    fallback = tokenizer.spec.fallback
    current: list[list[int]] = []
    changes: dict[int, dict[int, list[int]]] = defaultdict(dict)
    joined: dict[int, tuple[bytes, bytes]] = {}
    for index, piece in enumerate(trace.chunks):
        merging = trace.steps(index)
        if not isinstance(merging, Merging):
            current.append([] if piece.added_token is None else [piece.added_token])
            continue
        needed, chunk = 0, merging.chunk
        current.append(_ids(chunk, list(merging.symbols), fallback))
        for symbols, _, winner in merging.states():
            if needed:
                changes[needed][index] = _ids(chunk, symbols, fallback)
            if winner and (number := number_of(winner)) > needed:
                needed = number
                joined[number] = chunk[winner.start : winner.middle], chunk[winner.middle : winner.end]

    frames = []
    for number in [0, *sorted(changes)]:
        for index, ids in changes[number].items():
            current[index] = ids
        frames.append(Frame(number, [token for ids in current for token in ids], joined.get(number)))
    return Growth(frames, total)


def _numbering(tokenizer: Tokenizer) -> tuple[int, Callable[[Pair], int]]:
    """The number of merges, and how many must be kept for a pair to merge. By score, each token is one merge."""
    model, scores = tokenizer.spec.model, tokenizer.spec.vocabulary.scores
    if not isinstance(model, Bpe):
        return 0, lambda _: 0
    if model.merges is not None or scores is None:
        return len(tokenizer.merges()), lambda pair: (pair.rank or 0) + 1
    made = np.zeros(len(scores), bool)
    made[tokenizer.merges()[:, 2]] = True
    costs = np.sort(-scores[made])
    return len(costs), lambda pair: int(np.searchsorted(costs, -(pair.score or 0.0), "right"))


def _ids(chunk: bytes, symbols: list[Symbol], fallback: Fallback) -> list[int]:
    ids = []
    for start, end, token in symbols:
        if token is not None:
            ids.append(token)
        elif fallback.byte_ids and min(spelled := [fallback.byte_ids[byte] for byte in chunk[start:end]]) >= 0:
            ids += spelled
        elif fallback.unknown_id is not None:
            ids.append(fallback.unknown_id)
    return ids
