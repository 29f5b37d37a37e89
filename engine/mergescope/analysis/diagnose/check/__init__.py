"""Looks for the known faults in one tokenizer, even one too broken to run."""

from mergescope.analysis.diagnose.check import loaders, merges, splitting, template, tokens
from mergescope.analysis.diagnose.check.findings import Checkup, Finding
from mergescope.analysis.inputs import Loadable, opened

__all__ = ["Checkup", "Finding", "check"]

_FIND_ERRORS = (
    loaders.refusals,
    tokens.special_ids,
    tokens.embedding_rows,
    tokens.duplicates,
    merges.missing_merges,
    merges.invalid_merges,
    merges.flat_scores,
    splitting.unknown_pre,
    template.template_faults,
)
_FIND_THE_REST = (
    splitting.wrong_pre,
    tokens.byte_coverage,
    loaders.loader_class,
    loaders.lossy_decoding,
    merges.unreachable_tokens,
)


def check(source: Loadable, *, errors_only: bool = False) -> Checkup:
    """Every fault that one tokenizer shows by itself. `errors_only` is quicker."""
    tokenizer = opened(source)
    findings = [finding for look in _FIND_ERRORS for finding in look(tokenizer)]
    if not any(finding.severity == "error" for finding in findings):
        findings += loaders.cannot_run(tokenizer)
    if errors_only:
        findings = [finding for finding in findings if finding.severity == "error"]
    else:
        findings += [finding for look in _FIND_THE_REST for finding in look(tokenizer)]
    findings.sort(key=lambda finding: ("error", "warning", "note").index(finding.severity))
    return Checkup(tokenizer.name, tuple(findings))
