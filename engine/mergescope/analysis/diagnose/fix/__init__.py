"""Writes a repaired copy of a GGUF, or of a model folder's tokenizer and config files."""

import os
from dataclasses import replace

from mergescope.analysis.diagnose.check import Checkup, Finding, check
from mergescope.analysis.diagnose.check.examination import why_not_repairable
from mergescope.analysis.diagnose.check.models import find_models
from mergescope.analysis.diagnose.check.subject import Subject
from mergescope.analysis.diagnose.diff import diff
from mergescope.analysis.diagnose.fix.bare_references import as_trained, lacks_pattern
from mergescope.analysis.diagnose.fix.change import Change
from mergescope.analysis.diagnose.fix.folder_draft import FolderDraft
from mergescope.analysis.diagnose.fix.folder_reference import copy_to_folder
from mergescope.analysis.diagnose.fix.gguf_draft import GgufDraft
from mergescope.analysis.diagnose.fix.gguf_reference import copy_to_gguf
from mergescope.analysis.diagnose.fix.reference import check_reference
from mergescope.analysis.diagnose.fix.result import Repair
from mergescope.analysis.inputs import Loadable, files_of, opened
from mergescope.errors import MergescopeError
from mergescope.formats.overrides import named_pre
from mergescope.formats.stored import stored_gguf
from mergescope.output import StrPath, check_target
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress

__all__ = ["Change", "Repair", "fix"]

_MOST_ROUNDS = 4  # One repair can uncover the next: a valid EOS id may still not be the one that ends a turn.


def fix(
    source: Loadable,
    output: StrPath | None = None,
    *,
    like: "Loadable | None" = None,
    pre: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Repair:
    """Repair a GGUF's tokenizer, or a model folder's tokenizer and config files, in a copy.

    Returns a `Repair` with the `changes`, and the faults `remaining`. Without `output`, or with nothing to change,
    nothing is written. `like` is the tokenizer that the model was trained with. `pre` sets that key of a GGUF, whatever
    else is found. Raises if `like` is another model's vocabulary, or if the copy would have a fault that is new.
    """
    original = opened(source)
    reference = None if like is None else opened(like)
    if stored_gguf(original.spec) and isinstance(source, str | os.PathLike) and len(find_models([source]).sources) > 1:
        raise MergescopeError(f"{os.fspath(source)} holds several models. Name the one to repair.")
    if reason := why_not_repairable(original):
        raise MergescopeError(f"{original.name} {reason}")
    if output is not None and stored_gguf(original.spec):
        check_target(output, overwrite=overwrite, inputs=files_of(original, reference))
    if reference:
        reference = as_trained(reference, original)
        check_reference(original, reference)
    draft = _first_draft(original, reference, pre)
    accepted = _accepted_codes(reference, pre)
    copy, checkup = _repair_findings(draft, accepted)
    if copy is not original:
        _refuse_new_faults(original, checkup, reference, accepted)
        _refuse_a_broken_template(original, copy)
    repair = Repair(
        name=original.name,
        changes=tuple(draft.changes(copy)),
        remaining=tuple(_left(finding, accepted) for finding in checkup.findings if finding.severity != "note"),
        diff=diff(reference, copy) if reference else None,
        output=None,
        original=original,
        tokenizer=copy,
        checkup=checkup,
        files=draft.files(),
        pre=pre,
    )
    if output is None or not repair.changes:
        return repair
    return repair.write(output, overwrite=overwrite, progress=progress)


def _first_draft(original: Tokenizer, reference: Tokenizer | None, pre: str | None) -> GgufDraft | FolderDraft:
    """The original, with what was asked for."""
    if not stored_gguf(original.spec):
        if pre is not None:
            raise MergescopeError(f"{original.name} is not a GGUF, and only a GGUF has a `pre` to set.")
        folder = FolderDraft(original)
        if reference:
            copy_to_folder(folder, reference)
        return folder
    gguf = GgufDraft(original)
    if reference:
        copy_to_gguf(gguf, reference)
    if pre is not None:
        named_pre(pre)
        gguf.set("pre", pre, "As you asked.")
    return gguf


def _accepted_codes(reference: Tokenizer | None, pre: str | None) -> set[str]:
    """The warnings that the copy may keep. One that the reference shares is how the model was trained."""
    findings = check(reference).findings if reference else ()
    # Most models have some note on stopping, which excuses no fault in it.
    shared = {finding.code for finding in findings if (finding.severity, finding.code) != ("note", "stop-token")}
    if pre:
        return shared | {"pre-tokenizer", "tokens-out-of-reach"}
    if reference and not lacks_pattern(reference):
        return shared | {"pre-tokenizer"}
    return shared - {"pre-tokenizer"}


def _repair_findings(draft: GgufDraft | FolderDraft, accepted: set[str]) -> tuple[Tokenizer, Checkup]:
    """Make the edits that `check` proposes until it proposes no more. Warnings with an accepted code are left."""
    for _ in range(_MOST_ROUNDS):
        revision = draft.revision
        copy = draft.tokenizer() if revision else draft.original
        checkup = check(copy)
        for finding in checkup.findings:
            if finding.severity == "error" or finding.code not in accepted:
                for edit in finding.edits:
                    draft.apply(edit)
        if draft.revision == revision:
            return copy, checkup
    copy = draft.tokenizer()
    return copy, check(copy)


def _left(finding: Finding, accepted: set[str]) -> Finding:
    """A finding of the copy. If it was left on purpose, its advice must not send the user to `fix` again."""
    if finding.severity == "error" or finding.code not in accepted:
        return finding
    return replace(finding, repair="None was made, since that would depart from what the copy must match.", edits=())


def _refuse_new_faults(original: Tokenizer, after: Checkup, reference: Tokenizer | None, accepted: set[str]) -> None:
    if not after.fails("warning"):
        return
    before = check(original)
    old_errors = {(finding.code, finding.title) for finding in before.errors}
    old_codes = accepted | {finding.code for finding in before.findings if finding.severity != "note"}
    # An error, or a setting that rules out encoding, may have kept a warning of the original from being found.
    was_fully_checked = not before.errors and not original.refusal
    for finding in after.findings:
        is_new_error = finding.severity == "error" and (finding.code, finding.title) not in old_errors
        is_new_warning = finding.severity == "warning" and finding.code not in old_codes and was_fully_checked
        if is_new_error or is_new_warning:
            advice = f" Check {reference.name}, which may have this fault itself." if reference and is_new_error else ""
            raise MergescopeError(
                f"No copy of {original.name} was made, since it would have a new {finding.severity}. {finding.title}: "
                f"{finding.message}{advice}"
            )


def _refuse_a_broken_template(original: Tokenizer, copy: Tokenizer) -> None:
    """A warning that the reference shares is accepted, but no model was trained with a template that cannot run."""
    before = Subject(original)
    after = Subject(copy)
    if after.template and after.template != before.template and before.can_chat and not after.can_chat:
        raise MergescopeError(
            f"No copy of {original.name} was made, since its chat template works, and the reference's writes no "
            "conversation. `mergescope check` shows why."
        )
