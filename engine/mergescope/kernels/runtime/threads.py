"""Run work on other threads in a way that a signal cannot break.

The locks of `threading` and `concurrent.futures` are handled by Python code, which Ctrl-C can interrupt halfway. That
loses the exception or leaves a lock held. Everything that the calling thread uses here is written in C.
"""

from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def on_another_thread(function: Callable[[Job], Result], job: Job) -> Result:
    """`function(job)`. A signal interrupts only the wait for it."""
    return _on_new_threads(function, [job], 1)[0]


def map_in_threads(function: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    """The result for each job, in order. After an exception or a signal, no further job is started."""
    if threads <= 1 or len(jobs) <= 1:
        return list(map(function, jobs))
    return _on_new_threads(function, jobs, min(threads, len(jobs)))


def _on_new_threads(function: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    waiting = deque(enumerate(jobs))
    results: list[Any] = [None] * len(jobs)
    outcomes = SimpleQueue[BaseException | None]()

    def take_jobs() -> None:
        while True:
            try:
                position, job = waiting.popleft()
            except IndexError:
                outcomes.put(None)
                return
            try:
                results[position] = function(job)
            except BaseException as error:
                outcomes.put(error)
                return

    try:
        for _ in range(threads):
            start_new_thread(take_jobs, ())
        for _ in range(threads):
            if (error := outcomes.get()) is not None:
                raise error
    finally:
        waiting.clear()
    return results
