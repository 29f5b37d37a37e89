"""Mistakes in the normalizer and in the dummy space."""

import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    Mistake,
    MistakeKind,
    TextEdit,
    Variant,
    editing_body,
    editing_steps,
    editing_text,
    setting_spec,
)
from mergescope.formats.spelling import ESCAPE_SPACES, METASPACE
from mergescope.report.prose import quoted
from mergescope.spec import (
    Bpe,
    CharsMap,
    LongestMatch,
    Lowercase,
    Pad,
    Pattern,
    Prepend,
    PythonRewrite,
    Replace,
    Spec,
    Split,
    Step,
    UnicodeForm,
    UnicodeVersion,
)

_DUMMY_SPACE = MistakeKind("dummy-space", "normalize", "Put a space before the text only where the reference does.")
_NORMALIZER = MistakeKind(
    "normalizer", "normalize", "Apply the reference's normalizing steps, in order, and no others."
)
_SPACES = replace(_NORMALIZER, advice="Treat whitespace as the reference does.", group="spaces")

_LEGACY_ADVICE = f"{_DUMMY_SPACE.advice} In transformers, `legacy` and `add_prefix_space` decide this."
_MOST_STEPS = 12
_STRIPPING_ACCENTS = ("NFD normalization", "the removal of accents")
_FORMS: tuple[Literal["NFC", "NFKC", "NFD", "NFKD"], ...] = ("NFC", "NFKC", "NFD", "NFKD")
_FORM_VERSIONS: tuple[UnicodeVersion, ...] = ("16.0", "9.0")  # `tokenizers` normalizes by Unicode 9.
_FINAL_SIGMA = re.compile(r"(?<=[^\W\d_])Σ(?![^\W\d_])")


def dummy_space_mistakes(spec: Spec) -> Iterator[Mistake]:
    dummy = next(filter(_is_dummy_space, (*spec.normalize, *spec.split)), None)
    if not isinstance(dummy, Prepend):
        advice = "Put no space before the text. In `tokenizers`, this is `add_prefix_space`."
        space = METASPACE if any(map(_escapes_spaces, spec.normalize)) else " "
        additions = {
            "put a space before the text": Prepend(space),
            "put a space before the text, unless it starts with one": Prepend(space, "present"),
            "put a space before the text, but none after a special token": Prepend(space, first_only=True),
            "put a space before the text, unless it starts with one or follows a special token": Prepend(
                space, "present", first_only=True
            ),
        }
        for clause, step in additions.items():
            yield _DUMMY_SPACE(clause, _adding_before_the_split(step), advice=advice)
        if spec.split and isinstance(spec.model, Bpe):
            each_chunk = setting_spec(split=(*spec.split, Prepend(space, "present")))
            yield _DUMMY_SPACE("put a space before every chunk that lacks one", each_chunk, advice=advice)
        return

    earlier = spec.split[: spec.split.index(dummy)] if dummy in spec.split else ()
    if any(isinstance(step, Split) and step.behavior == "removed" for step in earlier):
        yield from _word_mark_mistakes(spec, dummy)
        return

    # A space at the start counts as present only once it is a ▁.
    escaping = [ESCAPE_SPACES] if dummy.text == METASPACE else []
    # These come first, since a text that shows one of them would hardly be chosen to show a fault in every text.
    others = {
        "added no dummy space after a special token": replace(dummy, first_only=True),
        "added a dummy space after each special token": replace(dummy, first_only=False),
        "added no dummy space to a text that starts with a space": replace(dummy, unless="present"),
        "added the dummy space to a text that starts with a space": replace(dummy, unless="empty"),
    }
    for clause, step in others.items():
        if step != dummy:
            yield _DUMMY_SPACE(clause, _replacing({dummy: [*escaping, step]}), advice=_LEGACY_ADVICE)
    advice = (
        f"Put {quoted(dummy.text)} before the text, as the reference does. A tokenizer.json may ask for it with "
        "`prepend_scheme`, where older programs read only `add_prefix_space`."
    )
    yield _DUMMY_SPACE("left out the dummy space", _replacing({dummy: []}), advice=advice)
    advice = "Add it once. The caller may be adding a space that the tokenizer adds too."
    twice: list[Step] = [dummy, replace(dummy, unless="empty")]
    yield _DUMMY_SPACE("added the dummy space twice", _replacing({dummy: twice}), advice=advice)
    non_legacy = replace(dummy, first_only=True, unless="present")
    clause = "added no dummy space after a special token or before a space, as with `legacy` = false"
    yield _DUMMY_SPACE(clause, _replacing({dummy: [*escaping, non_legacy]}), advice=_LEGACY_ADVICE)
    legacy = replace(dummy, first_only=False, unless="empty")
    clause = "added a dummy space after each special token, even before a space, as llama.cpp and `legacy` = true do"
    if legacy not in (dummy, *others.values()):
        yield _DUMMY_SPACE(clause, _replacing({dummy: [*escaping, legacy]}), advice=_LEGACY_ADVICE)
    yield _DUMMY_SPACE("added the dummy space to the empty text", _space_for_nothing)


def _word_mark_mistakes(spec: Spec, mark: Prepend) -> Iterator[Mistake]:
    """For a tokenizer such as T5's, which throws whitespace away and then puts a mark before every word."""
    if not isinstance(spec.model, LongestMatch):
        spaces = Replace(Pattern(r"\s+"), mark.text)
        words = Split(Pattern(f"{mark.text}[^{mark.text}]*"))
        trimming = Replace(Pattern(r"\s+\z"), "")  # To keep a space at the end is a mistake of its own.
        only_first = setting_spec(split=(trimming, spaces, replace(mark, first_only=True), words))
        clause = "added no dummy space after a special token, as with `legacy` = false"
        yield _DUMMY_SPACE(clause, only_first, advice=_LEGACY_ADVICE)
        yield _DUMMY_SPACE("left out the dummy space", setting_spec(split=(spaces, words)))
    advice = f"Put {quoted(mark.text)} before each word, as the vocabulary's tokens have it."
    yield _DUMMY_SPACE("left out the mark before each word", _replacing({mark: []}), advice=advice)


def normalizer_mistakes(spec: Spec) -> Iterator[Mistake]:
    steps = [step for step in spec.normalize if step_name(step)][:_MOST_STEPS]
    for step in steps:
        advice = f"Before splitting, apply {step_name(step)}."
        if step_name(step) in _STRIPPING_ACCENTS and set(map(step_name, steps)) >= set(_STRIPPING_ACCENTS):
            advice = "Strip accents: apply NFD normalization, and then remove each character of category Mn."
        skipping = replace(_NORMALIZER, advice=advice, group=f"skipping {step_name(step)}")
        yield skipping(f"skipped {step_name(step)}", _replacing({step: []}))
    for first, second in pairwise(steps):
        names = f"{step_name(first)} and {step_name(second)}"
        yield _NORMALIZER(f"skipped {names}", _replacing({first: [], second: []}), advice=f"Apply {names}.")
    rewriting = rewriting_steps(spec)
    if len(rewriting) > 2:
        yield _NORMALIZER("skipped the normalizer", _replacing({step: [] for step in rewriting}))
    for step in steps:
        yield from _substitutes(step)
    is_uncased = any(isinstance(step, Lowercase) for step in steps)
    is_cased_bert = isinstance(spec.model, LongestMatch) and not is_uncased
    if is_cased_bert:  # `do_lower_case` is on by default, so this is the first thing to suspect.
        yield from _uncasing()
    for form in _FORMS:
        clause = f"applied {form} normalization, which the reference does not"
        for version in _FORM_VERSIONS:
            yield _NORMALIZER(clause, _adding_first(UnicodeForm(form, version)))
        yield _NORMALIZER(clause, editing_text(partial(unicodedata.normalize, form)))
    clause = "removed accents, which the reference does not"
    if "the removal of accents" in map(step_name, steps):
        clause = "removed some accents that the reference keeps"
    yield _NORMALIZER(clause, editing_text(_without_accents))
    if is_uncased:
        yield _NORMALIZER("lowercased the text before it looked for added tokens", editing_text(str.lower))
    elif not is_cased_bert:
        yield from _uncasing()
    yield from _whitespace_mistakes(spec)


def rewriting_steps(spec: Spec) -> list[Step]:
    """The steps of the normalizer that do more than mark spaces."""
    return [step for step in spec.normalize if step_name(step) and not _escapes_spaces(step)][:_MOST_STEPS]


def _substitutes(step: Step) -> Iterator[Mistake]:
    """What ports put in the place of a step that is hard to write."""
    if isinstance(step, CharsMap) and step.protected:
        clause = "normalized the text before it looked for user-defined symbols"
        advice = "Copy each user-defined symbol unchanged, and normalize only the text around it."
        yield _NORMALIZER(clause, _replacing({step: [replace(step, protected=())]}), advice=advice)
    if isinstance(step, CharsMap):
        by_grapheme = step.match == "grapheme"
        unit = (
            "the longest match, and not to each grapheme" if by_grapheme else "each grapheme, and not the longest match"
        )
        other = replace(step, match="longest" if by_grapheme else "grapheme")
        advice = (
            f"{'SentencePiece itself' if by_grapheme else 'The `tokenizers` library'} does that too, so the program is "
            "right if the model was trained with that."
        )
        yield _NORMALIZER(f"applied the character map to {unit}", _replacing({step: [other]}), advice=advice)
    if isinstance(step, UnicodeForm | CharsMap):
        for form in _FORMS:
            if form != getattr(step, "form", None):
                clause = f"applied {form} in place of {step_name(step)}"
                for version in _FORM_VERSIONS:
                    yield _NORMALIZER(clause, _replacing({step: [UnicodeForm(form, version)]}))
                yield _NORMALIZER(clause, _in_python(step, partial(unicodedata.normalize, form)))
    if isinstance(step, Replace) and r"\p{M}]" in step.pattern.source:
        pattern = replace(step.pattern, source=step.pattern.source.replace(r"\p{M}", ""))
        yield _NORMALIZER("kept combining marks", _replacing({step: [replace(step, pattern=pattern)]}))
    if isinstance(step, Replace) and step.pattern.source == r"\p{Mn}":
        every_mark = replace(step, pattern=replace(step.pattern, source=r"\p{M}"))
        yield _NORMALIZER(
            "removed all combining marks, and not only those of category Mn", _replacing({step: [every_mark]})
        )
        only_latin = replace(step, pattern=replace(step.pattern, source=r"[\u0300-\u036F]"))
        clause = "removed only the accents U+0300 to U+036F, and kept other marks, such as those of kana"
        advice = "Remove each character of category Mn."
        yield _NORMALIZER(clause, _replacing({step: [only_latin]}), advice=advice)
    if isinstance(step, Pad):
        for clause, source in {
            "set kana and Hangul apart too, as if they were Chinese characters": r"[\u3040-\u30FF\uAC00-\uD7AF]",
            "set each character beyond ASCII apart, as if it were Chinese": r"[^\x00-\x7F]",
        }.items():
            yield _NORMALIZER(clause, _replacing({step: [step, Pad(Pattern(source))]}))
    if isinstance(step, Lowercase):
        by_letter: list[Step] = [Replace(Pattern(upper, "literal"), upper.lower()) for upper in string.ascii_uppercase]
        advice = "Lowercase every letter, by Unicode's rules."
        yield _NORMALIZER("lowercased only ASCII letters", _replacing({step: by_letter}), advice=advice)
        clause = "lowercased whole words, which turns a last `Σ` into `ς`"
        yield _NORMALIZER(
            clause, editing_text(partial(_FINAL_SIGMA.sub, "ς")), advice="Lowercase one character at a time."
        )


def _uncasing() -> Iterator[Mistake]:
    for change in _adding_first(Lowercase("16.0")), editing_text(str.lower):
        yield _NORMALIZER("lowercased the text, which the reference does not", change)
    clause = "lowercased the text and removed its accents, as `do_lower_case` does"
    yield _NORMALIZER(clause, editing_text(lambda text: _without_accents(text.lower())))


def _in_python(step: Step, edit: TextEdit) -> Change:
    """Python's own functions follow its Unicode version, which may be one that we have no tables for."""
    return lambda variant: editing_text(edit)(_replacing({step: []})(variant))


def _whitespace_mistakes(spec: Spec) -> Iterator[Mistake]:
    edits = {
        "collapsed each run of spaces into one": (" {2,}", " "),
        "turned each run of whitespace into one space": (r"\s+", " "),
        "turned all whitespace into spaces": (r"\s", " "),
        "turned newlines into spaces": (r"\n", " "),
        "turned tabs into spaces": (r"\t", " "),
    }
    for clause, (source, content) in edits.items():
        yield _SPACES(clause, _adding_first(Replace(Pattern(source), content)))
    yield _SPACES("trimmed the text and collapsed its whitespace", editing_text(lambda text: " ".join(text.split())))
    yield _SPACES("trimmed the text and collapsed its spaces", editing_text(_without_extra_spaces))

    # Each runtime has its own way to collapse spaces, so the steps are built again without it.
    dummies = [step for step in (*spec.normalize, *spec.split) if _is_dummy_space(step)]
    if dummies and any(isinstance(step, CharsMap) and step.data for step in spec.normalize):
        maps = [replace(step, squeeze=False) for step in spec.normalize if isinstance(step, CharsMap)]
        for unless in "empty", "present":
            normalize = (*maps, ESCAPE_SPACES, Prepend(METASPACE, unless))
            split = (Split(Pattern(METASPACE, "literal"), "merged_with_next"),)
            advice = "Trim the text, and collapse each run of spaces into one."
            change = setting_spec(normalize=normalize, split=split)
            yield _SPACES("kept repeated, leading and trailing spaces", change, advice=advice)


def _space_for_nothing(variant: Variant) -> Variant:
    found = [variant.tokenizer.token_to_id(spelling) for spelling in (METASPACE, " ")]
    space = [token_id for token_id in found if token_id is not None][:1]
    return editing_body(lambda ids: ids or space)(variant)


def _without_accents(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFD", text) if unicodedata.category(each) != "Mn")


def _without_extra_spaces(text: str) -> str:
    return re.sub(" {2,}", " ", text).strip(" ")


def step_name(step: Step) -> str | None:
    """What to call a step that a port could skip. None for the dummy space and for a runtime's own housekeeping."""
    match step:
        case UnicodeForm("NFD-first"):
            return "NFD normalization that keeps only a character's first part"
        case UnicodeForm(form):
            return f"{form} normalization"
        case Lowercase():
            return "lowercasing"
        case CharsMap(data) if data:
            return "SentencePiece's character map"
        case PythonRewrite(name=name):
            return name
        case Pad():
            return "the spacing of Chinese characters"
        case Replace(idiom="stop-at-nul"):
            return "the stop at the first NUL, where the reference's C string ends"
        case Replace(idiom="squeeze-spaces"):
            return "the trimming and collapsing of spaces"
        case Replace(pattern, "") if pattern.source == r"\p{Mn}":
            return "the removal of accents"
        case Replace(pattern, "") if r"\p{Cc}" in pattern.source or r"\x00-" in pattern.source:
            return "the removal of control and other invisible characters"
        case Replace(pattern, ""):
            return f"the removal of {quoted(pattern.source)}"
        case Replace(pattern, content):
            return f"the replacement of {quoted(pattern.source)} with {quoted(content)}"
    return None


def _is_dummy_space(step: Step) -> bool:
    return isinstance(step, Prepend) and step.text in (" ", METASPACE)


def _escapes_spaces(step: Step) -> bool:
    return isinstance(step, Replace) and step.content == METASPACE


def _replacing(replacements: dict[Step, list[Step]]) -> Change:
    return editing_steps(lambda step: replacements.get(step, [step]))


def _adding_first(step: Step) -> Change:
    def apply(variant: Variant) -> Variant:
        return variant.with_spec(normalize=(step, *variant.tokenizer.spec.normalize))

    return apply


def _adding_before_the_split(step: Step) -> Change:
    return lambda variant: variant.with_spec(split=(step, *variant.tokenizer.spec.split))
