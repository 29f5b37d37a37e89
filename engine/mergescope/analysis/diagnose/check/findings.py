"""What `check` reports."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mergescope.analysis.diagnose.check.edits import Edit
from mergescope.analysis.diagnose.check.situations import SITUATIONS, situation_of
from mergescope.display import counted
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Severity, Table
from mergescope.report.prose import listed, quoted
from mergescope.report.provenance import Provenance

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

MOST_LISTED = 100  # The most items in one list of a finding's evidence.
_FEWEST_FOR_OVERVIEW = 4
_MOST_FILES = 12


@dataclass(frozen=True)
class Finding:
    """One fault. An error means that the file's own runtime refuses it, or surely gives the model wrong ids."""

    code: str
    severity: Severity
    title: str
    message: str  # What the user will see, and why.
    repair: str
    evidence: dict[str, Any]
    shown: tuple[tuple[str, str | Chips], ...] = field(default=(), repr=False)  # The evidence, as rows for people.
    edits: tuple[Edit, ...] = field(default=(), repr=False)  # What `fix` does about it, if it needs no reference.
    # Many published models have it, so it is seldom what a user is looking for. It is listed after its equals.
    is_common: bool = field(default=False, repr=False)
    symptoms: tuple[str, ...] = field(default=(), repr=False)  # The codes of faults that only follow from this one.

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.title, self.severity, self.severity.capitalize())
        yield self.message
        yield Table([*self.shown, ("Repair", self.repair), ("Code", f"`{self.code}`")])


class CannotExamine(Exception):
    """Raised by a search for faults that lacks what it needs. The message says what that is."""


class Unexamined(NamedTuple):
    topic: str
    reason: str


@dataclass(frozen=True)
class Checkup(Report):
    """The faults of one tokenizer, with what was examined to find them and what could not be."""

    name: str
    findings: tuple[Finding, ...]  # Errors first, then warnings, then notes.
    examined: tuple[str, ...] = ()
    not_examined: tuple[Unexamined, ...] = ()
    origin: Provenance | None = field(default=None, repr=False)
    stop_tokens: tuple[str, ...] = ()  # Their names, if the model continues text and they were found to be sound.

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def summary(self) -> str:
        if not self.findings:
            return f"No fault was found in {quoted(self.name)}."
        if not self.fails("warning"):
            is_partial = any(finding.code == "cannot-run" for finding in self.findings)
            but = ", but mergescope cannot run it, so its ids were not examined" if is_partial else ""
            return f"No error or warning was found in {quoted(self.name)}{but}."
        counts = Counter(finding.severity for finding in self.findings)
        return f"{quoted(self.name)} has {listed(counted(count, severity) for severity, count in counts.items())}."

    def fails(self, fail_on: Severity = "error") -> bool:
        """Return whether there is a finding of this severity, or of a worse one."""
        failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
        return any(finding.severity in failing for finding in self.findings)

    def provenance(self) -> Provenance | None:
        return self.origin

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary)
        unusual = [finding for finding in self.findings if not finding.is_common]
        common = [finding for finding in self.findings if finding.is_common]
        if self.findings and not self.fails("warning"):
            notes = counted(len(self.findings), "note")
            yield f"It has {notes}. A note is a quirk that matters only in the situation that it names."
        if len(self.findings) >= _FEWEST_FOR_OVERVIEW and not self.errors:
            yield self._overview()
        for finding in unusual:
            yield from finding.blocks()
        if unusual and common:
            yield Heading("Also found in many published models")
        # Beside an error, the notes that healthy models get too would only draw the eye away.
        brief = [finding for finding in common if finding.severity == "note" and self.errors]
        for finding in common:
            if finding not in brief:
                yield from finding.blocks()
        if 0 < len(brief) < len(common):
            yield Heading("Other notes")
        if brief:
            yield "These notes are explained once no error is left."
            yield Table([(f"`{finding.code}`", finding.title) for finding in brief])
        yield from self.scope_blocks()

    def _overview(self) -> Table:
        """The title of each warning, and then those of the notes by when they matter."""
        titles: dict[str, list[str]] = {label: [] for label in ("Warning", *SITUATIONS)}
        for finding in self.findings:
            titles["Warning" if finding.severity == "warning" else situation_of(finding.code)].append(finding.title)
        rows = []
        for label, group in titles.items():
            rows += [("" if place else label, title) for place, title in enumerate(group)]
        return Table(rows)

    def scope_blocks(self) -> Iterator[Block]:
        """What the result rests on."""
        if self.examined:
            yield Heading("What was examined")
            yield f"The {', the '.join(self.examined)}."
        if self.origin and len(self.origin.files) > 1:  # The configs beside a file count, though nobody named them.
            yield f"The files: {listed(map(quoted, self.origin.files), _MOST_FILES)}."
        if self.stop_tokens:
            names = listed(self.stop_tokens)
            yield f"The stop tokens: {names}. A program that runs on past them may not be passing them to its loop."
        if self.not_examined:
            yield f"Not examined: {'; '.join(f'the {topic}, since {reason}' for topic, reason in self.not_examined)}."
