"""Test vectors: texts with their right ids, for a port's own test suite."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from mergescope import limits
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.analysis.diagnose.verify.survey import Survey
from mergescope.analysis.diagnose.verify.targets.base import Function
from mergescope.analysis.diagnose.verify.vocabulary_texts import Covered
from mergescope.analysis.inputs import Loadable, opened

_SAMPLE = 400
_CASE_BYTES = 100
_FULL_CASE_BYTES = 1000


@dataclass(frozen=True)
class Vectors:
    cases: list[dict[str, object]] = field(repr=False)  # Each is {"text": ..., "ids": [...]}.
    coverage: list[Covered]

    def json_lines(self) -> bytes:
        """The cases as a file: one on each line, in ASCII, so that no tool can damage a text."""
        return "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in self.cases).encode()


class _FixedPacks(Session):
    """Packs of one size make the vectors the same on every machine."""

    def __init__(self, target: Function, pack_bytes: int) -> None:
        super().__init__(target, limits.VERIFY_REPLY_SECONDS)
        self.pack_bytes = pack_bytes

    @property
    def is_open(self) -> bool:
        return True

    def _call(self, text: str, seconds: float) -> list[int]:
        self.quickest_call = 0.0
        return self.target.encode(text, seconds)

    def ask_pack(self, text: str) -> list[int] | None:
        return self.ask(text)


def vectors(source: Loadable, *, full: bool = False, corpus: Iterable[bytes] | None = None) -> Vectors:
    """Return test cases for a tokenizer, or for anything that `load` takes.

    They are a sample of the texts that `verify` sends, each with the ids of `encode`. With `full`, they are all of
    those texts, and cover every merge. The documents of `corpus` are added.
    """
    tokenizer = opened(source)
    tokenizer.encode("")  # Says why, if it cannot be run.
    session = _FixedPacks(Function(tokenizer.encode), _FULL_CASE_BYTES if full else _CASE_BYTES)
    survey = Survey(tokenizer, session, None, None if full else _SAMPLE)
    survey.run(corpus)
    return Vectors([{"text": text, "ids": ids} for text, ids in session.answers.items()], survey.coverage)
