"""BPE training the slow way: count every pair again before each merge."""

from collections import Counter
from itertools import pairwise


def naive_training(chunks, first_id, wanted):
    """`chunks` are lists of ids, in which None pairs with nothing. Yields the ranked pairs and the merged chunks."""
    for new in range(first_id, first_id + wanted):
        counts = Counter(pair for chunk in chunks for pair in pairwise(chunk) if None not in pair)
        if not counts:
            return
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        chunks = [merged(chunk, ranked[0][0], new) for chunk in chunks]
        yield [[*pair, count] for pair, count in ranked], chunks


def merged(chunk, pair, new):
    result, at = [], 0
    while at < len(chunk):
        hit = tuple(chunk[at : at + 2]) == pair
        result.append(new if hit else chunk[at])
        at += 1 + hit
    return result
