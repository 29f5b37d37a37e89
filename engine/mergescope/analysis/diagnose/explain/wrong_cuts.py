"""Wrong ways to cut a chunk into tokens, as hand-written runtimes have them. No file asks the engine for these."""

from functools import cache
from itertools import accumulate

import numpy as np

from mergescope.analysis.inputs import as_text
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, Special
from mergescope.strings import Strings


def merged_eagerly(tokenizer: Tokenizer, chunks: list[bytes], *, listed_only: bool, look_back: bool) -> list[list[int]]:
    """Each symbol joins the one before it as soon as it can: if a merge lists the pair, or else if they spell a token.

    With `look_back`, the result may then join the one before that.
    """
    find, rows = cache(Index.of(tokenizer.spec.vocabulary.pieces).get), tokenizer.merges()
    listed = np.sort(rows[:, 0].astype(np.int64) << 32 | rows[:, 1])

    @cache
    def can_join(left: bytes, right: bytes) -> bool:
        if (joined := find(left + right)) is None or not listed_only:
            return joined is not None
        if (first := find(left)) is None or (second := find(right)) is None:
            return False
        pair = first << 32 | second
        return pair in listed[listed.searchsorted(pair) :][:1]

    results = []
    for chunk in chunks:
        symbols: list[bytes] = []
        for unit in _units(tokenizer, chunk):
            while symbols and can_join(symbols[-1], unit):
                unit = symbols.pop() + unit
                if not look_back:
                    break
            symbols.append(unit)
        results.append(symbols)
    return _ids(tokenizer, results)


def longest_matches(tokenizer: Tokenizer, chunks: list[bytes]) -> list[list[int]]:
    pieces = tokenizer.spec.vocabulary.pieces
    index, longest = Index.of(pieces), min(int(pieces.lengths.max()), 128)
    results = []
    for chunk in chunks:
        units, symbols, start = _units(tokenizer, chunk), [], 0
        while start < len(units):
            heads = list(accumulate(units[start : start + longest]))
            size = int(np.flatnonzero(index.find(Strings.of(heads)) >= 0).max(initial=0)) + 1
            symbols.append(heads[size - 1])
            start += size
        results.append(symbols)
    return _ids(tokenizer, results)


def _units(tokenizer: Tokenizer, chunk: bytes) -> list[bytes]:
    model = tokenizer.spec.model
    if isinstance(model, Bpe) and model.unit == "byte":
        return [bytes([byte]) for byte in chunk]
    return [character.encode(errors="surrogateescape") for character in as_text(chunk)]


def _ids(tokenizer: Tokenizer, chunks: list[list[bytes]]) -> list[list[int]]:
    index, bare = (
        Index.of(tokenizer.spec.vocabulary.pieces),
        tokenizer.replace(special=Special(), normalize=(), split=()),
    )

    @cache
    def ids(symbol: bytes) -> list[int]:
        return bare.encode(symbol, False).tolist() if (token_id := index.get(symbol)) is None else [token_id]

    return [[token_id for symbol in symbols for token_id in ids(symbol)] for symbols in chunks]
