"""What `verify` found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from mergescope.analysis.diagnose.mistakes.evidence import Row, id_rows, text_rows
from mergescope.analysis.diagnose.mistakes.variant import NamedCause, Stage
from mergescope.analysis.diagnose.verify.affected import Affected
from mergescope.analysis.diagnose.verify.vocabulary_texts import Covered
from mergescope.analysis.inputs import provenance_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.json import json_line
from mergescope.report.prose import quoted
from mergescope.report.provenance import Provenance

_SHOWN_FOR_A_CAUSE = 2
_SHOWN_CHARACTERS = 80


@dataclass(frozen=True)
class Failure:
    text: str  # At the decode and chat stages, the right text.
    ids: list[int] | None  # None if the target gave none.
    right_ids: list[int]
    stage: Stage | None
    detail: str  # What is wrong with this answer.
    cause: NamedCause | None = None
    printed: str | None = None  # The target's text, at the decode and chat stages.
    request: dict[str, Any] | None = None  # At the chat stage.


@dataclass
class Findings:
    """What one part of a run adds to the result."""

    causes: list[NamedCause] = field(default_factory=list)
    suspects: list[NamedCause] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    coverage: list[Covered] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    affected: Affected | None = None
    cases: int = 0
    tolerated: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class Verification(Report):
    verdict: Literal["agrees", "differs"]
    summary: str
    target: str
    cases: int  # Texts that were answered. Many are sent in one call.
    calls: int
    causes: list[NamedCause]  # Together, they reproduce every answer.
    suspects: list[NamedCause]  # Mistakes that account for only some of the answers, or that have a rival.
    failures: list[Failure]  # The shortest first.
    tolerated: list[Failure]  # Differences that belong to the runtime, and leave the verdict alone.
    affected: Affected | None  # What is known about the failures that have no cause.
    coverage: list[Covered]
    notes: list[str]
    tokenizer: Tokenizer = field(repr=False)
    arguments: tuple[str, ...] | None = field(repr=False)

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, "good" if self.verdict == "agrees" else "error", self.verdict.capitalize())
        reference = f"{self.tokenizer.name}, as {self.tokenizer.spec.about.runtime} reads it"
        yield f"Tested: {self.target}. Reference: {reference}."
        yield from self.notes
        for cause in (*self.causes, *self.suspects):
            title = f"It {cause.clause}." if cause in self.causes else f"It may be that it {cause.clause}."
            yield Heading(title, "error" if cause in self.causes else "warning", cause.code)
            yield cause.advice
            yield from self._examples(self.failures, cause)
        if any(failure.cause is None for failure in self.failures):
            yield Heading("Failures that no known mistake accounts for", "error", "unexplained")
            yield from self.affected.sentences if self.affected else ()
            yield from self._examples(self.failures, None)
        for habit in dict.fromkeys(each.cause for each in self.tolerated if each.cause):
            yield Heading(f"It {habit.clause}.", "note", habit.code)
            yield f"{habit.advice} This does not change the verdict."
            yield from self._examples(self.tolerated, habit)
        yield Heading("What was tested")
        rows = [(covered.what, f"{covered.tested:,}", f"{covered.total:,}") for covered in self.coverage]
        yield Table(rows, ("", "Tested", "Of"), numeric=True)

    def provenance(self) -> Provenance | None:
        return None if self.arguments is None else provenance_of("verify", self.tokenizer, *self.arguments)

    def _examples(self, failures: list[Failure], cause: NamedCause | None) -> Iterator[Block]:
        for failure in [each for each in failures if each.cause == cause][:_SHOWN_FOR_A_CAUSE]:
            yield Table(self._rows(failure))

    def _rows(self, failure: Failure) -> list[Row]:
        rows: list[Row] = []
        if failure.request is not None:
            rows.append(("Request", quoted(json_line(failure.request).strip(), 160).replace("␣", " ")))
        if failure.printed is not None:
            rows += text_rows(failure.text, failure.printed, "Its text")
        else:
            length = f" ({len(failure.text.encode()):,} bytes)" if len(failure.text) > _SHOWN_CHARACTERS else ""
            rows.append(("Text", quoted(failure.text, _SHOWN_CHARACTERS) + length))
        both = id_rows(
            self.tokenizer, failure.right_ids, failure.right_ids if failure.ids is None else failure.ids, "Its ids"
        )
        rows += both[:1] if failure.ids in (None, failure.right_ids) else both
        rows.append((f"{failure.stage.capitalize()} stage" if failure.stage else "What happened", failure.detail))
        return rows
