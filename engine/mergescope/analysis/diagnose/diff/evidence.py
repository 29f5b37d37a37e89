"""Finds a text that shows each difference, and checks it on the tokenizers as they really are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

import numpy as np

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.conversation import looks_like_marker
from mergescope.analysis.diagnose.diff.differences import Difference, Stage, any_texts
from mergescope.analysis.diagnose.diff.merging.models import OTHER_METHOD, model_differences
from mergescope.analysis.diagnose.diff.result import Witness
from mergescope.analysis.diagnose.diff.stages.quirks import quirks, tied
from mergescope.analysis.diagnose.diff.stages.sides import Side, comparable_sides, same_program
from mergescope.analysis.diagnose.diff.stages.special import second_pass_differences, special_differences, texts_around
from mergescope.analysis.diagnose.diff.stages.text import text_differences
from mergescope.analysis.diagnose.mistakes.ends import leaves_ends_to_caller
from mergescope.analysis.diagnose.search import (
    FAILED,
    Mask,
    Test,
    Texts,
    disagreement,
    giving,
    negated,
    passing,
    shortest,
)
from mergescope.analysis.inputs import ids_of, name_of
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Pieces
from mergescope.report.prose import listed, quoted

# A cause's weight is the share of ordinary texts that it changes. Four kinds of cause get a weight of their own.
_CHAT_MARKER_WEIGHT = 0.6  # It changes a marker of the chat template, and so every conversation.
_WRAP_WEIGHT = 0.5  # A BOS or EOS changes every text, but leaves the text's own tokens alone.
_MARKER_WEIGHT = 0.4  # One side reads some other marker as text.
_RARE_WEIGHT = 0.1
_UNSURE_WEIGHT = -0.5  # Its text may show only the difference in an earlier stage.
_MOST_TRACED = 200


@dataclass
class Evidence:
    witnesses: list[Witness] = field(default_factory=list)  # The cause that matters most comes first.
    failures: list[str] = field(default_factory=list)  # Sentences about texts that only one side can encode.
    unproven: list[str] = field(default_factory=list)  # Differences in the specs that no text was found to show.
    is_rare: bool = False  # The ids differ only where a normalizer, such as NFC, changes unusual characters.


def evidence_for_other_models(a: Tokenizer, b: Tokenizer) -> Evidence | None:
    """For two different vocabularies one text is enough, since their settings are beside the point."""
    text = shortest(any_texts(a, ["Hello"]), disagreement(a, b), *_both_encode(a, b))
    if text is None:
        return None
    return Evidence(list(_witness(a, b, text, "merge", "file", "their ids mean different things")))


def find_evidence(a: Tokenizer, b: Tokenizer, corpus_lines: Sequence[str]) -> Evidence:
    """Compare the two specs, and look for the shortest text that shows each difference."""
    evidence = Evidence()
    sides = comparable_sides(a, b)
    evidence.unproven += _unshared_refusals(*sides)
    lines = probes.valid_texts(line.encode(errors="surrogateescape") for line in corpus_lines)
    wrap_weight = -1.0 if leaves_ends_to_caller(a.spec) or leaves_ends_to_caller(b.spec) else _WRAP_WEIGHT
    weighted = [(wrap_weight, witness) for witness in _wrap_witness(a, b)]
    shown_topics = set()
    for difference in chain(special_differences(*sides), text_differences(*sides), model_differences(*sides)):
        topic = difference.topic or difference.cause
        if topic not in shown_topics and (witness := _search(difference, *sides, lines, evidence)):
            shown_topics.add(topic)
            if all((witness.text, witness.stage) != (known.text, known.stage) for _, known in weighted):
                weighted.append((_weight(difference, witness, a, b), witness))
    weighted.sort(key=lambda entry: -entry[0])
    evidence.witnesses = [witness for _, witness in weighted]
    evidence.is_rare = bool(weighted) and not evidence.failures and all(_is_rare(*entry) for entry in weighted)

    if all(witness.stage == "wrap" for witness in evidence.witnesses):
        evidence.witnesses += _witnesses_that_specs_hid(*sides, lines, evidence)
    if not same_program(a.spec, b.spec):
        evidence.witnesses += _quirk_witnesses(*sides, {witness.text for witness in evidence.witnesses})
    return evidence


def _is_rare(weight: float, witness: Witness) -> bool:
    return weight < _RARE_WEIGHT and witness.stage == "normalize" and not witness.text.isascii()


def _weight(difference: Difference, witness: Witness, a: Tokenizer, b: Tokenizer) -> float:
    is_unsure = difference.stage == "merge" and difference.topic != OTHER_METHOD
    if is_unsure and _first_stage_that_differs(a, b, witness.text) != "merge":
        return _UNSURE_WEIGHT
    share = float(difference.matters(probes.ORDINARY).mean())
    templates = [*a.spec.about.chat_templates.values(), *b.spec.about.chat_templates.values()]
    if difference.stage == "special" and templates and difference.matters(templates).any():
        return max(share, _CHAT_MARKER_WEIGHT)
    if difference.stage == "special" and witness.text == witness.text.strip() and looks_like_marker(witness.text):
        return max(share, _MARKER_WEIGHT)
    return share


def _search(difference: Difference, a: Side, b: Side, lines: Sequence[str], evidence: Evidence) -> Witness | None:
    """A witness for one difference. If there is none, what the search did find is entered in `evidence`."""
    sides_differ = disagreement(a.tokenizer, b.tokenizer), disagreement(a.original, b.original)
    tests = difference.matters, *sides_differ
    stages_matter = _stages_matter(a, b)
    witness_tests = [*tests, *_both_encode(a.original, b.original)]
    if difference.stage in ("normalize", "split") and stages_matter:
        witness_tests.append(stages_matter)  # Another step may make up for this one, while the ids differ in merging.
    mattered = False
    failing = []  # Texts on which the two differ only in that one of them fails.
    for batch in chain(difference.batches, [lines]):
        affected = passing(batch, [difference.matters])
        mattered |= bool(affected)
        differing = passing(affected, sides_differ)
        text = _plainest_witness(difference, a, b, differing, witness_tests, stages_matter)
        if text is not None:
            cause = difference.cause_for(text) if difference.cause_for else difference.cause
            return next(_witness(a.original, b.original, text, difference.stage, "file", cause), None)
        failing += [text for text in differing if not _is_refused(text, a, b)][:100]

    text = shortest([failing], *tests)
    if text is not None:
        _add_failure(a.original, text, difference, evidence)
    elif mattered or not _search_was_complete(difference, a):
        evidence.unproven.append(difference.cause)
    return None


def _stages_matter(a: Side, b: Side) -> Test | None:
    """Tells which texts get other ids from either side if it normalizes and splits as the other does."""
    if a.stages == b.stages or a.stages.marks_spaces != b.stages.marks_spaces:
        return None
    in_a = disagreement(a.tokenizer, b.stages.applied_to(a.tokenizer))
    in_b = disagreement(b.tokenizer, a.stages.applied_to(b.tokenizer))
    return lambda texts: in_a(texts) | in_b(texts)


def _plainest_witness(
    difference: Difference, a: Side, b: Side, texts: list[str], tests: list[Test], stages_matter: Test | None
) -> str | None:
    """A text shows a difference in merging best if no earlier stage has already changed its chunks."""

    def reaches_merging_alike(texts: Texts) -> Mask:
        stages = (_first_stage_that_differs(a.original, b.original, str(text)) for text in texts)
        return np.array([stage == "merge" for stage in stages], bool)

    text = shortest([texts], *tests)
    if text is None or difference.stage != "merge" or reaches_merging_alike([text])[0]:
        return text
    if stages_matter:
        texts = passing(texts, [negated(stages_matter)])
    return shortest([sorted(texts, key=len)[:_MOST_TRACED]], *tests, reaches_merging_alike) or text


def _is_refused(text: str, *sides: Side) -> bool:
    """Whether mergescope declines to encode the text, which is no failure of the model's."""
    return any(each.text in text.encode() for side in sides for each in side.original.spec.special.refused)


def _unshared_refusals(a: Side, b: Side) -> Iterator[str]:
    for side, other in (a, b), (b, a):
        for refused in side.original.spec.special.refused:
            if refused not in other.original.spec.special.refused:
                yield f"{side.name}'s runtime treats {quoted(refused.text)} in a way that is not reproduced here"


def _search_was_complete(difference: Difference, side: Side) -> bool:
    """The texts for the merge stage are its tokens as typed, which is complete only if they arrive there unchanged."""
    return difference.exhaustive and (difference.stage != "merge" or side.stages.keeps_pieces)


def _add_failure(a: Tokenizer, text: str, difference: Difference, evidence: Evidence) -> None:
    """A text fails when a piece has no token. An earlier stage may differ on it too, without being the cause."""
    name = "A" if ids_of(a, text) is None else "B"
    failure = f"{name} fails on {quoted(text)}, which the other encodes"
    if difference.stage == "merge" and failure in evidence.failures:
        evidence.failures.remove(failure)
    if not any(known.startswith(failure) for known in evidence.failures):
        evidence.failures.append(f"{failure}: {difference.cause}" if difference.stage == "merge" else failure)


def _witnesses_that_specs_hid(a: Side, b: Side, lines: Sequence[str], evidence: Evidence) -> list[Witness]:
    """Try the originals themselves, in case their comparable forms hide a difference.

    For one program, any text counts. For two, only ordinary text does, since the rest is left to `quirks`.
    """
    as_they_are = a._replace(tokenizer=a.original), b._replace(tokenizer=b.original)
    for difference in second_pass_differences(a, b):
        if witness := _search(difference, *as_they_are, lines, evidence):
            return [witness]

    pair = a.original, b.original
    tests = [disagreement(*pair), *_both_encode(*pair)]
    if same_program(a.original.spec, b.original.spec):
        added = texts_around([*a.original.spec.special.tokens, *b.original.spec.special.tokens])
        batches = [probes.short_texts(), lines, added, probes.mixed_texts(added), probes.characters()]
        if evidence.unproven:
            batches.append(probes.joined_tokens(a.original.spec.vocabulary.contents, added))
    else:
        batches = [[text for text in probes.short_texts() if "\u0301" not in text or text in probes.ORDINARY]]
        tests.append(negated(tied(a, b)))
    text = shortest(batches, *tests)
    if text is None:
        return []
    stage = _first_stage_that_differs(*pair, text)
    return list(_witness(*pair, text, stage, "file", f"A and B run the {stage} stage differently"))


def _quirk_witnesses(a: Side, b: Side, known_texts: set[str]) -> Iterator[Witness]:
    pair = a.original, b.original
    for quirk in quirks(a, b):
        text = shortest(quirk.batches, disagreement(*pair), quirk.matters, *_both_encode(*pair))
        if text is not None and text not in known_texts:
            known_texts.add(text)
            yield from _witness(*pair, text, quirk.stage, "runtime", quirk.cause)


def _both_encode(a: Tokenizer, b: Tokenizer) -> list[Test]:
    return [negated(giving(each, [FAILED])) for each in (a, b)]


def _witness(
    a: Tokenizer, b: Tokenizer, text: str, stage: Stage, origin: Literal["file", "runtime"], cause: str
) -> Iterator[Witness]:
    """A witness, if the text really gets different ids."""
    ids_a = a.encode(text).tolist()
    ids_b = b.encode(text).tolist()
    if ids_a != ids_b:
        yield Witness(text, ids_a, ids_b, stage, origin, cause)


def _wrap_witness(a: Tokenizer, b: Tokenizer) -> list[Witness]:
    def names(tokenizer: Tokenizer, place: str) -> str:
        ids = getattr(tokenizer.spec.wrap, place)
        return listed(name_of(tokenizer, token_id) for token_id in ids) if ids else "nothing"

    places = [place for place in ("before", "after") if getattr(a.spec.wrap, place) != getattr(b.spec.wrap, place)]
    if not places:
        return []
    clauses = [f"A adds {names(a, place)} {place} the text where B adds {names(b, place)}" for place in places]
    for name, bare, other_name, other in ("A", a, "B", b), ("B", b, "A", a):
        if leaves_ends_to_caller(bare.spec) and not leaves_ends_to_caller(other.spec):
            added = listed(f"{names(other, place)} {place}" for place in places)
            clauses = [f"{other_name} adds {added} the text, which {name}'s format leaves to the caller"]
    # The empty text does not show it if one side adds before the text what the other adds after it.
    texts = passing(["", "a", *probes.ORDINARY], _both_encode(a, b))
    return [witness for text in texts for witness in _witness(a, b, text, "wrap", "file", listed(clauses))][:1]


def _first_stage_that_differs(a: Tokenizer, b: Tokenizer, text: str) -> Stage:
    def comparable(pieces: Pieces) -> list[tuple[bytes, int | None]]:
        return [(piece.data.replace(METASPACE.encode(), b" "), piece.added_token) for piece in pieces]

    first = a.trace(text, by_word=False)
    second = b.trace(text, by_word=False)
    if comparable(first.fragments) != comparable(second.fragments):
        return "special"
    if comparable(first.normalized) != comparable(second.normalized):
        return "normalize"
    return "split" if comparable(first.chunks) != comparable(second.chunks) else "merge"
