"""Writes a repaired copy of a GGUF, from its findings or like a reference."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mergescope.analysis.diagnose.check import Finding, check
from mergescope.analysis.diagnose.diff import Diff, diff
from mergescope.analysis.diagnose.diff.result import sentence
from mergescope.analysis.diagnose.fix.draft import Change, Draft
from mergescope.analysis.diagnose.fix.from_findings import repair
from mergescope.analysis.diagnose.fix.from_reference import copy_from
from mergescope.analysis.inputs import Loadable, opened
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile
from mergescope.formats.gguf.header import Header
from mergescope.formats.gguf.rewrite import copy_tensors
from mergescope.formats.overrides import named_pre
from mergescope.formats.stored import require_gguf
from mergescope.output import StrPath, check_target, new_file
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.prose import quoted

__all__ = ["Change", "Repair", "fix"]


_ROUNDS = 3  # One repair can uncover the next: a valid EOS id may still not be the one that ends a turn.
_INEXPRESSIBLE = {
    "special": "GGUF stores no flags for added tokens, and no tokens beyond the embedding's rows",
    "normalize": "GGUF has no key for this",
    "split": "GGUF stores only the name of a pattern, and none of llama.cpp's is closer",
    "merge": "GGUF's tokenizer models have no setting for this",
    "wrap": "The file keeps its own choice where the reference makes none, and GGUF adds one token at each end at most",
}


@dataclass(frozen=True)
class Repair(Report):
    name: str
    changes: tuple[Change, ...]
    remaining: tuple[Finding, ...]  # The errors and warnings that the copy still has.
    diff: Diff | None  # The reference as A, and the copy as B.
    output: str | None  # Where the copy was written.
    original: Tokenizer = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)  # The copy.
    header: bytes = field(repr=False)  # The copy's. If the file has no tensors, this is all of it.

    @property
    def has_tensors(self) -> bool:
        return bool(self._stored.tensors)

    @property
    def _stored(self) -> Header:
        return require_gguf(self.original.spec).header

    def write(self, path: StrPath, *, overwrite: bool = False, progress: Progress | None = None) -> "Repair":
        """Write the copy whole, or not at all."""
        source = self.original.spec.about.path
        if self.has_tensors and source is None:
            raise MergescopeError(f"{self.name} is not a file on this computer. Download it, then repair that file.")
        with new_file(
            path, overwrite=overwrite, inputs=[source, self.diff.a.spec.about.path if self.diff else None]
        ) as out:
            out.write(self.header)
            if source and self.has_tensors:
                copy_tensors(self._stored, LocalFile(source), out, progress)
        return replace(self, output=os.fspath(path))

    def blocks(self) -> Iterator[Block]:
        yield from self.change_blocks()
        yield from self.outcome_blocks()

    def change_blocks(self) -> Iterator[Block]:
        if not self.changes:
            needs_more = " without a reference" * bool(self.remaining and not self.diff)
            yield Heading(f"There is nothing that can be changed in {quoted(self.name)}{needs_more}.")
            return
        yield Heading(f"{counted(len(self.changes), 'change')} to {quoted(self.name)}")
        yield Table([(quoted(each.key), each.change, each.reason) for each in self.changes], ("Key", "Change", "Why"))

    def outcome_blocks(self) -> Iterator[Block]:
        subject = "The copy" if self.changes else "The file"
        if self.output:
            yield f"Wrote `{self.output}`.{' Its tensors are unchanged.' * self.has_tensors}"
            if self._stored.values.get("split.count") not in (None, 0, 1):
                yield "This is the first part of a split model. Give it the original's name, beside the other parts."
        if self.diff and self.diff.verdict == "same":
            yield Heading(f"{subject} gives the reference's ids.", "good", "Same")
        elif self.diff:
            yield Heading(
                f"{subject} (B) still differs from the reference (A).", "warning", self.diff.verdict.capitalize()
            )
            for witness in self.diff.witnesses:
                if witness.origin == "file":
                    example = f"It shows on {quoted(witness.text)}."
                    yield f"{sentence(witness.cause)} {example} {_INEXPRESSIBLE[witness.stage]}."
            if not any(witness.origin == "file" for witness in self.diff.witnesses):
                yield self.diff.summary
        if not self.remaining and not self.diff:
            yield Heading(f"{subject} has no errors or warnings.", "good", "Healthy")
        for finding in self.remaining:
            yield from finding.blocks()


def fix(
    source: Loadable,
    output: StrPath | None = None,
    *,
    like: "Loadable | None" = None,
    pre: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Repair:
    """Repair a GGUF's tokenizer, in a copy. Without `output`, or with nothing to change, no file is written.

    `like` is the tokenizer that the model was trained with. `pre` sets that key, whatever else is found.
    """
    original, reference = opened(source), None if like is None else opened(like)
    about = original.spec.about
    if about.format != "gguf":
        raise MergescopeError(
            f"{original.name} is not a GGUF file, and only those are repaired. `mergescope check` says what to edit."
        )
    if output is not None:
        check_target(output, overwrite=overwrite, inputs=[about.path, reference.spec.about.path if reference else None])
    draft = Draft(original)
    if draft.header.byte_order == ">" and draft.header.tensors:
        raise MergescopeError(
            f"{original.name} is big-endian, and so are its tensors. Convert it with `gguf-convert-endian FILE little`."
        )
    if reference:
        copy_from(draft, reference)
    copy, findings = _repaired(draft, pre, reference)
    changes = (*_container_changes(draft.header), *draft.changes(copy))
    remaining = tuple(finding for finding in findings if finding.severity != "note")
    compared = diff(reference, copy) if reference else None
    planned = Repair(original.name, changes, remaining, compared, None, original, copy, draft.packed())
    return planned.write(output, overwrite=overwrite, progress=progress) if output is not None and changes else planned


def _repaired(draft: Draft, pre: str | None, reference: Tokenizer | None) -> tuple[Tokenizer, tuple[Finding, ...]]:
    if pre is not None:
        named_pre(pre)
        draft.set("pre", pre, "As you asked.")
    # A warning that the reference shares is how the model was trained.
    settled = {finding.code for finding in check(reference).findings} if reference else set()
    settled |= {"pre-tokenizer"} if pre or reference else set()
    copy = draft.tokenizer() if draft.values else draft.original
    for _ in range(_ROUNDS):
        findings, before = check(copy).findings, dict(draft.values)
        repair(draft, copy, [each for each in findings if each.severity == "error" or each.code not in settled])
        unchanged = all(name in before and value is before[name] for name, value in draft.values.items())
        if unchanged and (copy is not draft.original or not _container_changes(draft.header)):
            return copy, findings
        copy = draft.tokenizer()
    return copy, check(copy).findings


def _container_changes(header: Header) -> list[Change]:
    faults = {
        ("version", "1 → 3"): header.version == 1,
        ("byte order", "big-endian → little-endian"): header.byte_order == ">",
        ("repeated keys", "only the first of each is kept"): len(header.values) < len(header.keys),
    }
    return [Change(*change, "llama.cpp refuses the file otherwise.") for change, found in faults.items() if found]
