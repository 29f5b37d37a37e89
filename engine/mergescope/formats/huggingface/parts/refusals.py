"""The notes, and the reasons for refusing, that are collected while a tokenizer.json is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mergescope.formats.json_nodes import Node
from mergescope.spec import Refusal, RefusalCode


class Inexact(Exception):
    """A component whose ids cannot be reproduced. The message completes "It ..."."""

    code: RefusalCode = "unsupported"

    @classmethod
    def unknown(cls, what: str, node: Node) -> "Inexact":
        return cls(f"has the {what} {node['type'].get(str)!r:.60}, which mergescope does not implement")

    def refusal(self, file_name: str) -> Refusal:
        return Refusal(f"{file_name} {self}.", self.code)


class RuntimeRefuses(Inexact):
    """A fault for which tokenizers itself will not open the file."""

    code = "runtime-refuses"


class EndWithoutId(Inexact):
    """A class puts a token around each text, and the configs take that token away."""

    code = "end-without-id"


@dataclass
class Remarks:
    """What a reader has to say about a file. Each refusal completes the sentence "It ..."."""

    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    code: RefusalCode = "unsupported"

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Record an `Inexact` that the block raises, and go on, so that the file can still be browsed."""
        try:
            yield
        except Inexact as reason:
            self.refuse(reason)

    def refuse(self, reason: Inexact) -> None:
        self.refusals.append(str(reason))
        if self.code == "unsupported" or isinstance(reason, RuntimeRefuses):
            self.code = reason.code

    def refusal(self, file_name: str) -> Refusal | None:
        """All the reasons as one, or None if the file can be run."""
        if not self.refusals:
            return None
        message = f"{file_name} {'. It '.join(self.refusals)}."
        return Refusal(message, self.code)
