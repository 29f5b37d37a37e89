"""Each step is a pass over the text, so steps that provably do nothing are dropped, and some neighbours are fused."""

from collections.abc import Iterable

from mergescope.formats.huggingface.parts.steps import WHITESPACE_SPLIT, escaped
from mergescope.spec import Pattern, Prepend, Replace, Split, Step


def fewer_steps(before: tuple[Step, ...], steps: Iterable[Step]) -> tuple[Step, ...]:
    """Steps that cut and change any text just as `steps` do, once `before` have run."""
    kept: list[Step] = []
    for step in steps:
        match step:
            case Replace(Pattern(source, "literal")) | Split(Pattern(source, "literal"), invert=False) if _is_gone(
                source, [*before, *kept]
            ):
                pass
            case Split(Pattern(mark, "literal"), "merged_with_next", False) if (
                len(mark) == 1 and not mark.isspace() and kept[-2:] == [WHITESPACE_SPLIT, Prepend(mark, "present")]
            ):
                # T5's way. Cutting at the marks first changes nothing, since what follows a cut has its mark.
                mark = escaped(mark)
                kept[-2] = Split(Pattern(rf"[^\s{mark}]+|{mark}[^\s{mark}]*", "oniguruma"), "removed", invert=True)
            case _:
                kept.append(step)
    return tuple(kept)


def _is_gone(text: str, steps: list[Step]) -> bool:
    """Whether the steps surely leave no space for `text` to match."""
    if " " not in text:
        return False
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
