"""Shrinks the texts on which a target crashes or hangs, and keeps later texts clear of them."""

from mergescope.analysis.diagnose.mistakes.shrinking import shrink
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer

_MOST_CRASHES = 8
_LONG_BYTES = 64
_LEAST_HANG_SECONDS = 1.0


class Crashes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._avoided_widths: set[int] = set()
        self.shortest: dict[str, NoAnswer] = {}  # Each text that was shrunk, and what became of it.

    @property
    def are_too_many(self) -> bool:
        """Every hang costs a whole timeout, so one is enough."""
        hangs = any(failure.kind == "hang" for failure in self.shortest.values())
        return hangs or len(self.shortest) >= _MOST_CRASHES

    def would_repeat(self, text: str) -> bool:
        if not self.shortest:
            return False
        if any(known in text if known else not text for known in self.shortest):
            return True
        return any(len(character.encode()) in self._avoided_widths for character in text)

    def investigate(self, text: str) -> None:
        """Find the shortest part of a text that got no answer which also gets none."""
        session = self._session
        failure = session.unanswered[text]
        if failure.kind == "hang":
            shortest = self._shortest_hang(text)
        else:
            shortest = shrink(text, lambda part: session.ask(part) is None and part in session.unanswered)
        self.shortest[shortest] = session.unanswered[shortest]

        width = len(shortest.encode())
        if width > _LONG_BYTES:
            session.limit_length(width)
        # Two characters of one width in UTF-8 stand for the rest, which would each crash it again.
        alike = [known for known in self.shortest if len(known) == 1 and len(known.encode()) == width]
        if width > 1 and len(alike) > 1:
            self._avoided_widths.add(width)

    def _shortest_hang(self, text: str) -> str:
        """Parts get a short wait, and only the result is given the whole timeout again."""
        session = self._session
        brief = min(max(_LEAST_HANG_SECONDS, 5 * session.quickest_call), session.timeout)
        shortest = shrink(text, lambda part: session.ask(part, brief) is None and part in session.unanswered)
        if shortest == text or brief == session.timeout:
            return shortest
        del session.unanswered[shortest]
        session.ask(shortest)
        return shortest if shortest in session.unanswered else text
