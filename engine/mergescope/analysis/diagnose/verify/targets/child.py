"""A child process that cannot block us, flood us or outlive us."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import IO, cast

import psutil

from mergescope import limits
from mergescope.analysis.diagnose.verify.targets.base import API_KEY_VARIABLE, NoAnswer
from mergescope.errors import MergescopeError

_BLOCK_BYTES = 1 << 16
_KEPT_ERROR_BYTES = 2000
_EXIT_SECONDS = 1.0


class Child:
    """Threads move the bytes, since a pipe can block in either direction and Windows cannot poll one."""

    def __init__(self, arguments: Sequence[str]) -> None:
        environment = {name: value for name, value in os.environ.items() if name != API_KEY_VARIABLE}
        pipe = subprocess.PIPE
        try:
            # In a session of its own, so that whatever it starts can be stopped with it.
            self._process = subprocess.Popen(
                arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
            )
        except OSError as error:
            raise MergescopeError(
                f"{arguments[0]}: could not be run ({error.strerror}). Give the program and each of its arguments as "
                "separate words, since no shell reads them. A program in this folder needs ./ before its name."
            ) from None
        self._changed = threading.Condition()
        self._output = bytearray()
        self._output_ended = False
        self._errors = b""
        _in_background(self._collect_output)
        self._error_collector = _in_background(self._collect_errors)

    def send(self, data: bytes, *, last: bool) -> None:
        """Write to its standard input without waiting. With `last`, the input is then closed."""

        def write() -> None:
            stdin = cast(IO[bytes], self._process.stdin)
            with suppress(OSError, ValueError):  # It has ended, and the next read will say so.
                stdin.write(data)
                stdin.flush()
            if last:
                with suppress(OSError):
                    stdin.close()

        _in_background(write)

    def has_unread_output(self) -> bool:
        with self._changed:
            return bool(self._output.strip())

    def read_line(self, seconds: float) -> bytes:
        self._wait(lambda: b"\n" in self._output, seconds)
        with self._changed:
            line, newline, rest = self._output.partition(b"\n")
            self._output = rest
        if not newline:
            raise NoAnswer("crash", self._how_it_ended(_EXIT_SECONDS) or "ended without an answer")
        return bytes(line)

    def read_to_the_end(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        self._wait(lambda: False, seconds)
        if failure := self._how_it_ended(max(deadline - time.monotonic(), _EXIT_SECONDS)):
            raise NoAnswer("crash", failure)
        return bytes(self._output)

    def stop(self) -> None:
        """Kill it, and everything that it started."""
        family: list[psutil.Process] = []
        if self._process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(self._process.pid).children(recursive=True)
        if os.name == "posix":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        self._process.kill()
        self._process.wait()
        self.send(b"", last=True)

    def _wait(self, is_complete: Callable[[], bool], seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._output_ended or is_complete(), seconds):
                raise NoAnswer("hang", f"gave no answer within {seconds:g} s")
            if len(self._output) > limits.MAX_REPLY_BYTES:
                raise NoAnswer("bad-reply", f"printed more than {limits.MAX_REPLY_BYTES >> 20} MB for one text")

    def _how_it_ended(self, seconds: float) -> str | None:
        """None if it ended well."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return "closed its output and did not exit"
        if status == 0:
            return None
        self._error_collector.join(_EXIT_SECONDS)
        ending = f"exited with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
        lines = self._errors.decode(errors="replace").strip().splitlines()
        return f"{ending}: {lines[-1].strip()[:200]}" if lines else ending

    def _collect_output(self) -> None:
        with cast(BufferedReader, self._process.stdout) as stdout:
            while len(self._output) <= limits.MAX_REPLY_BYTES and (block := stdout.read1(_BLOCK_BYTES)):
                with self._changed:
                    self._output += block
                    self._changed.notify()
        with self._changed:
            self._output_ended = True
            self._changed.notify()

    def _collect_errors(self) -> None:
        with cast(BufferedReader, self._process.stderr) as stderr:
            while block := stderr.read1(_BLOCK_BYTES):
                self._errors = (self._errors + block)[-_KEPT_ERROR_BYTES:]


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
