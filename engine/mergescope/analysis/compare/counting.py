"""Streams a corpus through some tokenizers, on every core."""

import os
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from mergescope import limits
from mergescope.analysis.compare.batches import Batch, GroupTotals, batches
from mergescope.analysis.compare.statistics import Statistics
from mergescope.analysis.compare.tally import Counted, TokenCounter
from mergescope.analysis.compare.words import WordCounter
from mergescope.corpus import BLOCK_BYTES, Corpus
from mergescope.errors import MergescopeError
from mergescope.kernels.counting.words import LONGEST_WORD, LOOKAHEAD
from mergescope.kernels.tables.index import Texts
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress


def count(
    tokenizers: Mapping[str, Tokenizer],
    corpus: Corpus,
    *,
    parse_special: bool = True,
    threads: int | None = None,
    progress: Progress | None = None,
    block_bytes: int = BLOCK_BYTES,
    max_text_bytes: int = limits.MAX_TEXT_BYTES,
) -> Statistics:
    """`progress(done, total)` is called on this thread after each block. If it raises, counting stops."""
    for tokenizer in tokenizers.values():
        if tokenizer.refusal:
            raise MergescopeError(tokenizer.refusal)
    threads = threads or os.cpu_count() or 1
    counters = [TokenCounter(name, tokenizer, parse_special, max_text_bytes) for name, tokenizer in tokenizers.items()]
    text = _TextCounter(keep_words=len(counters) > 1)
    groups: dict[str, int] = {}
    running: deque[tuple[TokenCounter, Future[Counted]]] = deque()

    def collect(down_to: int) -> None:
        while len(running) > down_to:
            counter, future = running.popleft()
            counter.add(future.result())

    pool = ThreadPoolExecutor(threads)
    try:
        for batch in batches(corpus.blocks(block_bytes), groups, block_bytes):
            for counter in counters:
                if job := counter.job(batch):
                    running.append((counter, pool.submit(job)))
            text.add(batch)
            collect(2 * threads + len(counters))
            if progress:
                progress(corpus.position, corpus.size)
        collect(0)
    finally:
        pool.shutdown(cancel_futures=True)
    usages = tuple(counter.result(len(groups)) for counter in counters)
    sizes = text.totals.table(len(groups))
    return Statistics(tuple(groups), sizes, usages, text.words.result(), corpus.malformed, corpus.formats)


class _TextCounter:
    """Documents, bytes, characters and words, which are the same for every tokenizer."""

    def __init__(self, keep_words: bool) -> None:
        self.totals = GroupTotals(4)
        self.words = WordCounter.empty(LONGEST_WORD if keep_words else 0)
        self._held = b""  # The last byte that was counted, and those that wait for more text after them.

    def add(self, batch: Batch) -> None:
        texts = self._part(batch) if batch.is_part else batch.joined
        documents = np.full(len(batch.texts), not batch.continued)
        self.totals.add(batch.groups, np.column_stack([documents, batch.lengths, self.words.count(texts)]))

    def _part(self, batch: Batch) -> Texts:
        parts = [self._held if batch.continued else b"\n", *batch.texts, bytes(LOOKAHEAD)]
        data = b"".join(parts)
        size = len(data) - LOOKAHEAD
        end = max(size - LOOKAHEAD, 1) if batch.unfinished else size
        self._held = data[end - 1 : size]
        return Texts(data=np.frombuffer(data, np.uint8), starts=[1], ends=[end])
