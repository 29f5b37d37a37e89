"""The verdict on the ids, and the headline of the report."""

from collections.abc import Iterator, Sequence

from mergescope.analysis.diagnose.diff.behaviour.batching import other_defaults, other_pad
from mergescope.analysis.diagnose.diff.behaviour.finding import Behaviour, Verdict
from mergescope.analysis.diagnose.diff.evidence import Evidence
from mergescope.analysis.diagnose.diff.files import file_differences
from mergescope.analysis.diagnose.diff.result import sentence
from mergescope.analysis.diagnose.diff.vocabularies import Vocabularies
from mergescope.display import counted
from mergescope.formats.stored import stored_misfits
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed
from mergescope.spec import LongestMatch, Unigram

_TOPIC_NAMES = {
    "chat": "chat prompts",
    "stop": "stop tokens",
    "decode": "decoded texts",
    "batch": "settings for length or pairs",
}


def verdict_of(evidence: Evidence) -> Verdict:
    if _causes(evidence):
        return "differs"
    return "unknown" if evidence.unproven else "same"


def summary_of(
    a: Tokenizer, b: Tokenizer, evidence: Evidence, vocabularies: Vocabularies, behaviours: Sequence[Behaviour]
) -> str:
    """A sentence or two, which start with what matters most."""
    differing = [behaviour for behaviour in behaviours if behaviour.verdict == "differs"]
    refusal = a.refusal or b.refusal
    if not vocabularies.same_model and (refusal or _causes(evidence)):
        return _other_models(vocabularies)
    if refusal:
        ids = f"{_opening(vocabularies)} no ids can be compared. {refusal.removesuffix('.')}."
    elif _causes(evidence) and evidence.is_rare and differing and _changes_replies(a, differing[0]):
        first, *others = differing
        return f"{sentence(first.reason)}{_also_differ(others)} Some texts also get other ids: {_main_cause(evidence)}."
    elif _causes(evidence):
        ids = f"{_opening(vocabularies)} {_main_cause(evidence)}."
        ids += "".join(f" Also, {clause}." for clause in other_pad(a, b))
    elif evidence.unproven:
        ids = f"{_opening(vocabularies)} {evidence.unproven[0]}, though no text was found whose ids differ."
    elif differing:
        first, *others = differing
        opening = "Text gets the same tokens" if first.topic == "batch" else "Text gets the same ids"
        return f"{opening}, but {first.reason}.{_also_differ(others)}"
    else:
        ids = " ".join(_same(a, b, evidence, vocabularies))
    return ids + _also_differ(differing)


def _changes_replies(a: Tokenizer, behaviour: Behaviour) -> bool:
    """WordPiece belongs to encoders, which write none."""
    return behaviour.topic != "batch" and not isinstance(a.spec.model, LongestMatch)


def _causes(evidence: Evidence) -> list[str]:
    """The one that matters most first. To fail on a text matters more than a BOS or EOS does."""
    witnesses = [witness for witness in evidence.witnesses if witness.origin == "file"]
    causes = [witness.cause for witness in witnesses]
    if witnesses and witnesses[0].stage == "wrap":
        return [*evidence.failures, *causes]
    return [*causes, *evidence.failures]


def _other_models(vocabularies: Vocabularies) -> str:
    smaller = min(vocabularies.size_a, vocabularies.size_b)
    return (
        f"A and B belong to different models: only {vocabularies.in_place:,} of their first {smaller:,} ids mean the "
        "same token, so neither can stand in for the other."
    )


def _opening(vocabularies: Vocabularies) -> str:
    gap = vocabularies.size_b - vocabularies.size_a
    larger = "B" if gap > 0 else "A"
    return {
        "identical": "Same vocabulary, but",
        "extended": f"Same vocabulary with {counted(abs(gap), 'more token')} in {larger}, but",
        "renamed": f"The vocabularies differ at {counted(vocabularies.removed.count, 'id')}, and",
        "moved": "The vocabularies number their tokens differently, and",
        "unrelated": "The vocabularies are unrelated, and",
    }[vocabularies.relation]


def _main_cause(evidence: Evidence) -> str:
    first, *others = _causes(evidence)
    if others:
        return f"{first} ({counted(len(others), 'more cause')} below)"
    only_bos_or_eos = not evidence.failures and not evidence.unproven and evidence.witnesses[0].stage == "wrap"
    return f"{first}; the text itself gets the same ids" if only_bos_or_eos else first


def _also_differ(behaviours: Sequence[Behaviour]) -> str:
    if not behaviours:
        return ""
    return f" Their {listed(_TOPIC_NAMES[behaviour.topic] for behaviour in behaviours)} differ too."


def _same(a: Tokenizer, b: Tokenizer, evidence: Evidence, vocabularies: Vocabularies) -> Iterator[str]:
    if evidence.witnesses:
        quirks = counted(len(evidence.witnesses), "quirk")
        yield f"A and B give the same ids for every text, apart from {quirks} of their runtimes."
    else:
        yield "A and B give the same ids for every text."
    if vocabularies.relation != "identical":
        yield "The tokens that differ never come from text."
    first = a.spec.model
    second = b.spec.model
    if isinstance(first, Unigram) and isinstance(second, Unigram) and first.precision != second.precision:
        yield "Their runtimes sum scores at different precisions, so a tie in a long text may fall either way."
    rows = [each.spec.about.embedding_rows for each in (a, b)]
    if (
        rows[0]
        and rows[1]
        and rows[0] != rows[1]
        and min(rows[0], rows[1]) >= a.vocab_size
        and vocabularies.relation == "identical"
    ):
        yield f"Their models' `vocab_size` is {rows[0]:,} and {rows[1]:,}, but the extra rows are only padding."
    if defaults := list(other_defaults(a, b)):
        yield f"For a caller that pads or cuts, {'; '.join(defaults)}."
    if in_files := list(file_differences(a, b)):
        yield f"For other programs it may matter that {'; '.join(in_files)}."
    for name, each in ("A", a), ("B", b):
        if misfits := stored_misfits(each.spec):
            yield f"llama2.c itself would misread {name}. {misfits[0]}"
    special_in_a = {token.id: token.special for token in a.spec.special.tokens}
    if count := sum(special_in_a.get(token.id, token.special) != token.special for token in b.spec.special.tokens):
        yield f"With `parse_special` off, they differ on {counted(count, 'added token')}."
