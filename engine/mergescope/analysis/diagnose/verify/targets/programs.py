"""Programs as targets. They are started directly, never through a shell."""

import json
import os
import shlex
from collections.abc import Sequence

from mergescope.analysis.diagnose.mistakes.telling_texts import GREETING
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer, VerifyTarget, ids_in
from mergescope.analysis.diagnose.verify.targets.child import Child
from mergescope.analysis.ids import is_from_llama_cpp
from mergescope.errors import MergescopeError
from mergescope.formats.gguf.pre import UNICODE

PLACEHOLDER = "{}"
# Windows allows a command line of 32,767 characters, and Linux one argument of 128 KB.
_MOST_ARGUMENT_BYTES = 8_000 if os.name == "nt" else 100_000


class ProcessPerText(VerifyTarget):
    """Starts the program for each text, which it gets on standard input or in place of `{}`."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._in_argument = any(PLACEHOLDER in argument for argument in command[1:])
        self.description = shlex.join(command)
        self.arguments = ("--", *command)
        if self._in_argument:
            self.most_bytes = _MOST_ARGUMENT_BYTES

    def accepts(self, text: str) -> bool:
        return super().accepts(text) and not (self._in_argument and "\0" in text)

    def encode(self, text: str, seconds: float) -> list[int]:
        program, *arguments = self._command
        child = Child([program, *(argument.replace(PLACEHOLDER, text) for argument in arguments)])
        try:
            child.send(b"" if self._in_argument else text.encode(), last=True)
            printed = child.read_to_the_end(seconds).decode(errors="replace")
        finally:
            child.stop()
        if is_from_llama_cpp(printed):
            self.is_llama_cpp = True
            self.unicode = UNICODE
        return ids_in(printed)


class LineByLine(VerifyTarget):
    """Keeps one process, which reads a JSON string on each line and prints a line of ids for it."""

    def __init__(self, command: Sequence[str], start_seconds: float) -> None:
        if PLACEHOLDER in command[1:]:
            raise MergescopeError("With --lines the texts arrive on standard input, so leave {} out of the command.")
        self._command = command
        self._start_seconds = start_seconds
        self._child: Child | None = None
        self.description = shlex.join(command)
        self.arguments = ("--lines", "--", *command)

    def encode(self, text: str, seconds: float) -> list[int]:
        try:
            child = self._child or self._start()
            if child.has_unread_output():
                raise MergescopeError(
                    "The program printed more than one line for a text, so its answers cannot be matched to the "
                    "texts. Print all the ids of a text on one line, and anything else on standard error."
                )
            return self._ask(child, text, seconds)
        except NoAnswer:
            self.close()
            raise

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def _start(self) -> Child:
        """A first text waits for the program to load, so that loading is never taken for a hang."""
        self._child = Child(self._command)
        try:
            self._ask(self._child, GREETING, self._start_seconds)
        except NoAnswer as failure:
            hint = (
                ". It must print one line for each line that it reads, and flush it" if failure.kind == "hang" else ""
            )
            raise NoAnswer(failure.kind, failure.detail + hint, is_final=True) from None
        return self._child

    def _ask(self, child: Child, text: str, seconds: float) -> list[int]:
        child.send(json.dumps(text, ensure_ascii=True).encode() + b"\n", last=False)
        return ids_in(child.read_line(seconds))
