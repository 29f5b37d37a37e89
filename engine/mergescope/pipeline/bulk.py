"""Batches and long texts, in blocks that fit the CPU's cache and are spread over its cores."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.threads import map_in_threads
from mergescope.pipeline.cutting import safe_cuts
from mergescope.pipeline.encoder import Encoder, Ids, Text, Wrapping, as_bytes, check_size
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


def _blocks_of_list(texts: list[Text]) -> list[list[Text]]:
    """The same as `blocks_of`, with no Python for each text."""
    try:
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    except TypeError:  # Something is not a text, and `as_bytes` will say so.
        return list(blocks_of(texts))
    totals = np.cumsum(np.append(0, lengths + _COST_OF_A_TEXT))
    blocks = []
    start = 0
    while start < len(texts):
        end = max(int(totals.searchsorted(totals[start] + _BLOCK_SIZE, "right")) - 1, start + 1)
        blocks.append(texts[start:end])
        start = end
    return blocks


def encode_batch(
    encoder: Encoder, texts: Iterable[Text], parse_special: bool, wrapping: Wrapping, threads: int | None
) -> list[Ids]:
    """The ids of each text."""
    if isinstance(texts, str | bytes):
        raise MergescopeError("encode_batch takes a list of texts. For one text, use encode")
    blocks = _blocks_of_list(list(texts))
    thread_count = threads or os.cpu_count() or 1

    def encode_block(block: list[Text]) -> list[Ids]:
        if len(block) == 1 and not (isinstance(block[0], str) and len(block[0]) <= _BLOCK_SIZE):
            return [encode_long(encoder, block[0], parse_special, wrapping, thread_count if len(blocks) == 1 else 1)]
        if len(block) <= _FEW_TEXTS and all(type(text) is str for text in block):
            # One at a time, so that a text and its ids don't push the hot cache entries out of the CPU's cache.
            encoder.renew_full_cache()
            return [encoder.encode_short(str(text), parse_special, wrapping) for text in block]
        ids, ends = encoder.encode_flat(block, parse_special, wrapping)
        return [ids[start:end] for start, end in pairwise([0, *ends.tolist()])]

    return list(chain.from_iterable(map_in_threads(encode_block, blocks, thread_count)))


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
        return encoder.encode_flat([text[start:end]], parse_special, part_wrapping, continued=start > 0)[0]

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
