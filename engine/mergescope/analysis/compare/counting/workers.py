"""Threads that work while the caller goes on reading.

`ThreadPoolExecutor` takes its locks in Python code, where Ctrl-C can be lost or leave one held. The calling thread
uses only queues here, which are written in C.
"""

from _thread import start_new_thread
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

_Outcome = tuple[Any, BaseException | None]


class Workers:
    """A context manager. Once it has been left, no further job is started."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._jobs = SimpleQueue[tuple[Callable[[], Any], SimpleQueue[_Outcome]] | None]()
        self._stopped = False

    def __enter__(self) -> Self:
        for _ in range(self._threads):
            start_new_thread(self._take_jobs, ())
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._jobs.put(None)

    def start(self, job: Callable[[], Result]) -> Callable[[], Result]:
        """Queues a job, and returns a function that waits for its result. Call that once."""
        outcome = SimpleQueue[_Outcome]()
        self._jobs.put((job, outcome))

        def wait() -> Result:
            result, error = outcome.get()
            if error is not None:
                raise error
            return result

        return wait

    def _take_jobs(self) -> None:
        while (taken := self._jobs.get()) is not None and not self._stopped:
            job, outcome = taken
            try:
                outcome.put((job(), None))
            except BaseException as error:
                outcome.put((None, error))
        self._jobs.put(None)  # Stops the next thread too.
