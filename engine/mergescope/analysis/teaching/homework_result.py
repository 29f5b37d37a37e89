"""The verdict on a student's merges, and its report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table


@dataclass(frozen=True)
class CountedPair:
    """A pair at the step where the lists part. Its parts are written as `display.visible` shows them."""

    left: str
    right: str
    count: int
    score: float  # For BPE it is the count.


@dataclass(frozen=True)
class Reason:
    code: str  # tie-rule, overlaps, stale-counts, across-chunks, special-tokens, other-split, word-counts, ...
    explanation: str
    merges_explained: int  # The last of the student's merges that this mistake gives.


@dataclass(frozen=True)
class Homework(Report):
    """The result of `check_homework`."""

    verdict: Literal["right", "departs"]
    recipe: str
    merges: int  # In the student's list.
    step: int | None = None  # The first merge that departs, counted from 1.
    given: CountedPair | None = None  # The student's merge at that step,
    expected: CountedPair | None = None  # and the recipe's. None if the recipe has stopped by then.
    leaders: tuple[CountedPair, ...] = ()  # The best pairs at that step.
    reasons: tuple[Reason, ...] = ()  # Each mistake that gives as much of the list as any does.
    examined: tuple[int, int] = (0, 0)  # The first and the last merge that the reasons were tested on.

    @property
    def summary(self) -> str:
        if self.given is None:
            subject = "The one merge is" if self.merges == 1 else f"All {self.merges:,} merges are"
            return f"{subject} right for the recipe {self.recipe}."
        theirs = f"Merge {self.step:,} of {self.merges:,} departs: you have {_quoted(self.given)}"
        if self.expected is None:
            return f"{theirs}, but the recipe {self.recipe} has stopped by then."
        return f"{theirs}, and the recipe {self.recipe} gives {_quoted(self.expected)}."

    def blocks(self) -> Iterator[Block]:
        yield Heading("Right", "good", "checked") if self.given is None else Heading("Not yet", "error", "departs")
        yield self.summary
        if self.given is None:
            return
        yield Heading(f"The counts before merge {self.step:,}")
        yield self._counts_table(self.given)
        yield Heading("The likely reason")
        yield from self._reason_blocks()

    def _counts_table(self, given: CountedPair) -> Table:
        pairs = list(dict.fromkeys([*self.leaders, given]))
        has_scores = any(pair.score != pair.count for pair in pairs)
        rows = []
        for pair in pairs:
            remark = "yours" if pair == given else "the recipe's" if pair == self.expected else ""
            score = [f"{pair.score:.4g}"] if has_scores else []
            rows.append([_quoted(pair), f"{pair.count:,}", *score, remark])
        return Table(rows, ["Pair", "Count", *(["Score"] if has_scores else []), ""])

    def _reason_blocks(self) -> Iterator[Block]:
        if not self.reasons:
            yield "None of the usual mistakes gives your list. Compare your own counts at this step with those above."
            return
        explained = self.reasons[0].merges_explained
        first, last = self.examined
        if first == 1 and explained == self.merges:
            evidence = f"all {explained:,} of your merges" if explained > 1 else "your merge"
        elif explained == last:
            evidence = f"your merges {first:,} to {last:,}, which are those that it was tested on"
        else:
            evidence = f"your merges {first:,} to {explained:,} but not the next, so it is not the whole story"
        if len(self.reasons) == 1:
            yield f"{self.reasons[0].explanation} This mistake gives {evidence}."
        else:
            yield f"Each of these mistakes gives {evidence}. A longer list or text would tell them apart."
            yield from (reason.explanation for reason in self.reasons)


def _quoted(pair: CountedPair) -> str:
    """For a report's prose, in which a backtick would end the code."""
    return " + ".join(f"`{part.replace('`', '‹60›')}`" for part in (pair.left, pair.right))
