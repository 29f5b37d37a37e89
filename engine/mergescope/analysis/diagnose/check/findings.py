"""What `check` reports."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from mergescope.display import counted
from mergescope.report import Report
from mergescope.report.blocks import Block, Chips, Heading, Table
from mergescope.report.prose import listed, quoted

Severity = Literal["error", "warning", "note"]

FROM_REFERENCE = "with `mergescope fix FILE --like ORIGINAL -o OUT`"
BY_FIX = "`mergescope fix` does this."
MOST_LISTED = 100


@dataclass(frozen=True)
class Finding:
    """An error means that the file's own runtime refuses it, or surely gives the model wrong ids."""

    code: str
    severity: Severity
    title: str
    message: str  # What the user will see, and why.
    repair: str
    evidence: dict[str, Any]
    shown: tuple[tuple[str, str | Chips], ...] = field(default=(), repr=False)  # The evidence, for people.

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.title, self.severity, self.severity.capitalize())
        yield self.message
        yield Table([*self.shown, ("Repair", self.repair), ("Code", f"`{self.code}`")])


@dataclass(frozen=True)
class Checkup(Report):
    name: str
    findings: tuple[Finding, ...]  # Errors first, then warnings, then notes.

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def summary(self) -> str:
        counts = Counter(finding.severity for finding in self.findings)
        found = listed(counted(count, severity) for severity, count in counts.items())
        return f"{quoted(self.name)} has {found}." if counts else f"Nothing is wrong with {quoted(self.name)}."

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary)
        for finding in self.findings:
            yield from finding.blocks()
