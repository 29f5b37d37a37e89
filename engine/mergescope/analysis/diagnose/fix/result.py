"""What `fix` reports, and how the copy is written."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from mergescope.analysis.diagnose.check import Checkup, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_JSON
from mergescope.analysis.diagnose.diff import Diff
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour
from mergescope.analysis.diagnose.diff.result import sentence
from mergescope.analysis.diagnose.fix.bare_references import lacks_pattern, states_decoding, unstated_stages
from mergescope.analysis.diagnose.fix.change import Change
from mergescope.analysis.diagnose.fix.fine_tunes import own_added_tokens
from mergescope.analysis.inputs import files_of, source_of, sources_of
from mergescope.display import counted, safe
from mergescope.errors import MergescopeError
from mergescope.formats.files import LocalFile
from mergescope.formats.gguf.rewrite import copy_tensors
from mergescope.formats.stored import require_gguf, stored_gguf
from mergescope.output import StrPath, new_file, write, write_folder
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading
from mergescope.report.prose import quoted
from mergescope.report.provenance import Provenance

_MOST_SHOWN = 30
# A bare vocabulary states no stage but its tokens. These warnings show that some stage does not fit those.
_UNFIT_STAGE_CODES = ("tokens-out-of-reach", "letter-case", "pre-tokenizer", "text-altered", "loader-class")
# Why a GGUF can still differ from its reference, by the stage of the difference.
_BEYOND_GGUF = {
    "special": "GGUF stores no flags for added tokens, and no tokens beyond the embedding's rows.",
    "normalize": "GGUF has no key for this.",
    "split": "GGUF stores only the name of a pattern, and none of llama.cpp's is closer.",
    "merge": "GGUF's tokenizer models have no setting for this.",
    "wrap": "The file keeps its own choice where the reference makes none, and GGUF adds at most one token a side.",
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
    checkup: Checkup = field(repr=False)  # Of the copy.
    files: Mapping[str, bytes] = field(repr=False)  # The copy's, by name. Of a GGUF this is only the header.
    pre: str | None = field(default=None, repr=False)  # As it was asked for.

    @property
    def is_gguf(self) -> bool:
        return stored_gguf(self.original.spec) is not None

    @property
    def has_tensors(self) -> bool:
        return self.is_gguf and bool(require_gguf(self.original.spec).header.tensors)

    @property
    def passes(self) -> bool:
        """True if the copy has no errors, and departs from nothing that the reference states."""
        if self.diff is None or self.checkup.errors:
            return not self.checkup.errors
        agrees = self.diff.verdict == "same" or self._differs_only_where_unstated(self.diff)
        return agrees and not _differing_behaviours(self.diff)

    def write(self, path: StrPath, *, overwrite: bool = False, progress: Progress | None = None) -> "Repair":
        """Write the copy whole or not at all, and return this repair with its `output` set.

        A GGUF becomes a file. Anything else becomes a folder, except that a lone tokenizer.json may be given a name
        that ends in .json. No file of the original or of the reference is ever replaced.
        """
        inputs = files_of(self.original, self.diff.a if self.diff else None)
        if self.is_gguf:
            self._write_gguf(path, overwrite, inputs, progress)
        elif not os.fspath(path).lower().endswith(".json"):
            # A copy beside the original would change what the original's folder opens as.
            write_folder(path, self.files, overwrite=overwrite, inputs=[*inputs, *map(os.path.dirname, inputs)])
        elif list(self.files) == [TOKENIZER_JSON]:
            write(path, self.files[TOKENIZER_JSON], overwrite=overwrite, inputs=inputs)
        else:
            raise MergescopeError(f"{path}: the copy has {len(self.files)} files. Give the name of a folder to write.")
        return replace(self, output=os.fspath(path))

    def _write_gguf(self, path: StrPath, overwrite: bool, inputs: list[str], progress: Progress | None) -> None:
        source = self.original.spec.about.path
        if self.has_tensors and source is None:
            raise MergescopeError(f"{self.name} is not a file on this computer. Download it, then repair that file.")
        with new_file(path, overwrite=overwrite, inputs=inputs) as out:
            out.writelines(self.files.values())
            if source and self.has_tensors:
                copy_tensors(require_gguf(self.original.spec).header, LocalFile(source), out, progress)

    def provenance(self) -> Provenance:
        files = self.original.spec.about.files
        arguments = ["fix", source_of(self.original)]
        if self.diff:
            files += self.diff.a.spec.about.files
            own, like = sources_of(self.original, self.diff.a)
            arguments = ["fix", own, "--like", like]
        if self.pre:
            arguments += ["--pre", self.pre]
        return Provenance(files, tuple(arguments), "Add `-o OUT` to write the copy." if self.changes else "")

    def blocks(self) -> Iterator[Block]:
        yield from self.change_blocks()
        yield from self.outcome_blocks()

    def change_blocks(self) -> Iterator[Block]:
        if not self.changes:
            condition = " without a reference" if self.remaining and not self.diff else ""
            yield Heading(f"There is nothing that `fix` can change in {quoted(self.name)}{condition}.")
            return
        yield Heading(f"{counted(len(self.changes), 'change')} to {quoted(self.name)}")
        # One line each, since a narrow table would break a key's name in the middle.
        for each in self.changes[:_MOST_SHOWN]:
            key = safe(each.key).replace("`", "'").replace("\n", " ")
            yield f"`{key}`: {each.change}. {each.reason}"
        if len(self.changes) > _MOST_SHOWN:
            yield f"There are {len(self.changes) - _MOST_SHOWN:,} more."

    def outcome_blocks(self) -> Iterator[Block]:
        subject = "The copy" if self.changes else "The file"
        yield from self._written_blocks()
        if self.diff:
            yield from self._comparison_blocks(self.diff, subject)
        elif self.tokenizer.refusal and not self.remaining:
            yield Heading(self.checkup.summary)
        elif not self.remaining:
            yield Heading(f"{subject} has no errors or warnings.", "good", "Checked")
        for finding in self.remaining:
            yield from finding.blocks()
        if not self.remaining and not self.diff:
            yield from self.checkup.scope_blocks()

    def _written_blocks(self) -> Iterator[Block]:
        if not self.output:
            return
        wrote = f"Wrote `{self.output}`."
        if self.has_tensors:
            yield f"{wrote} Its tensors are unchanged."
        elif len(self.files) > 1:
            yield f"{wrote} It holds the tokenizer and config files only, so copy them over those beside the weights."
        else:
            yield wrote
        if self.is_gguf and require_gguf(self.original.spec).header.values.get("split.count") not in (None, 0, 1):
            yield "This is the first part of a split model. Give it the original's name, beside the other parts."

    def _comparison_blocks(self, diff: Diff, subject: str) -> Iterator[Block]:
        if diff.verdict == "same":
            yield Heading(f"{subject} gives the reference's ids.", "good", "Same")
        else:
            yield from self._difference_blocks(diff, subject)
        for behaviour in _differing_behaviours(diff):
            yield Heading(f"{sentence(behaviour.reason)} A is the reference.", "warning", "Differs")
            yield from behaviour.evidence

    def _difference_blocks(self, diff: Diff, subject: str) -> Iterator[Block]:
        if self._differs_only_where_unstated(diff):
            yield Heading(f"{subject} (B) differs only in what the reference (A) does not state.", "good", "Agrees")
        else:
            differs = "still differs" if diff.verdict == "differs" else "may still differ"
            yield Heading(f"{subject} (B) {differs} from the reference (A).", "warning", diff.verdict.capitalize())
        witnesses = [witness for witness in diff.witnesses if witness.origin == "file"]
        for witness in witnesses:
            reason = self._why_left(witness.stage, diff.a)
            yield f"{sentence(witness.cause)} It shows on {quoted(witness.text)}. {reason}".rstrip()
        if not witnesses:
            yield diff.summary
        elif stored_gguf(diff.a.spec) and not self.is_gguf:
            yield "The folder keeps its tokens' flags, and what a GGUF cannot hold, such as NFC."

    def _why_left(self, stage: str, reference: Tokenizer) -> str:
        if stage == "split" and lacks_pattern(reference):
            return "The reference's files hold no pattern, so that one is only assumed."
        if stage in unstated_stages(reference) and not self._has_unfit_stage():
            return "The reference's files do not settle this."
        reason = _BEYOND_GGUF[stage] if self.is_gguf else ""
        if stage == "special" and own_added_tokens(self.original, reference):
            return f"Added tokens in slots that the reference leaves free are kept. {reason}"
        return reason

    def _differs_only_where_unstated(self, diff: Diff) -> bool:
        stages = {witness.stage for witness in diff.witnesses if witness.origin == "file"}
        return bool(stages) and stages <= unstated_stages(diff.a) and not diff.failures and not self._has_unfit_stage()

    def _has_unfit_stage(self) -> bool:
        return any(finding.code in _UNFIT_STAGE_CODES and not finding.is_common for finding in self.remaining)


def _differing_behaviours(diff: Diff) -> list[Behaviour]:
    differing = [behaviour for behaviour in diff.behaviours if behaviour.verdict == "differs"]
    return [behaviour for behaviour in differing if behaviour.topic != "decode" or states_decoding(diff.a)]
