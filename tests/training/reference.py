"""Training the slow way: count everything again before each step."""

import math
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


def naive_merges(words, wanted, tie="first-seen", least=1, wordpiece=False, overlaps=True, stale=False):
    """`words` are lists of byte strings. Returns the merges and the merged words. The last two options are bugs."""
    merges, counts = [], {}
    for _ in range(wanted):
        fresh = Counter(pair for word in words for pair in pairwise(word))
        for pair in [] if overlaps else [(a, b) for a, b in fresh if a == b]:
            fresh[pair] = sum(len(word) - len(merged(word, pair, b"")) for word in words)
        counts = {pair: counts.get(pair, count) if stale else count for pair, count in fresh.items()}
        symbols = Counter(symbol for word in words for symbol in word)
        scores = {
            (a, b): count / (symbols[a] * symbols[b]) if wordpiece else count
            for (a, b), count in counts.items()
            if count >= least
        }
        if not scores:
            break
        best = max(scores.values())
        tied = [pair for pair, score in scores.items() if score == best]
        left, right = {"first-seen": tied[0], "greatest": max(tied), "least": min(tied)}[tie]
        words = [merged(word, (left, right), left + right[2 * wordpiece :]) for word in words]
        merges.append((left, right))
    return merges, words


def cuts(word, pieces):
    """Every way to write a word in these pieces."""
    if not word:
        yield []
    for end in range(1, len(word) + 1):
        if word[:end] in pieces:
            yield from ([word[:end], *rest] for rest in cuts(word[end:], pieces))


def unigram_loss(table, scores):
    return -sum(count * max(sum(map(scores.get, cut)) for cut in cuts(word, scores)) for word, count in table.items())


def expected_counts(table, scores):
    counts = dict.fromkeys(scores, 0.0)
    for word, count in table.items():
        paths = [(cut, math.exp(sum(map(scores.get, cut)))) for cut in cuts(word, scores)]
        total = sum(probability for _, probability in paths)
        for cut, probability in paths:
            for piece in cut:
                counts[piece] += count * probability / total
    return counts
