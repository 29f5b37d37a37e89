"""Faults in a GGUF's `pre`, which names the pattern that cuts text into chunks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.findings import BY_FIX, FROM_REFERENCE, Finding
from mergescope.analysis.diagnose.check.fingerprints import Family, family_of
from mergescope.analysis.diagnose.search import disagreement, passing, shortest
from mergescope.analysis.inputs import chips_of, ids_of
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.stored import (
    require_gguf,
    stored_pre,
)
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import parting, quoted
from mergescope.spec import Bpe

_ASK = f"This vocabulary is not one that mergescope knows, so take the value from the original, {FROM_REFERENCE}."
_OUTCOME = "The model gets chunks that it was not trained on, so answers are worse and texts take more tokens."


def with_pre(tokenizer: Tokenizer, name: str) -> Tokenizer:
    """A byte-level BPE tokenizer that splits, and looks chunks up, as this `pre` has it."""
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)
    return tokenizer.replace(split=PRE[name].split, model=replace(model, whole_chunks=PRE[name].whole_chunks))


def lacks_pre(tokenizer: Tokenizer) -> bool:
    if stored_pre(tokenizer.spec) != "default":
        return False
    value = require_gguf(tokenizer.spec).header.values.get(PREFIX + "pre")
    return not (isinstance(value, str) and value)


def unknown_pre(tokenizer: Tokenizer) -> Iterator[Finding]:
    name = stored_pre(tokenizer.spec)
    if name is None or name in PRE:
        return
    family = family_of(tokenizer.spec.vocabulary)
    yield Finding(
        "pre-tokenizer",
        "error",
        "The pre-tokenizer is unknown",
        f"`pre` is {quoted(name)}, and llama.cpp refuses to load a file with a name that it does not know. "
        "The file may come from a fork, or from a newer version.",
        _repair(family),
        {"pre": name, "fits": family and family.pres[0]},
    )


def wrong_pre(tokenizer: Tokenizer) -> Iterator[Finding]:
    spec, missing = tokenizer.spec, lacks_pre(tokenizer)
    name = stored_pre(spec)
    if name not in PRE or not PRE[name].byte_level:
        return
    family = family_of(spec.vocabulary)
    if not family and not missing:
        return
    rules = PRE[name]
    if family and any(
        (PRE[fit].split, PRE[fit].whole_chunks) == (rules.split, rules.whole_chunks) for fit in family.pres
    ):
        return
    evidence: dict[str, Any] = {"pre": None if missing else name, "fits": family and family.pres[0]}
    shown = []
    if family and not tokenizer.refusal:
        right = with_pre(tokenizer, family.pres[0])
        batches = chain([probes.ORDINARY, probes.short_texts()], probes.token_texts(spec.vocabulary.contents))
        if (text := shortest(batches, disagreement(tokenizer, right))) is not None:
            ids, wanted = ids_of(tokenizer, text) or [], ids_of(right, text) or []
            evidence |= {"text": text, "ids": ids, "right_ids": wanted}
            now, then = parting(ids, wanted)
            shown = [
                (f"{quoted(text)} is now", chips_of(tokenizer, ids, now)),
                (f"With `{family.pres[0]}`", chips_of(right, wanted, then)),
            ]
        elif not missing:
            return
    elif not tokenizer.refusal:
        # Trained tokens lie within chunks, so one that the split cuts is a sign that it is the wrong split.
        unsplit = tokenizer.replace(split=())
        tokens = (
            [text for text in batch if text.strip() and text.isascii() and "`" not in text]
            for batch in probes.token_texts(spec.vocabulary.contents)
        )
        differs = disagreement(tokenizer, unsplit)
        for text in next((cut[:1] for batch in tokens if (cut := passing(batch, [differs]))), []):
            evidence |= {"text": text, "ids": (ids := ids_of(tokenizer, text) or [])}
            shown = [(f"It cuts the token {quoted(text)}", chips_of(tokenizer, ids))]
    cause = "The file has no `pre`, so llama.cpp splits text by a default rule" if missing else f"`pre` is `{name}`"
    yield Finding(
        "pre-tokenizer",
        "warning",
        f"The pre-tokenizer is {'missing' if missing else 'wrong'}",
        f"{cause}, but this is the vocabulary of {family.name}, which needs `{family.pres[0]}`. {_OUTCOME}"
        if family
        else f"{cause}, which fits few models. If it does not fit this one, answers are worse.",
        _repair(family),
        evidence,
        tuple(shown),
    )


def _repair(family: Family | None) -> str:
    return f"Set `{PREFIX}pre` to `{family.pres[0]}`, which fits {family.name}. {BY_FIX}" if family else _ASK
