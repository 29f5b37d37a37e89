"""Templates come from strangers. Jinja's sandbox keeps them from Python, and a child process bounds what they use."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

from mergescope import limits
from mergescope.errors import MergescopeError

_WORKER = Path(__file__).with_name("worker.py")
_WORKERS = threading.Semaphore(4)  # Bounds a shared server's memory.


class Rendered(NamedTuple):
    text: str = ""
    error: str | None = None  # Why the template turned this conversation down.


def render(template: str, variables: Sequence[Mapping[str, Any]]) -> list[Rendered]:
    """One result for each set of variables. Raises if the template is invalid or passes a limit."""
    if len(template) > limits.MAX_TEMPLATE_CHARS:
        raise _failure(f"it has more than {limits.MAX_TEMPLATE_CHARS:,} characters")
    request = {
        "template": template,
        "variables": variables,
        "seconds": limits.TEMPLATE_SECONDS + 1,
        "bytes": limits.MAX_TEMPLATE_MEMORY_BYTES,
        "characters": limits.MAX_RENDERED_CHARS,
    }
    with _WORKERS:
        answer = _ask(json.dumps(request).encode())
    if "error" in answer:
        raise _failure(answer["error"])
    return [Rendered(**result) for result in answer["results"]]


def _ask(request: bytes) -> dict[str, Any]:
    # Files, unlike pipes, never block, so this thread is free to watch the child.
    with TemporaryFile() as question, TemporaryFile() as answer:
        question.write(request)
        question.seek(0)
        command = [sys.executable, "-P", str(_WORKER)]
        with subprocess.Popen(command, stdin=question, stdout=answer, stderr=subprocess.DEVNULL) as child:
            try:
                _watch(child)
            finally:
                child.kill()
        if child.returncode:
            raise _failure("it stopped the process that rendered it")
        answer.seek(0)
        return json.load(answer)


def _watch(child: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + limits.TEMPLATE_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(child.pid)
        while child.poll() is None:
            if time.monotonic() > deadline:
                raise _failure(f"it took more than {limits.TEMPLATE_SECONDS:g} seconds")
            # On Windows, a virtual environment's python.exe starts the real one.
            family = [process, *process.children()] if sys.platform == "win32" else [process]
            if sum(member.memory_info().rss for member in family) > limits.MAX_TEMPLATE_MEMORY_BYTES:
                raise _failure(f"it needed more than {limits.MAX_TEMPLATE_MEMORY_BYTES >> 20} MB of memory")
            time.sleep(0.003)
    child.wait()


def _failure(cause: str) -> MergescopeError:
    return MergescopeError(f"The chat template cannot be rendered: {cause}. Take the template from the original model.")
