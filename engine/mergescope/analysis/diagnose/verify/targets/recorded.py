"""Answers that were recorded elsewhere. They cannot be added to, so no failure can be shrunk."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from mergescope import limits
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer, VerifyTarget, ids_in
from mergescope.corpus import Corpus
from mergescope.errors import MergescopeError
from mergescope.report.prose import listed, quoted

Cases = str | os.PathLike[str] | BinaryIO | Iterable[Mapping[str, Any]]

_FORM = 'Each case should look like {"text": "Hello", "ids": [15496]}.'


class Recorded(VerifyTarget):
    most_bytes = limits.MAX_TEXT_BYTES

    def __init__(self, cases: Cases) -> None:
        self.answers: dict[str, list[int] | NoAnswer] = {}
        self.changeable: dict[str, list[int]] = {}  # Another answer, for a text that has two.
        self.count = 0
        self.description = "recorded answers"
        self._unused_keys: set[str] = set()
        rows: Iterator[tuple[str, Any]]
        if isinstance(cases, str | os.PathLike) or hasattr(cases, "read"):
            name = os.path.basename(cases if isinstance(cases, str | os.PathLike) else getattr(cases, "name", "cases"))
            self.description = f"answers recorded in {name}"
            self.arguments = (f"--cases={name}",)
            rows = _rows_in_file(cases)
        else:
            rows = ((f"Case {number}", row) for number, row in enumerate(cases, 1))

        size = 0
        for place, row in rows:
            size += len(self._add(place, row))
            if size > limits.MAX_VERIFIED_BYTES:
                raise MergescopeError(
                    f"The cases hold more than {limits.MAX_VERIFIED_BYTES >> 20} MB of text. Divide them."
                )
        if not self.count:
            raise MergescopeError(f"There are no cases. {_FORM}")

    def notes(self) -> list[str]:
        names = listed(map(quoted, sorted(self._unused_keys)))
        return [f"Only `text` and `ids` were read from the cases, and not {names}."] if self._unused_keys else []

    def accepts(self, text: str) -> bool:
        return text in self.answers

    def encode(self, text: str, seconds: float) -> list[int]:
        answer = self.answers[text]
        if isinstance(answer, NoAnswer):
            raise answer
        return answer

    def _add(self, place: str, row: Any) -> str:
        fields = {str(key).strip().lower(): value for key, value in row.items()} if isinstance(row, Mapping) else {}
        text = fields.pop("text", None)
        if not isinstance(text, str) or "ids" not in fields:
            raise MergescopeError(f"{place} has no {'ids' if isinstance(text, str) else 'text'}. {_FORM}")
        if any("\ud800" <= character <= "\udfff" for character in text if not text.isascii()):
            raise MergescopeError(f"{place}: its text holds half of a surrogate pair, which is not a character.")
        ids = fields.pop("ids")
        try:
            answer = NoAnswer("crash", "recorded no ids") if ids is None else ids_in(ids)
        except NoAnswer as failure:
            raise MergescopeError(f"{place}: the program {failure.detail}. {_FORM}") from None
        if isinstance(answer, list) and self.answers.setdefault(text, answer) != answer:
            self.changeable[text] = answer
        elif isinstance(answer, NoAnswer):
            self.answers[text] = answer
        self._unused_keys.update(fields)
        self.count += 1
        return text


def _rows_in_file(source: Any) -> Iterator[tuple[str, Any]]:
    corpus = Corpus(source)
    for record in corpus.records():
        yield str(record.place), record.value
    for place, reason in corpus.malformed.listed[:1]:
        raise MergescopeError(f"{place} {reason}, so the cases cannot all be judged. {_FORM}")
