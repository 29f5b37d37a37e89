"""Each step is a pass over the text, so steps that provably do nothing are dropped, and some neighbours are fused."""

from collections.abc import Iterable

from mergescope.formats.huggingface.parts.steps import WHITESPACE_SPLIT, escaped
from mergescope.spec import Pattern, Prepend, Replace, Split, Step


def fewer_steps(before: tuple[Step, ...], steps: Iterable[Step]) -> tuple[Step, ...]:
    """Return steps that cut and change any text just as `steps` do, given that `before` have already run."""
    kept: list[Step] = []
    for step in steps:
        if _has_nothing_to_match(step, [*before, *kept]):
            continue
        if fused := _fused_split(step, kept):
            kept[-2] = fused
        else:
            kept.append(step)
    return tuple(kept)


def _has_nothing_to_match(step: Step, earlier: list[Step]) -> bool:
    """Whether the step looks for a text with a space in it, after the earlier steps have removed every space."""
    match step:
        case Replace(Pattern(source, "literal")) | Split(Pattern(source, "literal"), invert=False):
            return " " in source and _leave_no_space(earlier)
    return False


def _fused_split(step: Step, earlier: list[Step]) -> Split | None:
    """Return one split that does the work of both `step` and `earlier[-2]`, or None if there is none.

    T5 splits at whitespace, puts ▁ before each word that lacks it, and then splits before each ▁. The last split can
    join the first, because each part that it cuts off already starts with ▁.
    """
    match step:
        case Split(Pattern(mark, "literal"), "merged_with_next", invert=False):
            if len(mark) == 1 and not mark.isspace() and earlier[-2:] == [WHITESPACE_SPLIT, Prepend(mark, "present")]:
                mark = escaped(mark)
                return Split(Pattern(rf"[^\s{mark}]+|{mark}[^\s{mark}]*", "oniguruma"), "removed", invert=True)
    return None


def _leave_no_space(steps: list[Step]) -> bool:
    """Whether it is certain that no text has a space left after these steps."""
    for step in reversed(steps):
        match step:
            case Replace(_, added) | Prepend(added) if " " in added:
                return False
            case Replace(Pattern(" ", "literal")):
                return True
            case Split() if step == WHITESPACE_SPLIT:
                return True
            case Replace() | Prepend() | Split():
                pass
            case _:
                return False
    return False
