"""Rewrites the steps of two different programs so that only their files' settings tell them apart.

Each rewrite here hides a real difference on unusual text, which `quirks` then reports. So none of them is applied to
two tokenizers that the same program runs.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from mergescope.analysis.diagnose.diff.stages.text_stages import (
    SPLIT_AT_METASPACES,
    SQUEEZE_SPACES,
    TextStages,
    text_stages_of,
)
from mergescope.formats.spelling import ESCAPE_SPACES, METASPACE
from mergescope.patterns import equivalent
from mergescope.spec import (
    LLAMA_CPP_RUNTIMES,
    CharsMap,
    Idiom,
    Lowercase,
    Pattern,
    Prepend,
    Replace,
    Spec,
    Split,
    Step,
    UnicodeForm,
)

_ALL_SQUEEZING = {"trims start", "collapses runs", "trims end"}
# The replacements with which a tokenizer.json imitates SentencePiece's squeezing: pattern, content, and what it does.
_SQUEEZING_REPLACEMENTS = (
    (" {2,}", " ", {"collapses runs"}),
    (" {2,}", METASPACE, {"collapses runs", "trims start"}),  # The dummy space takes the place of a leading one.
    (r"\A ", "", {"trims start"}),
    (r"\A | \z", "", {"trims start", "trims end"}),
    (r"\A\s+|\s+\z", "", {"trims start", "trims end"}),
    (r"\s+\z", "", {"trims end"}),
    (rf"[ {METASPACE}]+\z", "", {"trims end"}),
)
# T5's tokenizer.json squeezes by splitting at whitespace, and then puts a ▁ before each word.
_DUMMY = Prepend(METASPACE, "present")
_SPLIT_INTO_WORDS = Split(Pattern(rf"[^\s{METASPACE}]+|{METASPACE}[^\s{METASPACE}]*", "oniguruma"), "removed", True)

# llama.cpp tells upper from lower case in ASCII only, so it writes these classes another way.
_CASED_CLASSES = {
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]": r"(?:[^\P{L}a-z]|\p{M})",
    r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]": r"(?:[^\P{L}A-Z]|\p{M})",
}
_CASELESS_GROUP = re.compile(r"\(\?i:((?:[a-z'|]|\[[a-z]+\])+)\)")
_LETTERS = re.compile(r"\[[a-z]+\]|[a-z]")


def stages_without_idioms(steps: Sequence[Step], both: tuple[Spec, Spec]) -> TextStages:
    """One side's steps, without the habits of either side's program."""
    steps = [step for step in steps if _idiom(step) != "stop-at-nul"]
    if any(_idiom(step) == "squeeze-spaces" for spec in both for step in spec.normalize):
        steps = list(_with_one_squeezing_step(steps))
    steps = [step for step in steps if not isinstance(step, CharsMap) or step.data]
    ascii_case = any(spec.about.runtime in LLAMA_CPP_RUNTIMES for spec in both)
    stages = text_stages_of(common_form(step, ascii_case) for step in steps)
    if stages.squeezes and stages.dummy:
        # Once spaces are squeezed, no text starts with one, so there is no need to look before adding the dummy.
        return stages._replace(dummy=replace(stages.dummy, unless="empty"))
    return stages


def _idiom(step: Step) -> Idiom | None:
    return step.idiom if isinstance(step, Replace) else None


def _with_one_squeezing_step(steps: Sequence[Step]) -> Iterator[Step]:
    """Neighbouring steps that together trim and collapse spaces become SQUEEZE_SPACES."""
    position = 0
    while position < len(steps):
        step = steps[position]
        following = list(steps[position + 1 : position + 2])
        effects = list(takewhile(bool, map(_squeezing_effects, steps[position:])))
        if set().union(*effects) == _ALL_SQUEEZING:
            if isinstance(step, CharsMap):
                yield step
            yield SQUEEZE_SPACES
            position += len(effects)
        elif isinstance(step, Split) and following == [_DUMMY] and equivalent(_SPLIT_INTO_WORDS, step):
            yield from (SQUEEZE_SPACES, ESCAPE_SPACES, _DUMMY, SPLIT_AT_METASPACES)
            position += 2
        else:
            yield step
            position += 1


def _squeezing_effects(step: Step) -> set[str]:
    if isinstance(step, CharsMap) and step.squeeze:
        return {"collapses runs", "trims start"}
    if not isinstance(step, Replace):
        return set()
    for source, content, effects in _SQUEEZING_REPLACEMENTS:
        if step.content == content and equivalent(_matches(Pattern(source, "oniguruma")), _matches(step.pattern)):
            return effects
    return set()


def _matches(pattern: Pattern) -> Split:
    """Two patterns match the same text if removing their matches gives the same pieces."""
    return Split(pattern, "removed")


def common_form(step: Step, ascii_case: bool) -> Step:
    """A step at one Unicode version. With `ascii_case`, its pattern sees case as llama.cpp does."""
    if step is SQUEEZE_SPACES:
        return step
    if isinstance(step, Prepend):  # Programs differ on empty and on blank text.
        return Prepend(step.text, "present" if step.unless == "present" else "empty", step.first_only)
    if isinstance(step, CharsMap):
        return CharsMap(step.data, "longest")
    if isinstance(step, UnicodeForm | Lowercase):
        return replace(step, unicode="16.0")
    if not isinstance(step, Split | Replace):
        return step
    source = step.pattern.source
    if ascii_case and isinstance(step, Split) and step.pattern.syntax != "literal":
        source = _CASELESS_GROUP.sub(lambda group: f"(?:{_LETTERS.sub(_both_cases, group[1])})", source)
        for cased, imitation in _CASED_CLASSES.items():
            source = source.replace(cased, imitation)
    return replace(step, pattern=Pattern(source, step.pattern.syntax))


def _both_cases(found: re.Match[str]) -> str:
    """`s` -> `[sS]`, and `[st]` -> `[stST]`."""
    letters = found[0].strip("[]")
    return f"[{letters}{letters.upper()}]"
