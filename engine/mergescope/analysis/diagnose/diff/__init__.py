"""Why two tokenizers give different ids, with the shortest text for each cause.

The two are first levelled, which takes out their runtimes' quirks. Each way in which the specs still differ is a
suspect, and a search looks for a text that convicts it. With no suspect left, the two are the same.
"""

from collections.abc import Iterator
from typing import Any

from mergescope.analysis.diagnose.diff.evidence import Evidence, gathered
from mergescope.analysis.diagnose.diff.lines import affected_lines
from mergescope.analysis.diagnose.diff.result import Diff, Verdict, Witness
from mergescope.analysis.diagnose.diff.settings import compare_settings, draft_check
from mergescope.analysis.diagnose.diff.vocabularies import Vocabularies, compare_vocabularies
from mergescope.analysis.inputs import Loadable, opened
from mergescope.corpus import Corpus
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress

__all__ = ["Diff", "Witness", "diff"]


def diff(a: Loadable, b: Loadable, *, corpus: Any = None, progress: Progress | None = None) -> Diff:
    """Compare two tokenizers of any formats. With a `corpus`, such as a path, also count the lines that differ."""
    first, second = opened(a), opened(b)
    vocabularies = compare_vocabularies(first.spec.vocabulary, second.spec.vocabulary)
    refusal = first.refusal or second.refusal
    lines = None
    if corpus is not None and not refusal:
        corpus = corpus if isinstance(corpus, Corpus) else Corpus(corpus, lines=True)
        lines = affected_lines(first, second, corpus, progress)
    if refusal:
        found = Evidence([], [], [f"no ids can be compared. {refusal.removesuffix('.')}"])
    else:
        found = gathered(first, second, vocabularies.relation != "unrelated", lines.examples if lines else ())
    verdict, summary = _verdict(found, vocabularies, ran=not refusal)
    if verdict == "same":
        summary += "".join(_caveats(first, second))
    return Diff(
        verdict,
        summary,
        vocabularies.relation,
        (first.name, second.name),
        tuple(found.witnesses),
        tuple(found.failures),
        () if refusal else tuple(found.unproven),
        vocabularies,
        compare_settings(first, second),
        draft_check(first, second),
        lines,
        first,
        second,
    )


def _verdict(found: Evidence, vocabularies: Vocabularies, ran: bool) -> tuple[Verdict, str]:
    gap = vocabularies.size_b - vocabularies.size_a
    opening = {
        "identical": "Same vocabulary, but",
        "extended": f"Same vocabulary with {counted(abs(gap), 'more token')} in {'B' if gap > 0 else 'A'}, but",
        "renamed": f"The vocabularies differ at {counted(vocabularies.removed.count, 'id')}, and",
        "moved": "The vocabularies number their tokens differently, and",
        "unrelated": "The vocabularies are unrelated, and",
    }[vocabularies.relation]
    causes = [*(witness.cause for witness in found.witnesses if witness.origin == "file"), *found.failures]
    if causes:
        others = f" ({counted(len(causes) - 1, 'more cause')} below)" * (len(causes) > 1)
        only_ends = len(causes) == 1 and not (found.failures or found.unproven) and found.witnesses[0].stage == "wrap"
        return "differs", f"{opening} {causes[0]}{others}{'; the text itself gets the same ids' * only_ends}."
    if found.unproven:
        return "unknown", f"{opening} {found.unproven[0]}{', though no text was found whose ids differ' * ran}."
    quirks = f", apart from {counted(len(found.witnesses), 'quirk')} of their runtimes" * bool(found.witnesses)
    unused = "" if vocabularies.relation == "identical" else " The tokens that differ never come from text."
    return "same", f"A and B give the same ids for every text{quirks}.{unused}"


def _caveats(a: Tokenizer, b: Tokenizer) -> Iterator[str]:
    """What still differs between two tokenizers that are the same."""
    if getattr(a.spec.model, "precision", None) != getattr(b.spec.model, "precision", None):
        yield " Their runtimes sum scores at different precisions, so a tie in a long text may fall either way."
    first, second = a.spec.about, b.spec.about
    hidden = {token.id: token.special for token in a.spec.special.tokens}
    if count := sum(hidden.get(token.id, token.special) != token.special for token in b.spec.special.tokens):
        yield f" With `parse_special` off, they differ on {counted(count, 'added token')}."
    if first.stop_ids and second.stop_ids and {*first.stop_ids} != {*second.stop_ids}:
        yield " They declare different stop tokens."
    if first.chat_templates and second.chat_templates and first.chat_templates != second.chat_templates:
        yield " Their chat templates differ."
