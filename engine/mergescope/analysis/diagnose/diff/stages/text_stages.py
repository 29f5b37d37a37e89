"""What happens to text before it is merged, in one form for every format.

Formats order and spell the same steps differently. Reading them into a `Front` also drops what only a runtime's
quirks tell apart, such as the treatment of invalid UTF-8.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import CharsMap, Lowercase, Pattern, Prepend, RepairUtf8, Replace, Spec, Split, Step, UnicodeForm

AT_METASPACES = Split(Pattern(METASPACE, "literal"), "merged_with_next")

_ESCAPE = Replace(Pattern(" ", "literal"), METASPACE)
_SQUEEZE = (Replace(Pattern(" {2,}"), " "), Replace(Pattern(r"\A | \z"), ""))
_WORDS = rf"[^\s{METASPACE}]+|{METASPACE}[^\s{METASPACE}]*"  # How tokenizer.json has T5's split.
# What a replacement does to spaces: trims the start (<), collapses runs (=) or trims the end (>).
_SQUEEZING = {
    (" {2,}", " "): "=",
    (" {2,}", METASPACE): "<=",  # The dummy space that follows takes the place of a leading one.
    (r"\A ", ""): "<",
    (r"\A | \z", ""): "<>",
    (r"\A\s+|\s+\z", ""): "<>",
    (r"\s+\z", ""): ">",
    (rf"[ {METASPACE}]+\z", ""): ">",
}
_FROM_NUL = r"\x00[\s\S]*"
# llama.cpp tells case apart in ASCII only.
_CASED_CLASSES = {
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]": r"(?:[^\P{L}a-z]|\p{M})",
    r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]": r"(?:[^\P{L}A-Z]|\p{M})",
}
_CASELESS = re.compile(r"\(\?i:((?:[a-z'|]|\[[a-z]+\])+)\)")
_LETTERS = re.compile(r"\[[a-z]+\]|[a-z]")


class Front(NamedTuple):
    changes: tuple[Step, ...] = ()  # The normalizer proper.
    squeezes: bool = False  # Spaces are trimmed, and runs of them become one.
    escapes: bool = False  # A space becomes ▁.
    dummy: Prepend | None = None
    cuts: tuple[Step, ...] = ()  # The splits, and any step that follows one.

    def on(self, tokenizer: Tokenizer) -> Tokenizer:
        """The tokenizer, with these steps for its own."""
        dummy = [replace(self.dummy, text=METASPACE if self.escapes else " ")] if self.dummy else []
        normalize = (*self.changes, *_SQUEEZE * self.squeezes, *[_ESCAPE] * self.escapes, *dummy)
        return tokenizer.replace(normalize=normalize, split=self.cuts)


def front_of(spec: Spec) -> Front:
    front = Front()
    for step in _without_idioms([*spec.normalize, *spec.split]):
        if front.cuts:
            front = front._replace(cuts=(*front.cuts, step))
        elif step == _SQUEEZE[1] and front == Front(front.changes):
            front = front._replace(squeezes=True)
        elif _replaces(step, " ", METASPACE):
            front = front._replace(escapes=True)
        elif isinstance(step, Prepend) and step.text in (" ", METASPACE) and not front.dummy:
            unless = "present" if step.unless == "present" and not front.squeezes else "empty"
            front = front._replace(dummy=Prepend(" ", unless, step.first_only))  # type: ignore[arg-type]
        elif isinstance(step, Split) or front != Front(front.changes):
            front = front._replace(cuts=(step,))
        else:
            front = front._replace(changes=(*front.changes, step))
    return front


def _without_idioms(steps: list[Step]) -> Iterator[Step]:
    """Each runtime's way of collapsing spaces becomes one marker, and its private housekeeping goes."""
    while steps:
        run = list(takewhile(_squeezing, steps))
        step = steps.pop(0)
        if isinstance(step, CharsMap) and step.data:
            yield CharsMap(step.data, "longest")
        if set("".join(map(_squeezing, run))) == set("<=>"):
            del steps[: len(run) - 1]
            yield _SQUEEZE[1]
        elif isinstance(step, Split) and step.pattern.source == _WORDS and steps and isinstance(steps[0], Prepend):
            yield from (_SQUEEZE[1], _ESCAPE, steps.pop(0), AT_METASPACES)
        elif not (isinstance(step, RepairUtf8 | CharsMap) or _replaces(step, _FROM_NUL, "")):
            yield step


def _squeezing(step: Step) -> str:
    if isinstance(step, CharsMap):
        return "<=" * step.squeeze
    return _SQUEEZING.get((step.pattern.source, step.content), "") if isinstance(step, Replace) else ""


def _replaces(step: Step | None, source: str, content: str) -> bool:
    return isinstance(step, Replace) and (step.pattern.source, step.content) == (source, content)


def comparable(step: Step, ascii_case: bool) -> Step:
    """A step at one Unicode version. With `ascii_case`, its pattern sees case as llama.cpp does."""
    if isinstance(step, UnicodeForm):
        return UnicodeForm(step.form, "16.0")
    if isinstance(step, Lowercase):
        return replace(step, unicode="16.0")
    if not isinstance(step, Split | Replace):
        return step
    source = step.pattern.source
    if ascii_case and step.pattern.syntax != "literal":
        source = _CASELESS.sub(lambda group: f"(?:{_LETTERS.sub(_both_cases, group[1])})", source)
        for cased, imitation in _CASED_CLASSES.items():
            source = source.replace(cased, imitation)
    return replace(step, pattern=Pattern(source, step.pattern.syntax))


def _both_cases(found: re.Match[str]) -> str:
    letters = found[0].strip("[]")
    return f"[{letters}{letters.upper()}]"
