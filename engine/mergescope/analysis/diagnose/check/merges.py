"""Faults in merges and scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.findings import FROM_REFERENCE, MOST_LISTED, Finding
from mergescope.analysis.diagnose.search import disagreement, passing
from mergescope.analysis.inputs import as_text, chips_of, ids_of, name_of
from mergescope.analysis.merging import has_affixes, unreachable_ids
from mergescope.display import counted
from mergescope.formats.stored import (
    stored_refusals,
)
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Kind, Spec, Unigram
from mergescope.strings import Strings


def missing_merges(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    refused = any(refusal.code == "merges-missing" for refusal in stored_refusals(spec))
    if not isinstance(spec.model, Bpe) or spec.model.merges is None or len(spec.model.merges):
        return
    longer = _longer_tokens(spec)
    # Without a refusal, a few long tokens may be markers that something else matches.
    if refused or (longer > 16 and not tokenizer.refusal):
        outcome = f"{spec.about.runtime} refuses the file" if refused else "Text falls apart into single characters"
        yield Finding(
            "merges-missing",
            "error",
            "The merges are missing",
            f"{counted(longer, 'token')} can be built only by merging, but the file lacks the merges. {outcome}.",
            f"Copy them from the original, {FROM_REFERENCE}.",
            {"merges": 0, "tokens_needing_merges": longer},
        )


def _longer_tokens(spec: Spec) -> int:
    pieces = spec.vocabulary.pieces.take(spec.vocabulary.kinds == Kind.NORMAL)
    if isinstance(spec.model, Bpe) and spec.model.unit == "byte":
        return int((pieces.lengths > 1).sum())
    return sum(len(as_text(piece)) > 1 for piece in pieces)


def invalid_merges(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec, size = tokenizer.spec, tokenizer.vocab_size
    if not isinstance(spec.model, Bpe) or spec.model.merges is None:
        return
    ranks = np.flatnonzero((spec.model.merges >= size).any(axis=1))
    if not len(ranks):
        return
    symbols = spec.vocabulary.pieces + spec.model.symbols
    # llama.cpp's converter respells an added `▁▁` with spaces. It is matched first, so its merges are never needed.
    added = Index.of(Strings.of(token.text.replace(b" ", "▁".encode()) for token in spec.special.tokens))
    rows = spec.model.merges[ranks]
    spare = added.find(symbols.take(rows.ravel())).reshape(-1, 3) >= 0
    ranks = ranks[((rows >= size) & ~spare).any(axis=1)]
    if not len(ranks):
        return
    first = spec.model.merges[ranks[0]]
    left, right, absent = (symbols[i] for i in (*first[:2], first[first >= size][0]))
    example = f"joins {quoted(left)} and {quoted(right)}, and there is no token {quoted(absent)}"
    refused = spec.about.runtime == "tokenizers"
    outcome = "tokenizers refuses the file." if refused else "Words that need them are split oddly, or lose letters."
    yield Finding(
        "merge-invalid",
        "error" if refused else "warning",
        "Merges name tokens that do not exist",
        f"Merge {ranks[0]} {example if left and right else 'is not two tokens with a space between'}. "
        f"The file has {counted(len(ranks), 'such merge')}. {outcome}",
        f"Copy the merges and tokens from the original, {FROM_REFERENCE}.",
        {"count": len(ranks), "ranks": ranks[:MOST_LISTED].tolist()},
        (("Ranks", listed(map(str, ranks[:10]), 10, len(ranks))),),
    )


def flat_scores(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec = tokenizer.spec
    by_score = isinstance(spec.model, Unigram) or (isinstance(spec.model, Bpe) and spec.model.merges is None)
    if not by_score or spec.vocabulary.scores is None:
        return
    scores = spec.vocabulary.scores[spec.vocabulary.kinds == Kind.NORMAL]
    # Added tokens that were typed as normal may have a score of their own.
    commonest = float(np.median(scores)) if len(scores) else 0.0
    if (scores == commonest).sum() < 0.99 * len(scores) or _longer_tokens(spec) < 2:
        return
    evidence: dict[str, object] = {"score": commonest, "tokens": int((scores == commonest).sum())}
    shown = []
    if isinstance(spec.model, Bpe) and not tokenizer.refusal:
        # Trainers number tokens in the order of their merges, so this is close to what was lost.
        scored = replace(spec.vocabulary, scores=-np.arange(tokenizer.vocab_size, dtype=np.float64))
        by_id = tokenizer.replace(vocabulary=scored)
        words = ["Boulter", *" ".join(probes.ORDINARY).split()]
        for text in passing(words, [disagreement(tokenizer, by_id)])[:1]:
            ids, likely = ids_of(tokenizer, text) or [], ids_of(by_id, text) or []
            evidence |= {"text": text, "ids": ids, "ids_merged_by_id": likely}
            shown = [(f"{quoted(text)} is now", chips_of(tokenizer, ids)), ("In id order", chips_of(by_id, likely))]
    yield Finding(
        "flat-scores",
        "error",
        "All the scores are equal",
        f"Scores decide how this file cuts a word, but {evidence['tokens']:,} of its {len(scores):,} ordinary tokens "
        f"score {commonest:g}. Words get ids that the model never saw for them, so its answers get worse with no "
        "warning. Converting from a tokenizer.json without its tokenizer.model does this.",
        f"Copy the scores from the original, {FROM_REFERENCE}.",
        evidence,
        tuple(shown),
    )


def unreachable_tokens(tokenizer: Tokenizer) -> Iterator[Finding]:
    model = tokenizer.spec.model
    if not isinstance(model, Bpe) or has_affixes(model) or tokenizer.refusal:
        return
    if not len(ids := unreachable_ids(tokenizer)):
        return
    outcome = "No text encodes to them, though the model can still write them."
    if model.whole_chunks == "always":
        outcome = "They are found only by looking a whole chunk up (`ignore_merges`), which a port must do too."
    yield Finding(
        "unreachable-token",
        "note",
        f"Merges never build {counted(len(ids), 'token')}",
        f"This file's merges never lead to {listed((name_of(tokenizer, i) for i in ids[:5]), 5, len(ids))}. {outcome}",
        "None is needed, unless the original reaches them. `mergescope diff` would show that.",
        {"count": len(ids), "ids": ids[: 10 * MOST_LISTED].tolist()},
    )
