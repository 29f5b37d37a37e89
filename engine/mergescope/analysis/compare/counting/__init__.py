"""Streams a corpus through some tokenizers, on every core or on an executor's workers."""

import os
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from mergescope import limits
from mergescope.analysis.compare.counting.batches import Batch, check_group_count, group_numbers, joined_blocks
from mergescope.analysis.compare.counting.long_documents import Counted
from mergescope.analysis.compare.counting.tally import TokenCounter
from mergescope.analysis.compare.counting.text import TextCounter
from mergescope.analysis.compare.counting.workers import Workers
from mergescope.analysis.compare.statistics import Statistics
from mergescope.corpus import BLOCK_BYTES, Block, Corpus, spread
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress


def count(
    tokenizers: Mapping[str, Tokenizer],
    corpus: Corpus,
    *,
    parse_special: bool = True,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    block_bytes: int = BLOCK_BYTES,
    max_text_bytes: int = limits.MAX_TEXT_BYTES,
) -> Statistics:
    """The statistics of the named tokenizers on a corpus.

    `threads` is one for each core by default or, with an `executor`, one for each of its tasks.
    `progress(done, total)` is called on this thread now and then. If it raises, counting stops.
    """
    for tokenizer in tokenizers.values():
        if tokenizer.refusal:
            raise MergescopeError(tokenizer.refusal)
    usual_threads = 1 if executor else os.cpu_count() or 1
    job = partial(_count_here, dict(tokenizers), parse_special, threads or usual_threads, block_bytes, max_text_bytes)
    if executor is None:
        statistics = job(corpus, progress)
    else:
        statistics = spread(job, corpus, executor, progress)
        check_group_count(len(statistics.groups), "The corpus")
        # The workers sent back copies of the tokenizers, whose tables would have to be built again.
        usages = tuple(replace(usage, tokenizer=tokenizers[usage.name]) for usage in statistics.usages)
        statistics = replace(statistics, usages=usages)
    if not statistics.size["documents"]:
        raise MergescopeError(f"No row could be counted. The first, {statistics.malformed.listed[0]}")
    return statistics


def _count_here(
    tokenizers: Mapping[str, Tokenizer],
    parse_special: bool,
    threads: int,
    block_bytes: int,
    max_text_bytes: int,
    corpus: Corpus,
    progress: Progress | None = None,
) -> Statistics:
    with Workers(threads) as workers:
        counter = _CorpusCounter(tokenizers, corpus, parse_special, max_text_bytes, workers)
        # Enough batches are under way to keep every thread busy, and no more, so that memory stays flat.
        most_running = 2 * threads // len(tokenizers) + 1
        for blocks in joined_blocks(corpus.blocks(block_bytes, _holds_conversations), block_bytes):
            counter.start(blocks)
            counter.collect(most_running)
            if progress:
                progress(corpus.position, corpus.size)
        counter.collect(0)
    return counter.result()


def _holds_conversations(columns: Collection[str]) -> bool:
    if not columns:
        return False
    from mergescope.analysis.chat.rows import holds_conversations  # Most corpora need nothing of chat.

    return holds_conversations(columns)


class _CorpusCounter:
    """Hands each batch to every tokenizer, and adds up the results in the corpus's order."""

    def __init__(
        self,
        tokenizers: Mapping[str, Tokenizer],
        corpus: Corpus,
        parse_special: bool,
        max_text_bytes: int,
        workers: Workers,
    ) -> None:
        self._tokenizers = tokenizers
        self._corpus = corpus
        self._workers = workers
        self._counters = [TokenCounter(name, each, parse_special, max_text_bytes) for name, each in tokenizers.items()]
        self._text = TextCounter(keep_words=len(tokenizers) > 1)
        self._groups: dict[str, int] = {}
        self._products = np.zeros((len(tokenizers), len(tokenizers)), object)
        self._conversations = 0
        self._unused_columns: set[str] = set()
        self._running: deque[list[tuple[TokenCounter, Callable[[], Counted]]]] = deque()

    def start(self, blocks: list[Block]) -> None:
        if blocks[0].whole_rows:
            self._start_conversations(blocks[0])
            return
        batch = Batch(blocks, group_numbers(blocks, self._groups))
        self._start_batches(batch, [batch] * len(self._counters))

    def collect(self, most_running: int) -> None:
        """Waits for the oldest batches, until no more than this many are under way."""
        while len(self._running) > most_running:
            lengths = [counter.add(wait()) for counter, wait in self._running.popleft()]
            if lengths and lengths[0] is not None:
                # One long document may have so many tokens that their square overflows 64 bits.
                table = np.array(lengths, np.int64).astype(object if len(lengths[0]) == 1 else np.int64)
                self._products += table @ table.T

    def result(self) -> Statistics:
        return Statistics(
            groups=tuple(self._groups),
            sizes=self._text.totals.table(len(self._groups)),
            usages=tuple(counter.result(len(self._groups)) for counter in self._counters),
            products=self._products,
            words=self._text.words.result(),
            malformed=self._corpus.malformed,
            formats=self._corpus.formats,
            conversations=self._conversations,
            unused_columns=frozenset(self._unused_columns),
        )

    def _grouping_columns(self) -> set[str]:
        """The column that names the groups, if any, spelled as `read_row` spells the unused ones."""
        name = self._corpus.column_choice.group
        return set() if name is None else {name.strip().lower().partition(".")[0]}

    def _start_batches(self, text: Batch, for_each_tokenizer: list[Batch]) -> None:
        started = []
        for counter, batch in zip(self._counters, for_each_tokenizer, strict=True):
            if job := counter.job(batch):
                started.append((counter, self._workers.start(job)))
        self._running.append(started)
        self._text.add(text)

    def _start_conversations(self, block: Block) -> None:
        from mergescope.analysis.compare.counting.conversations import render_block

        rows = render_block(self._tokenizers, block, self._corpus.malformed)
        if not rows.contents.texts:
            return
        self._conversations += len(rows.contents.texts)
        self._unused_columns |= rows.unused_columns - self._grouping_columns()
        groups = group_numbers([rows.contents], self._groups)
        batches = [Batch([own], groups, added) for own, added in zip(rows.rendered, rows.added_ids, strict=True)]
        self._start_batches(Batch([rows.contents], groups), batches)
