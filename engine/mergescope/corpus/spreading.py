"""Spreads a corpus's files over a `concurrent.futures` executor, and adds up the results."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from mergescope.corpus.blocks import Malformed, UnreadableFile
from mergescope.corpus.files import CorpusFile
from mergescope.corpus.reader import Corpus
from mergescope.errors import MergescopeError
from mergescope.progress import Progress

# Each task is sent the job and has to set it up, so small files share a task.
_SHARD_BYTES = 64 << 20
_FEWEST_SHARDS = 8
_MOST_SHARDS = 1024


class _Addable(Protocol):
    def __add__(self, other: Any, /) -> Self: ...


Result = TypeVar("Result", bound=_Addable)


@dataclass
class _Outcome(Generic[Result]):
    """A job's result for one shard, and what the pass over that shard recorded."""

    result: Result
    malformed: Malformed
    formats: Counter[str]
    first_refusal: UnreadableFile | None
    found_any: bool


def spread(
    job: Callable[[Corpus], Result], corpus: Corpus, executor: Executor, progress: Progress | None = None
) -> Result:
    """Runs `job` on shards of the corpus, and returns the sum of its results, added in the corpus's order.

    A shard is a `Corpus` of consecutive files, and may hold no documents. For an executor with other processes, the
    job and its result must pickle, and the workers must see the files at the same paths. Open files, such as standard
    input, are read in this process. Afterwards `corpus.malformed` lists what all the shards left out.
    """
    if not corpus.files:
        return job(corpus)
    corpus.start_pass()
    tasks: deque[tuple[Corpus, Future[_Outcome[Result]] | None]] = deque()
    total = None
    try:
        for files in _consecutive_runs(corpus.files):
            shard = corpus.shard(files)
            tasks.append((shard, executor.submit(_run, job, shard) if _is_on_disk(files[0]) else None))
        while tasks:
            shard, future = tasks[0]
            outcome = future.result() if future else _run(job, shard)
            tasks.popleft()
            total = outcome.result if total is None else total + outcome.result
            corpus.position += shard.size or 0
            corpus.malformed += outcome.malformed
            corpus.formats += outcome.formats
            corpus.first_refusal = corpus.first_refusal or outcome.first_refusal
            corpus.found_any |= outcome.found_any
            if progress:
                progress(corpus.position, corpus.size)
    finally:
        for _, future in tasks:
            if future:
                future.cancel()
    corpus.check_not_empty()
    assert total is not None
    return total


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """An executor whose tasks run on the workers of the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError as error:
        raise MergescopeError("Dask is not installed. Run: pip install 'mergescope[cluster]'") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MergescopeError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from error
    with client:
        # A file may have changed since an earlier run, so Dask must not reuse a task's result.
        yield client.get_executor(pure=False)


def _run(job: Callable[[Corpus], Result], shard: Corpus) -> _Outcome[Result]:
    result = job(shard)
    return _Outcome(result, shard.malformed, shard.formats, shard.first_refusal, shard.found_any)


def _is_on_disk(file: CorpusFile) -> bool:
    return isinstance(file.source, Path) and file.size is not None


def _consecutive_runs(files: list[CorpusFile]) -> Iterator[list[CorpusFile]]:
    """The files in runs of about equal size. One that only this process can read is a run by itself."""
    total = sum(file.size or 0 for file in files)
    most_bytes = max(min(_SHARD_BYTES, total // _FEWEST_SHARDS), total // _MOST_SHARDS)
    run: list[CorpusFile] = []
    run_bytes = 0
    for file in files:
        run_bytes += file.size or 0
        if run and (run_bytes > most_bytes or not _is_on_disk(file) or not _is_on_disk(run[0])):
            yield run
            run = []
            run_bytes = file.size or 0
        run.append(file)
    yield run
