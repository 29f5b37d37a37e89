"""Finding the shortest text that passes a test, such as "these two tokenizers give different ids"."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer

Texts = Sequence[str] | Sequence[bytes]
Mask = NDArray[np.bool_]
Test = Callable[[Texts], Mask]

FAILED = -2  # Stands for the ids of a text on which a tokenizer fails.
_MOST_FAILURES = 200  # After this many, a batch that fails is no longer halved to find the texts at fault.
_SHRUNK = 6  # How many of the shortest texts that pass are shrunk further.


def encode_all(tokenizer: Tokenizer, texts: Texts) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The ids of all the texts, without BOS or EOS, and how many each text has."""
    runs = [np.empty(0, np.int32)]
    counts = [np.empty(0, np.int64)]
    pending = [texts]
    failures = 0
    while pending:
        part = pending.pop()
        try:
            ids, ends = tokenizer.encode_flat(part, add_special=False)
        except MergescopeError:
            if len(part) > 1 and failures < _MOST_FAILURES:
                pending += [part[len(part) // 2 :], part[: len(part) // 2]]
                continue
            failures += 1
            ids = np.full(len(part), FAILED, np.int32)
            ends = np.arange(1, len(part) + 1)
        runs.append(ids)
        counts.append(np.diff(ends, prepend=0))
    return np.concatenate(runs), np.concatenate(counts)


def forgiving(tokenizer: Tokenizer) -> Tokenizer:
    """The same tokenizer, but it drops what it has no token for. After many errors, `encode_all` gives up on texts."""
    fallback = tokenizer.spec.fallback
    if fallback.otherwise != "error":
        return tokenizer
    return tokenizer.replace(fallback=replace(fallback, otherwise="drop"))


def disagreement(a: Tokenizer, b: Tokenizer, b_to_a: NDArray[np.int32] | None = None) -> Test:
    """Tells on which texts the ids differ. `b_to_a` first renumbers B's."""

    def test(texts: Texts) -> Mask:
        (ids_a, counts_a) = encode_all(a, texts)
        (ids_b, counts_b) = encode_all(b, texts)
        if b_to_a is not None:
            ids_b = np.where(ids_b < 0, ids_b, b_to_a[ids_b.clip(0)])
        differs = counts_a != counts_b
        unequal = ids_a[np.repeat(~differs, counts_a)] != ids_b[np.repeat(~differs, counts_b)]
        differs[np.repeat(np.flatnonzero(~differs), counts_a[~differs])[unequal]] = True
        return differs

    return test


def giving(tokenizer: Tokenizer, wanted: ArrayLike) -> Test:
    """Tells which texts encode to at least one of some ids."""

    def test(texts: Texts) -> Mask:
        ids, counts = encode_all(tokenizer, texts)
        owners = np.repeat(np.arange(len(texts)), counts)
        return np.bincount(owners[np.isin(ids, wanted)], minlength=len(texts)) > 0

    return test


def both(first: Test, second: Test) -> Test:
    return lambda texts: first(texts) & second(texts)


def negated(test: Test) -> Test:
    return lambda texts: ~test(texts)


def passing(texts: Sequence[str], tests: Iterable[Test]) -> list[str]:
    """The texts that pass every test. Each test sees only those that passed the one before."""
    for test in tests:
        texts = list(compress(texts, test(texts))) if texts else texts
    return list(texts)


def shortest(batches: Iterable[Sequence[str]], *tests: Test) -> str | None:
    """The shortest text that passes every test and can be cut out of the first batch in which any does."""
    for batch in batches:
        if found := sorted(passing(batch, tests), key=_plainness):
            return min((_shrunk(text, tests) for text in found[:_SHRUNK]), key=_plainness)
    return None


def _plainness(text: str) -> tuple[int, bool, int]:
    """A sort key: the shortest text first, and of those a printable one."""
    return len(text), not text.isprintable(), len(text.encode(errors="replace"))


def _shrunk(text: str, tests: Sequence[Test]) -> str:
    """Keep or cut out one stretch of the text, for as long as what is left still passes."""
    while True:
        cuts = [*range(0, len(text), -(-len(text) // 24) or 1), len(text)]
        spans = [(start, end) for start in cuts for end in cuts if start < end]
        smaller = dict.fromkeys(part for i, j in spans for part in (text[i:j], text[:i] + text[j:]))
        if not (found := passing([part for part in smaller if 0 < len(part) < len(text)], tests)):
            return text
        text = min(found, key=_plainness)
