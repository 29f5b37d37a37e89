"""Why some runtime's ids for a text are not the right ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from mergescope import limits
from mergescope.analysis.diagnose.explain.departure import first_wrong_step
from mergescope.analysis.diagnose.explain.ends import Cause
from mergescope.analysis.diagnose.explain.trials import reproductions
from mergescope.analysis.ids import parse_ids
from mergescope.analysis.inputs import Loadable, as_text, chips_of, opened
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table, Tone
from mergescope.report.prose import listed, parting

__all__ = ["Cause", "Explanation", "explain"]

Verdict = Literal["right", "explained", "unexplained"]

_TONES: dict[Verdict, Tone] = {"right": "good", "explained": "error", "unexplained": "warning"}
_BEFORE, _SHOWN = 6, 40


@dataclass(frozen=True)
class Explanation(Report):
    verdict: Verdict
    summary: str
    causes: tuple[Cause, ...]  # Together, they reproduce the ids exactly.
    alternatives: tuple[Cause, ...]  # Each gives the same ids for this text, in place of the first cause.
    position: int | None  # Of the first wrong id, counting from 0.
    step: str | None  # What should have happened there.
    text: str
    ids: list[int]
    right_ids: list[int]
    tokenizer: Tokenizer = field(repr=False)

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, _TONES[self.verdict], self.verdict.capitalize())
        if self.position is not None:
            yield f"The ids leave the right ones at position {self.position:,}, counting from 0. {self.step}"
        if self.alternatives:
            others = ", or ".join(cause.clause for cause in self.alternatives[:3])
            yield f"This text cannot tell that from a runtime that {others}. A longer one may."
        start = self.position - _BEFORE if self.position and self.position > _SHOWN - _BEFORE else 0
        rows = []
        for label, ids, wrong in zip(
            ("Right ids", "Your ids"), (self.right_ids, self.ids), parting(self.right_ids, self.ids), strict=True
        ):
            shown = ids[start : start + _SHOWN]
            span = f" {start:,} to {start + len(shown) - 1:,}" * (0 < len(shown) < len(ids))
            rows.append((label + span, chips_of(self.tokenizer, shown, range(wrong.start - start, wrong.stop - start))))
        yield Table(rows[: 1 if self.verdict == "right" else 2])


def explain(source: Loadable, text: str | bytes, ids: str | ArrayLike) -> Explanation:
    """Find the mistake that turns `text` into `ids`, which may be numbers or a string as it was printed."""
    tokenizer, given = opened(source), _as_list(ids)
    data = text if isinstance(text, bytes) else text.encode("utf-8", "surrogatepass")
    if len(data) > limits.MAX_EXPLAINED_BYTES:
        raise MergescopeError(
            f"The text has {len(data):,} bytes, and the limit for explaining ids is {limits.MAX_EXPLAINED_BYTES:,}. "
            "Encode just the part that goes wrong."
        )
    trace = tokenizer.trace(data)
    right = trace.ids.tolist()
    if given == right:
        return Explanation(
            "right", "These are the right ids.", (), (), None, None, as_text(data), given, right, tokenizer
        )
    accounts = reproductions(tokenizer, data, given)
    causes = min(accounts, key=len, default=[])
    others = (each[0] for each in accounts if each[1:] == causes[1:] and each[0] != causes[0])
    alternatives = tuple(dict.fromkeys(others))
    position = parting(right, given)[0].start
    summary = "None of the usual mistakes gives these ids."
    if causes:
        rival = next((f", or {each.clause}" for each in alternatives if each.code != causes[0].code), "")
        clauses = [causes[0].clause + rival, *(cause.clause for cause in causes[1:])]
        summary = f"The runtime {listed(clauses)}. That gives exactly these ids."
    step = first_wrong_step(tokenizer, trace, given, position)
    verdict: Verdict = "explained" if causes else "unexplained"
    return Explanation(
        verdict, summary, tuple(causes), alternatives, position, step, as_text(data), given, right, tokenizer
    )


def _as_list(ids: str | ArrayLike) -> list[int]:
    """A tensor prints only a few of its numbers, so it is first made a list."""
    return parse_ids(str(ids.tolist() if hasattr(ids, "tolist") else ids))
