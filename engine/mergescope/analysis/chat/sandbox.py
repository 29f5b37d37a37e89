"""Runs templates, which come from strangers.

Jinja's sandbox keeps a template from Python, and a child process bounds its time and memory. A process is kept for
later calls, since starting one takes as long as hundreds of renders. It serves one template for its whole life, so no
template ever shares a process with text that was meant for another.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mergescope import limits
from mergescope.analysis.chat.worker.records import Rendered, Request, TemplateFacts, receive, send
from mergescope.errors import MergescopeError

MOST_PROCESSES = 4  # At work, and as many again idle. This bounds a shared server's memory.
_MOST_GROWTH = 4  # A template may indent a tool's JSON, or write it twice.
_SYSTEM_LIMITS_MEMORY = sys.platform == "linux"


class BrokenTemplateError(MergescopeError):
    """A template is not valid Jinja, or it passed a limit. `cause` says which, as a clause."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"The chat template cannot be rendered: {self.cause}. Correct it, or take the original model's."


def inspect(source: str) -> TemplateFacts:
    """What a template reads. Raises BrokenTemplateError if it cannot be compiled."""
    with _pool.borrow(source) as worker:
        return worker.facts


def run(source: str, requests: Sequence[Request], settings: Mapping[str, Any]) -> list[Rendered]:
    """One result for each request. Raises BrokenTemplateError if the template is invalid or passes a limit.

    `settings` holds the template's `variables`, the time that it takes for `now`, and, if a layout is wanted, the
    tokenizer's `markers`.
    """
    results: list[Rendered] = []
    deadline = time.monotonic() + limits.TEMPLATE_SECONDS
    with _pool.borrow(source) as worker:
        while len(results) < len(requests):
            if results and time.monotonic() > deadline:
                raise _too_slow()
            waiting = [tuple(request) for request in requests[len(results) :]]
            results += map(Rendered._make, worker.ask({**settings, "requests": waiting}))
            check_growth(requests, results)
    return results


def check_growth(requests: Sequence[Request], results: Sequence[Rendered]) -> None:
    """Raises if a batch's texts, each within the limit, together are far larger than what was asked for."""
    excess = sum(len(result.text) for result in results) - limits.MAX_RENDERED_CHARS
    if excess > 0 and excess > _MOST_GROWTH * len(str(requests)):
        raise BrokenTemplateError(f"it wrote more than {limits.MAX_RENDERED_CHARS:,} characters for a few short texts")


def _too_slow() -> BrokenTemplateError:
    return BrokenTemplateError(f"it took more than {limits.TEMPLATE_SECONDS:g} seconds")


class _Worker:
    """A child process that has compiled one template."""

    def __init__(self, source: str) -> None:
        if len(source) > limits.MAX_TEMPLATE_CHARS:
            raise BrokenTemplateError(f"it has more than {limits.MAX_TEMPLATE_CHARS:,} characters")
        self.source = source
        self._outgrew_memory = False
        # The child must find this copy of mergescope, however the parent came by it.
        paths = [str(Path(__file__).parents[3]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mergescope.analysis.chat.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        )
        if not _SYSTEM_LIMITS_MEMORY:
            threading.Thread(target=self._watch_memory, daemon=True).start()
        try:
            self.facts = TemplateFacts(*self.ask({"source": source}))
        except BaseException:
            self.close()
            raise

    def ask(self, job: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        job["seconds"] = limits.TEMPLATE_SECONDS
        job["bytes"] = limits.MAX_TEMPLATE_MEMORY_BYTES
        job["characters"] = limits.MAX_RENDERED_CHARS
        started = time.monotonic()
        try:
            send(self.process.stdin, job)
            result, failure = receive(self.process.stdout)
        except (EOFError, OSError):
            if self._outgrew_memory:
                raise BrokenTemplateError(f"it needed more than {job['bytes'] >> 20} MB of memory") from None
            if time.monotonic() - started >= job["seconds"]:
                raise _too_slow() from None
            raise BrokenTemplateError("it stopped the process that rendered it") from None
        if failure is not None:
            raise BrokenTemplateError(failure)
        return result

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # Leaving the block closes the pipes and waits.
            pass

    def _watch_memory(self) -> None:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            while not self._outgrew_memory:
                time.sleep(0.02)
                # On Windows, a virtual environment's python.exe starts the real one.
                family = [process, *process.children()] if sys.platform == "win32" else [process]
                used = sum(member.memory_info().rss for member in family)
                self._outgrew_memory = used > limits.MAX_TEMPLATE_MEMORY_BYTES
            self.process.kill()


class _Pool:
    """The workers that are kept between calls."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[_Worker] = []  # The one used last comes last.
        self._lock = threading.Lock()
        self._places = threading.Semaphore(MOST_PROCESSES)

    @contextmanager
    def borrow(self, source: str) -> Iterator[_Worker]:
        with self._places:
            worker = self._take_idle(source) or _Worker(source)
            try:
                yield worker
            except BaseException:  # It may be dead, or halfway through an answer.
                worker.close()
                raise
            with self._lock:
                self._idle.append(worker)
                if len(self._idle) > MOST_PROCESSES:
                    self._idle.pop(0).close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _take_idle(self, source: str) -> _Worker | None:
        with self._lock:
            for worker in reversed(self._idle):
                if worker.source == source and worker.process.poll() is None:
                    self._idle.remove(worker)
                    return worker
        return None


_pool = _Pool()
atexit.register(_pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # A forked process must not talk to its parent's workers.
