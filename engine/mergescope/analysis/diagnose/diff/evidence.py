"""Finds a witness for each suspect, and checks it on the tokenizers as they really are."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.merging.models import model_suspects
from mergescope.analysis.diagnose.diff.result import Witness
from mergescope.analysis.diagnose.diff.stages.before_merging import front_suspects, special_suspects
from mergescope.analysis.diagnose.diff.stages.equal_terms import Side, levelled
from mergescope.analysis.diagnose.diff.stages.quirks import quirks, tied
from mergescope.analysis.diagnose.diff.suspects import Stage, Suspect, any_texts
from mergescope.analysis.diagnose.search import FAILED, Test, disagreement, giving, negated, passing, shortest
from mergescope.analysis.inputs import ids_of, name_of
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted


class Evidence(NamedTuple):
    witnesses: list[Witness]
    failures: list[str]
    unproven: list[str]


def gathered(a: Tokenizer, b: Tokenizer, related: bool, corpus_lines: Sequence[str]) -> Evidence:
    found = Evidence([], [], [])
    differ = disagreement(a, b)
    if not related and (text := shortest(any_texts(a, ["Hello"]), differ, *_running(a, b))) is not None:
        found.witnesses.extend(_witness(a, b, text, "merge", "file", "their ids mean different things"))
        return found
    sides = levelled(a, b)
    lines = probes.valid_texts(line.encode(errors="surrogateescape") for line in corpus_lines)
    reach, settled = {}, set()
    for suspect in chain(special_suspects(*sides), front_suspects(*sides), model_suspects(*sides)):
        if (suspect.topic or suspect.cause) not in settled and (witness := _pursued(suspect, *sides, lines, found)):
            settled.add(suspect.topic or suspect.cause)
            reach[witness.cause] = int(suspect.matters(probes.ORDINARY).sum())
            if all((witness.text, witness.stage) != (known.text, known.stage) for known in found.witnesses):
                found.witnesses.append(witness)
    found.witnesses.sort(key=lambda witness: -reach[witness.cause])
    if not found.witnesses:
        found.witnesses.extend(_ordinary_witness(*sides))
    found.witnesses[:0] = _wrap_witness(a, b)
    for quirk in quirks(*sides):
        text = shortest(quirk.batches, differ, quirk.matters, *_running(a, b))
        if text is not None and all(text != witness.text for witness in found.witnesses):
            found.witnesses.extend(_witness(a, b, text, quirk.stage, "runtime", quirk.cause))
    return found


def _ordinary_witness(a: Side, b: Side) -> Iterator[Witness]:
    """Whatever was levelled out, a difference on ordinary text is no mere quirk."""
    texts = [*(text for text in probes.short_texts() if "\u0301" not in text), *probes.ORDINARY]
    pair = a.original, b.original
    if (text := shortest([texts], disagreement(*pair), *_running(*pair), negated(tied(a, b)))) is not None:
        stage = _parting_stage(*pair, text)
        yield from _witness(*pair, text, stage, "file", f"A and B run the {stage} stage differently")


def _running(a: Tokenizer, b: Tokenizer) -> list[Test]:
    return [negated(giving(each, [FAILED])) for each in (a, b)]


def _pursued(suspect: Suspect, a: Side, b: Side, lines: Sequence[str], found: Evidence) -> Witness | None:
    """A witness, if there is one. Otherwise what did come of the search is entered in `found`."""
    tests = suspect.matters, disagreement(a.tokenizer, b.tokenizer), disagreement(a.original, b.original)
    mattered, failing = False, []
    for batch in chain(suspect.batches, [lines]):
        hits = passing(batch, tests[:1])
        mattered |= bool(hits)
        hits = passing(hits, tests[1:])
        if (text := shortest([hits], *tests, *_running(a.original, b.original))) is not None:
            cause = suspect.retold(text) if suspect.retold else suspect.cause
            return next(_witness(a.original, b.original, text, suspect.stage, "file", cause), None)
        failing += hits[:100]
    if (text := shortest([failing], *tests)) is not None:
        name = "A" if ids_of(a.original, text) is None else "B"
        if (failure := f"{name} fails on {quoted(text)}, which the other encodes") not in found.failures:
            found.failures.append(failure)
    elif mattered or not suspect.exhaustive:
        found.unproven.append(suspect.cause)
    return None


def _witness(
    a: Tokenizer, b: Tokenizer, text: str, stage: Stage, origin: Literal["file", "runtime"], cause: str
) -> Iterator[Witness]:
    ids_a, ids_b = a.encode(text).tolist(), b.encode(text).tolist()
    if ids_a != ids_b:
        yield Witness(text, ids_a, ids_b, stage, origin, cause)


def _wrap_witness(a: Tokenizer, b: Tokenizer) -> list[Witness]:
    clauses = []
    for place in "before", "after":
        own, theirs = getattr(a.spec.wrap, place), getattr(b.spec.wrap, place)
        if own != theirs:
            names = [
                listed(name_of(each, i) for i in ids) if ids else "nothing" for each, ids in ((a, own), (b, theirs))
            ]
            clauses.append(f"A adds {names[0]} {place} the text where B adds {names[1]}")
    texts = [text for text in ("", "a") if clauses and None not in (ids_of(a, text), ids_of(b, text))]
    return [witness for text in texts for witness in _witness(a, b, text, "wrap", "file", listed(clauses))][:1]


def _parting_stage(a: Tokenizer, b: Tokenizer, text: str) -> Stage:
    traces = a.trace(text, by_word=False), b.trace(text, by_word=False)
    stages: dict[Stage, str] = {"special": "fragments", "normalize": "normalized", "split": "chunks"}
    for stage, name in stages.items():
        first, second = (
            [(p.data.replace(METASPACE.encode(), b" "), p.added_token) for p in getattr(t, name)] for t in traces
        )
        if first != second:
            return stage
    return "merge"
