"""Puts texts to a target within limits, and remembers what it answered."""

import time

from mergescope import limits
from mergescope.analysis.diagnose.mistakes.telling_texts import GREETING
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer, TooLong, VerifyTarget
from mergescope.errors import MergescopeError

START_FACTOR = 3  # The first answer may take this many times the timeout, since the program has to load.

_FIRST_PACK_BYTES = 512
_SMALLEST_PACK_BYTES = 32
_LARGEST_PACK_BYTES = 1 << 16
# A call should take a few times as long as an empty one: less wastes time on starting, and more is slow for a
# program whose time grows with the square of the length.
_PACK_COST = 3
_SHORTEST_PACK_SECONDS = 0.015


class Session:
    """No text is sent twice, except by `ask_again`."""

    def __init__(self, target: VerifyTarget, timeout: float) -> None:
        self.target = target
        self.timeout = timeout
        self.answers: dict[str, list[int]] = {}
        self.unanswered: dict[str, NoAnswer] = {}
        self.calls = 0
        self.sent_bytes = 0
        self.pack_bytes = _FIRST_PACK_BYTES  # How much to send in one call.
        self.most_bytes = target.most_bytes  # Lowered when long texts turn out to fail.
        self.quickest_call = timeout
        self.last_call = 0.0
        self.ending: str | None = None  # Why the target will answer no more.
        self._deadline = time.monotonic()

    def allow(self, seconds: float) -> None:
        """Start a stretch of time in which new texts may be sent."""
        self._deadline = time.monotonic() + seconds

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    @property
    def is_open(self) -> bool:
        """Whether a new text may be sent."""
        return self.has_time and self.ending is None and self.calls < limits.MAX_VERIFY_CALLS

    def greet(self) -> list[int]:
        """The ids of a first, harmless text. A target that fails on this one cannot be tested."""
        subject = f"The {self.target.noun} ({self.target.description})"
        try:
            ids = self._call(GREETING, START_FACTOR * self.timeout)
        except NoAnswer as failure:
            raise MergescopeError(f"{subject} could not be tested. Given {GREETING!r}, it {failure.detail}.") from None
        except TooLong:
            ids = []
        if not ids:
            raise MergescopeError(f"{subject} could not be tested. Given {GREETING!r}, it answered with no ids.")
        self.answers[GREETING] = ids
        return ids

    def ask(self, text: str, seconds: float | None = None) -> list[int] | None:
        """The target's ids. None if it gave none, which `unanswered` then records, or if it could not be asked."""
        is_new = text not in self.answers and text not in self.unanswered
        if is_new and self.is_open and self.target.accepts(text):
            try:
                self.answers[text] = self._call(text, seconds or self.timeout)
            except TooLong:
                self.limit_length(len(text.encode()))
            except NoAnswer as failure:
                # A target that is gone never saw this text.
                if failure.is_final:
                    self.ending = failure.detail
                else:
                    self.unanswered[text] = failure
        return self.answers.get(text)

    def ask_again(self, text: str) -> list[int] | None:
        """A fresh answer, which is not remembered."""
        try:
            return self._call(text, self.timeout) if self.is_open and self.target.accepts(text) else None
        except (NoAnswer, TooLong):
            return None

    def ask_pack(self, text: str) -> list[int] | None:
        """As `ask`, and then sizes the next pack by how long this one took."""
        size = len(text.encode())
        ids = self.ask(text)
        budget = min(max(_PACK_COST * self.quickest_call, _SHORTEST_PACK_SECONDS), self.timeout / 4)
        budget = max(budget, 1.5 * self.quickest_call)
        if ids is not None and self.last_call < budget and 2 * size > self.pack_bytes:
            self.pack_bytes *= 2
        elif ids is not None and self.last_call > 2 * budget:
            self.pack_bytes = max(self.pack_bytes * 3 // 4, _FIRST_PACK_BYTES // 2)
        self.pack_bytes = min(self.pack_bytes, self.most_bytes, _LARGEST_PACK_BYTES)
        return ids

    def limit_length(self, failing_bytes: int) -> None:
        """Keep later texts well below a length that fails, so that they can show other faults."""
        self.most_bytes = max(min(self.most_bytes, failing_bytes // 2), _SMALLEST_PACK_BYTES)
        self.pack_bytes = min(self.pack_bytes, self.most_bytes)

    def _call(self, text: str, seconds: float) -> list[int]:
        self.calls += 1
        self.sent_bytes += len(text.encode())
        started = time.monotonic()
        ids = self.target.encode(text, seconds)
        self.last_call = time.monotonic() - started
        self.quickest_call = min(self.quickest_call, self.last_call)
        return ids
