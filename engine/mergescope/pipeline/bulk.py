"""Batches and long texts, in blocks that fit the CPU's cache and are spread over its cores."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.threads import map_in_threads
from mergescope.pipeline.cutting import safe_cuts
from mergescope.pipeline.encoder import Encoder, FlatIds, Ids, Text, Wrapping, as_bytes, check_size
from mergescope.pipeline.settings import wrapping_of_part
from mergescope.pipeline.stream import PART_SIZE, StreamEncoder
from mergescope.spec import Unigram

_BLOCK_SIZE = 1 << 17
_COST_OF_A_TEXT = 32  # In characters, so that a block of empty texts ends too.
_FEW_TEXTS = 16


def blocks_of(texts: Iterable[Text]) -> Iterator[list[Text]]:
    """Group texts into blocks as they arrive. A long text is a block by itself."""
    block: list[Text] = []
    size = 0
    for text in texts:
        cost = _COST_OF_A_TEXT + (len(text) if isinstance(text, str | bytes) else 0)
        if block and size + cost > _BLOCK_SIZE:
            yield block
            block = []
            size = 0
        block.append(text)
        size += cost
    if block:
        yield block


def _as_list(texts: Iterable[Text], call: str) -> list[Text]:
    if isinstance(texts, str | bytes):
        raise MergescopeError(f"{call} takes a list of texts. For one text, use encode")
    return texts if isinstance(texts, list) else list(texts)


def _block_slices(texts: Sequence[Text]) -> list[slice]:
    """Where the blocks of `blocks_of` lie in a list, found with no Python for each text."""
    try:
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    except TypeError:  # Something is not a text, and `as_bytes` will say so.
        return [slice(index, index + 1) for index in range(len(texts))]
    totals = np.cumsum(np.append(0, lengths + _COST_OF_A_TEXT))
    slices = []
    start = 0
    while start < len(texts):
        end = max(int(totals.searchsorted(totals[start] + _BLOCK_SIZE, "right")) - 1, start + 1)
        slices.append(slice(start, end))
        start = end
    return slices


def encode_flat(
    encoder: Encoder, source: Iterable[Text], parse_special: bool, wrapping: Wrapping, continued: bool
) -> FlatIds:
    """The ids of all the texts in one array, and where each text's ids end."""
    texts = _as_list(source, "encode_flat")
    ids = [np.empty(0, np.int32)]
    ends = np.empty(len(texts), np.int64)
    id_count = 0
    for block in _block_slices(texts):
        block_ids, block_ends = encoder.encode_block(texts[block], parse_special, wrapping, continued)
        ids.append(block_ids)
        ends[block] = id_count + block_ends
        id_count += len(block_ids)
    return np.concatenate(ids), ends


def encode_batch(
    encoder: Encoder, source: Iterable[Text], parse_special: bool, wrapping: Wrapping, threads: int | None
) -> list[Ids]:
    """The ids of each text."""
    texts = _as_list(source, "encode_batch")
    blocks = _block_slices(texts)
    thread_count = threads or os.cpu_count() or 1

    def ids_of(block: list[Text]) -> list[Ids]:
        if len(block) == 1 and not (isinstance(block[0], str) and len(block[0]) <= _BLOCK_SIZE):
            return [encode_long(encoder, block[0], parse_special, wrapping, thread_count if len(blocks) == 1 else 1)]
        if len(block) <= _FEW_TEXTS and all(type(text) is str for text in block):
            # One at a time, so that a text and its ids don't push the hot cache entries out of the CPU's cache.
            encoder.renew_full_cache()
            return [encoder.encode_short(str(text), parse_special, wrapping) for text in block]
        ids, ends = encoder.encode_block(block, parse_special, wrapping)
        stops = ends.tolist()
        starts = [0, *stops[:-1]]
        return [ids[start:stop] for start, stop in zip(starts, stops, strict=True)]

    # Each block fills in its own results, while they are still in the CPU's cache.
    results: list[Any] = [None] * len(texts)

    def encode_block(block: slice) -> None:
        results[block] = ids_of(texts[block])

    map_in_threads(encode_block, blocks, thread_count)
    return results


def encode_long(encoder: Encoder, source: Text, parse_special: bool, wrapping: Wrapping, threads: int | None) -> Ids:
    """The ids of one text, which is cut into parts where that changes no id."""
    text = source if isinstance(source, str) else as_bytes(source)
    check_size(len(text))
    thread_count = max(min(threads or os.cpu_count() or 1, len(text) // _BLOCK_SIZE), 1)
    part_count = thread_count * max(round(len(text) / PART_SIZE / thread_count), 1)
    wanted_ends = [len(text) * part // part_count for part in range(1, part_count)]
    cuts = list(safe_cuts(encoder, text, wanted_ends, complete=True))
    if not cuts and len(text) > 2 * PART_SIZE and isinstance(encoder.spec.model, Unigram):
        return _joined(_encode_in_order(encoder, text, parse_special, wrapping), 1)

    def encode_part(span: tuple[int, int]) -> Ids:
        start, end = span
        part_wrapping = wrapping_of_part(wrapping, is_first=start == 0, is_last=end == len(text))
        return encoder.encode_block([text[start:end]], parse_special, part_wrapping, continued=start > 0)[0]

    spans = list(pairwise([0, *cuts, len(text)]))
    return _joined(map_in_threads(encode_part, spans, thread_count), thread_count)


def _encode_in_order(encoder: Encoder, text: Text, parse_special: bool, wrapping: Wrapping) -> list[Ids]:
    """A stream can be cut in more places, since it carries Unigram's sum from each part to the next."""
    stream = StreamEncoder(encoder, parse_special, wrapping)
    parts = [stream.feed(text[start : start + PART_SIZE]).ids for start in range(0, len(text), PART_SIZE)]
    return [*parts, stream.finish().ids]


def _joined(parts: Sequence[Ids], threads: int) -> Ids:
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum(list(map(len, parts)))
    ids = np.empty(ends[-1], np.int32)
    targets = np.split(ids, ends[:-1])
    # In threads too, since touching new memory is slow.
    map_in_threads(lambda index: np.copyto(targets[index], parts[index]), range(len(parts)), threads)
    return ids
