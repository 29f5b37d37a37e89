"""Faults in the pattern that cuts text into chunks: a GGUF's `pre`, or the pre-tokenizer of a tokenizer.json."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.check.edits import Edit, SetJson, SetKey
from mergescope.analysis.diagnose.check.findings import CannotExamine, Finding
from mergescope.analysis.diagnose.check.subject import TOKENIZER_JSON, Subject
from mergescope.analysis.diagnose.search import disagreement, passing, shortest
from mergescope.analysis.inputs import chips_of, ids_of
from mergescope.formats.families import GPT2_PATTERN, Family
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.pre import PRE
from mergescope.formats.stored import lacks_pre, stored_pre
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.blocks import Chips
from mergescope.report.prose import parting, quoted
from mergescope.spec import Bpe, ByteAlphabet, Pattern, Split, Step

_OUTCOME = "The model gets chunks that it was not trained on, so answers are worse and texts take more tokens."
_REGEX_SYNTAX = re.compile(r"\\p\{\w+\}|\\[sdw][+*{]|\[[^\]]+\][+*]")
_UNKNOWN_FAMILY = "this vocabulary is not one that mergescope knows (`diff` with the original shows a wrong one)"

_Example = tuple[dict[str, Any], tuple[tuple[str, Chips], ...]]  # Evidence for programs, and rows for people.


def unknown_pre(subject: Subject) -> Iterator[Finding]:
    name = stored_pre(subject.spec)
    if name is None or name in PRE:
        return
    yield Finding(
        "pre-tokenizer",
        "error",
        "The pre-tokenizer is unknown",
        f"`pre` is {quoted(name)}, and llama.cpp refuses to load a file with a name that it does not know. "
        "The file may come from a fork, or from a newer version.",
        _pre_advice(subject),
        {"pre": name, "fits": subject.family and subject.family.pre},
        edits=_pre_edits(subject),
    )


def regex_as_text(subject: Subject) -> Iterator[Finding]:
    """In Python, `Split` takes a pattern for plain text unless it is wrapped in `Regex`."""
    patterns = [step.pattern for step in subject.spec.split if isinstance(step, Split)]
    sources = [each.source for each in patterns if each.syntax == "literal" and _REGEX_SYNTAX.search(each.source)]
    if sources:
        yield Finding(
            "pre-tokenizer",
            "warning",
            "A split pattern is stored as plain text",
            f"tokenizer.json has {quoted(sources[0])} as a `String`, and not as a `Regex`, so it never matches. A "
            "program that takes it for a regular expression gives other ids.",
            "If the model was trained with this file, other programs must not split by it either. If not, change "
            "`String` to `Regex`.",
            {"patterns": sources},
        )


def wrong_split(subject: Subject) -> Iterator[Finding]:
    model = subject.spec.model
    name = stored_pre(subject.spec)
    if not isinstance(model, Bpe) or model.unit != "byte" or (name is not None and name not in PRE):
        return
    family = subject.family
    if family and family.pres:
        yield from _wrong_pre(subject, family, name) if name else _wrong_pattern(subject, family)
    elif lacks_pre(subject.spec):
        yield _missing_pre(subject)
    else:
        raise CannotExamine(_UNKNOWN_FAMILY)


def _wrong_pre(subject: Subject, family: Family, name: str) -> Iterator[Finding]:
    tokenizer = subject.tokenizer
    rules = PRE[name]
    if any((PRE[fit].split, PRE[fit].whole_chunks) == (rules.split, rules.whole_chunks) for fit in family.pres):
        return
    is_missing = lacks_pre(subject.spec)
    example: _Example = ({}, ())
    if not tokenizer.refusal:
        right = _with_pre(tokenizer, family.pres[0])
        batches = chain([probes.ORDINARY, probes.short_texts()], probes.token_texts(subject.spec.vocabulary.contents))
        text = shortest(batches, disagreement(tokenizer, right))
        if text is not None:
            example = _side_by_side(tokenizer, right, text, f"With `{family.pre}`")
        elif not is_missing:
            return
    cause = "The file has no `pre`, so llama.cpp splits text by a default rule" if is_missing else f"`pre` is `{name}`"
    yield Finding(
        "pre-tokenizer",
        "warning",
        f"The pre-tokenizer is {'missing' if is_missing else 'wrong'}",
        f"{cause}, but this is the vocabulary of {family.name}, which needs `{family.pre}`. {_OUTCOME}",
        _pre_advice(subject),
        {"pre": None if is_missing else name, "fits": family.pre, **example[0]},
        example[1],
        _pre_edits(subject),
    )


def _with_pre(tokenizer: Tokenizer, name: str) -> Tokenizer:
    """The tokenizer that splits text, and looks whole chunks up, as llama.cpp does for a `pre`."""
    model = tokenizer.spec.model
    assert isinstance(model, Bpe)
    return tokenizer.replace(split=PRE[name].split, model=replace(model, whole_chunks=PRE[name].whole_chunks))


def _missing_pre(subject: Subject) -> Finding:
    """No `pre`, in a vocabulary of which the right one is not known."""
    tokenizer = subject.tokenizer
    text = None if tokenizer.refusal else _token_that_is_cut(tokenizer)
    ids = [] if text is None else ids_of(tokenizer, text) or []
    return Finding(
        "pre-tokenizer",
        "warning",
        "The pre-tokenizer is missing",
        "The file has no `pre`, so llama.cpp splits text by a default rule, which fits few models. If it does not fit "
        "this one, answers are worse.",
        _pre_advice(subject),
        {"pre": None, "fits": None} | ({} if text is None else {"text": text, "ids": ids}),
        () if text is None else ((f"It cuts the token {quoted(text)}", chips_of(tokenizer, ids)),),
    )


def _token_that_is_cut(tokenizer: Tokenizer) -> str | None:
    """Trained tokens lie within chunks, so one that the split cuts is a sign that it is the wrong split."""
    is_cut = disagreement(tokenizer, tokenizer.replace(split=()))
    for batch in probes.token_texts(tokenizer.spec.vocabulary.contents):
        readable = [text for text in batch if text.strip() and text.isascii() and "`" not in text]
        if cut := passing(readable, [is_cut]):
            return cut[0]
    return None


def _pre_advice(subject: Subject) -> str:
    family = subject.family
    if family and family.pre:
        return f"Set `{PREFIX}pre` to `{family.pre}`, which fits {family.name}."
    return f"mergescope does not know this vocabulary. {subject.copy_from_original('the value')}"


def _pre_edits(subject: Subject) -> tuple[Edit, ...]:
    family = subject.family
    if not family or not family.pre:
        return ()
    edits = [SetKey("pre", family.pre, "It is the value that fits this vocabulary.")]
    if PRE[family.pre].add_bos and subject.key("add_bos_token") is None and subject.borrows_vocabulary:
        edits.append(SetKey("add_bos_token", False, "That `pre` would otherwise add a BOS, where there was none."))
    return tuple(edits)


def _wrong_pattern(subject: Subject, family: Family) -> Iterator[Finding]:
    """A file that spells out its pattern, and splits otherwise than every model of its family."""
    tokenizer = subject.tokenizer
    sources = [step.pattern.source for step in subject.spec.split if isinstance(step, Split)]
    if sources == [family.pattern]:
        return
    subject.require_ids()
    # llama.cpp's patterns equal the originals only in ASCII, so other text counts only if the original is known.
    ordinary = [text for text in probes.ORDINARY if family.pattern or text.isascii()]
    texts = [*ordinary, *filter(str.isascii, probes.short_texts())]
    rights = [_with_split(tokenizer, split) for split in _splits_of(family)]
    differs = [disagreement(tokenizer, right)(texts).any() for right in rights]
    if not all(differs):
        if differs[0]:
            yield from _default_pattern(subject, family, rights[0], texts)
        return
    text = shortest([ordinary, texts], disagreement(tokenizer, rights[0]))
    assert text is not None
    evidence, shown = _side_by_side(tokenizer, rights[0], text, "It should be")
    edits = _pattern_edits(subject, family)
    yield Finding(
        "pre-tokenizer",
        "warning",
        "The split pattern is wrong",
        f"This is the vocabulary of {family.name}, but the file does not split text as {family.name} does. Unless "
        f"this model was trained with its own pattern, it gets chunks that it has never seen, and answers are worse.",
        f"Use the pattern of {family.name}." if edits else subject.copy_from_original("the pre-tokenizer"),
        {"family": family.name, "fits": family.pre, "patterns": sources, **evidence},
        shown,
        edits,
    )


def _default_pattern(subject: Subject, family: Family, usual: Tokenizer, texts: list[str]) -> Iterator[Finding]:
    """GPT-2's pattern is what a file falls back to when it loses its own, but a few models are trained with it."""
    tokenizer = subject.tokenizer
    default = _with_split(tokenizer, (Split(Pattern(GPT2_PATTERN)),))
    if not family.pattern or disagreement(tokenizer, default)(texts).any():
        return
    text = shortest([texts], disagreement(tokenizer, usual))
    assert text is not None
    evidence, shown = _side_by_side(tokenizer, usual, text, f"In {family.name}")
    yield Finding(
        "pre-tokenizer",
        "note",
        "The split pattern is GPT-2's, not this vocabulary's own",
        f"This is the vocabulary of {family.name}, but the file splits text as GPT-2 does. A few models are trained "
        "that way. It also happens when a tokenizer is loaded as `GPT2Tokenizer` and saved again, and then the model "
        "gets chunks that it has never seen.",
        "Compare it with the base model's tokenizer, with `mergescope diff`.",
        {"family": family.name, "fits": family.pre, **evidence},
        shown,
    )


def _splits_of(family: Family) -> list[tuple[Step, ...]]:
    """Each way in which models of a family rightly split text, the usual one first."""
    own: list[tuple[Step, ...]] = [(Split(Pattern(family.pattern)),)] if family.pattern else []
    return list(dict.fromkeys([*own, *(PRE[name].split for name in family.pres)]))


def _with_split(tokenizer: Tokenizer, split: tuple[Step, ...]) -> Tokenizer:
    """The tokenizer with other patterns. Its other steps, such as the dummy space, stay."""
    others = tuple(step for step in tokenizer.spec.split if not isinstance(step, Split))
    return tokenizer.replace(split=(*others, *split))


def _pattern_edits(subject: Subject, family: Family) -> tuple[Edit, ...]:
    if not subject.has_tokenizer_json or not family.pattern or has_dummy_space(subject.spec):
        return ()
    split = {"type": "Split", "pattern": {"Regex": family.pattern}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    steps = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    return (SetJson(TOKENIZER_JSON, ("pre_tokenizer",), steps, f"It is the pattern of {family.name}."),)


def steps_after_byte_level(subject: Subject) -> Iterator[Finding]:
    """ByteLevel respells each byte as a character, so a later step takes `Ġ` for a letter and `²` for a digit."""
    types = [step.get("type") for step in subject.json.steps("pre_tokenizer")]
    later = types[types.index("ByteLevel") + 1 :] if "ByteLevel" in types else []
    if not later or ByteAlphabet() not in subject.spec.split or subject.tokenizer.refusal:
        return
    if subject.family and subject.family.splits_spelled_text:
        return
    kept = subject.spec.split[: subject.spec.split.index(ByteAlphabet()) + 1]
    texts = [text for text in probes.characters() if text.isalpha()]
    cut = passing(texts, [disagreement(subject.tokenizer, subject.tokenizer.replace(split=kept))])
    example = f", such as {quoted(cut[0])}" if cut else ""
    yield Finding(
        "pre-tokenizer",
        "warning",
        f"{later[0]} comes after ByteLevel",
        f"So it does not see the text, but its bytes spelled as characters, among which are `Ġ` for a space and `²` "
        f"for a part of a letter. It cuts in the wrong places, and breaks characters apart{example}.",
        "Make ByteLevel the last step of the pre-tokenizer, unless the model was trained with this order.",
        {"steps": types, "text": cut[0] if cut else None},
    )


def needless_split(subject: Subject) -> Iterator[Finding]:
    """A SentencePiece vocabulary merges across the whole text, so any pattern in front of it changes ids."""
    family = subject.family
    tokenizer = subject.tokenizer
    has_pattern = any(isinstance(step, Split) for step in subject.spec.split)
    if not subject.has_tokenizer_json or not has_pattern or not family or family.pres or tokenizer.refusal:
        return
    right = _with_split(tokenizer, ())
    text = shortest([probes.ORDINARY], disagreement(tokenizer, right))
    if text is None:
        return
    evidence, shown = _side_by_side(tokenizer, right, text, "It should be")
    yield Finding(
        "pre-tokenizer",
        "warning",
        "The text is split by a pattern that does not belong",
        f"This is the vocabulary of {family.name}, which merges without splitting the text first. {_OUTCOME} Saving a "
        "tokenizer that was loaded with `fix_mistral_regex=True` can do this.",
        subject.copy_from_original("the pre-tokenizer"),
        {"family": family.name, "fits": None, **evidence},
        shown,
    )


def merges_not_ignored(subject: Subject) -> Iterator[Finding]:
    """Llama 3 looks each chunk up before merging. Saving with an old version of tokenizers loses that setting."""
    model = subject.spec.model
    family = subject.family
    if not subject.has_tokenizer_json or not isinstance(model, Bpe) or model.whole_chunks == "always":
        return
    if not family or not family.pre or PRE[family.pre].whole_chunks != "always" or subject.tokenizer.refusal:
        return
    right = subject.tokenizer.replace(model=replace(model, whole_chunks="always"))
    for text in passing([" Việt", " nhiều", " jeho"], [disagreement(subject.tokenizer, right)])[:1]:
        evidence, shown = _side_by_side(subject.tokenizer, right, text, "It should be")
        yield Finding(
            "pre-tokenizer",
            "warning",
            "`ignore_merges` is off",
            f"This is the vocabulary of {family.name}, which has tokens that no merge builds. They are found only with "
            "`ignore_merges`, so some words, most of them not English, get ids that the model was not trained on.",
            "Set the model's `ignore_merges` to true in tokenizer.json.",
            {"family": family.name, "fits": family.pre, **evidence},
            shown,
            (SetJson(TOKENIZER_JSON, ("model", "ignore_merges"), True, f"{family.name} needs it."),),
        )


def _side_by_side(tokenizer: Tokenizer, right: Tokenizer, text: str, label: str) -> _Example:
    ids = ids_of(tokenizer, text) or []
    right_ids = ids_of(right, text) or []
    differing, right_differing = parting(ids, right_ids)
    rows = (
        (f"{quoted(text)} is now", chips_of(tokenizer, ids, differing)),
        (label, chips_of(right, right_ids, right_differing)),
    )
    return {"text": text, "ids": ids, "right_ids": right_ids}, rows
