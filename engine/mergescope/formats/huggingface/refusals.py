"""What is set aside while a tokenizer is translated."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mergescope.formats.json_nodes import Node


class Inexact(Exception):
    """A component whose ids cannot be reproduced. The message completes "It ..."."""

    @classmethod
    def unknown(cls, what: str, node: Node) -> "Inexact":
        return cls(f"has the {what} {node['type'].get(str)!r:.60}, which mergescope does not implement")


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """The rest of a file is still read after a refusal, so that it can be browsed."""
        try:
            yield
        except Inexact as reason:
            self.refusals.append(str(reason))
