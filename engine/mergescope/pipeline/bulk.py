"""Much text at once: batches, long texts and streams, in blocks that fit the CPU's cache and spread over its cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.pipeline.cutting import safe_cuts
from mergescope.pipeline.encoder import Encoder, Ids, Text, Wrapping, as_bytes, check_size

Job = TypeVar("Job")
Result = TypeVar("Result")

_BLOCK = 1 << 17
_FEW = 32
_PART = 1 << 20  # Longer, since finding a cut takes time.


def blocks_of(texts: Iterable[Text]) -> Iterator[list[Text]]:
    block, size = list[Text](), 0
    for text in texts:
        length = (len(text) if isinstance(text, str | bytes) else 0) + 32
        if block and size + length > _BLOCK:
            yield block
            block, size = [], 0
        block.append(text)
        size += length
    if block:
        yield block


def _thread_count(asked: int | None, jobs: int) -> int:
    return min(asked or os.cpu_count() or 1, jobs)


def _in_threads(function: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    if threads <= 1:
        return list(map(function, jobs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, jobs))


def encode_batch(
    encoder: Encoder, texts: Iterable[Text], parse_special: bool, wrapping: Wrapping, threads: int | None
) -> list[Ids]:
    if isinstance(texts, str | bytes):
        raise MergescopeError("encode_batch takes a list of texts. For one text, use encode")
    blocks = list(blocks_of(texts))

    def encode_block(block: list[Text]) -> list[Ids]:
        if len(block) == 1 and not (isinstance(block[0], str) and len(block[0]) <= _BLOCK):
            return [encode_long(encoder, block[0], parse_special, wrapping, threads if len(blocks) == 1 else 1)]
        if len(block) <= _FEW and all(type(text) is str for text in block):
            # One at a time, so that a text and its ids don't push the hot cache entries out of the CPU's cache.
            encoder.renew_full_cache()
            return [encoder.encode_one(str(text), parse_special, wrapping) for text in block]
        ids, ends = encoder.encode_flat(block, parse_special, wrapping)
        return [ids[start:end] for start, end in pairwise([0, *ends.tolist()])]

    return [ids for block in _in_threads(encode_block, blocks, _thread_count(threads, len(blocks))) for ids in block]


def encode_long(encoder: Encoder, source: Text, parse_special: bool, wrapping: Wrapping, threads: int | None) -> Ids:
    text = source if isinstance(source, str) else as_bytes(source)
    check_size(len(text))
    threads = max(_thread_count(threads, len(text) // _BLOCK), 1)
    count = threads * (round(len(text) / _PART / threads) or 1)
    cuts = safe_cuts(encoder, text, [len(text) * part // count for part in range(1, count)], complete=True)

    def encode_part(span: tuple[int, int]) -> Ids:
        start, end = span
        return _encode_part(encoder, text[start:end], parse_special, wrapping, start == 0, end == len(text))

    parts = _in_threads(encode_part, pairwise(chain([0], cuts, [len(text)])), threads)
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum(list(map(len, parts)))
    ids = np.empty(ends[-1], np.int32)
    # In threads too, since touching new memory is slow.
    _in_threads(lambda pair: np.copyto(*pair), zip(np.split(ids, ends[:-1]), parts, strict=True), threads)
    return ids


def encode_stream(encoder: Encoder, blocks: Iterable[Text], parse_special: bool, wrapping: Wrapping) -> Iterator[Ids]:
    held, first, next_try = bytearray(), True, _PART
    for block in map(as_bytes, blocks):
        held += block
        check_size(len(held))
        if len(held) >= next_try:
            if cut := sum(safe_cuts(encoder, held, [len(held)], complete=False)):
                yield _encode_part(encoder, bytes(held[:cut]), parse_special, wrapping, first, False)
                held, first = held[cut:], False
            next_try = max(_PART, len(held) * 5 // 4)
    yield _encode_part(encoder, bytes(held), parse_special, wrapping, first, True)


def _encode_part(encoder: Encoder, text: Text, parse_special: bool, wrapping: Wrapping, first: bool, last: bool) -> Ids:
    add_special, bos, eos = wrapping
    return encoder.encode_flat([text], parse_special, (add_special, first and bos, last and eos), not first)[0]
