"""Mistakes that leave the text's own tokens alone: BOS, EOS, padding, truncation and an offset."""

from collections.abc import Iterator
from dataclasses import dataclass

from mergescope.analysis.inputs import name_of
from mergescope.analysis.vocabulary import is_marker
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed

_MOST_ADDED = 3


@dataclass(frozen=True)
class Cause:
    code: str
    clause: str  # What the runtime did.


def accounted(tokenizer: Tokenizer, body: list[int], given: list[int], shifted: bool = False) -> list[Cause] | None:
    """The fewest such mistakes that turn `body`, rightly wrapped, into `given`, or None. `shifted` allows an offset."""
    return min(_accounts(tokenizer, body, given, shifted), key=len, default=None)


def _accounts(tokenizer: Tokenizer, body: list[int], given: list[int], shifted: bool) -> Iterator[list[Cause]]:
    wrap, roles = tokenizer.spec.wrap, tokenizer.spec.roles
    markers = is_marker(tokenizer.spec.vocabulary)
    spare = len(given) - len(body)
    for start in {*range(_MOST_ADDED + 1), spare - len(wrap.after)}:
        if not 0 <= start <= spare:
            continue
        before, middle, after = given[:start], given[start : start + len(body)], given[start + len(body) :]
        # Any one id is off by some constant, so it takes two to show an offset.
        offset = middle[0] - body[0] if shifted and len({*body}) > 1 else 0
        if any(b - a != offset for a, b in zip(body, middle, strict=True)):
            continue
        causes = [Cause("offset", f"gave ids that are {abs(offset)} too {'high' if offset > 0 else 'low'}")]
        for shift in {0, offset}:
            first, last = ([i - shift for i in end] for end in (before, after))
            if all(i in roles.values() or (0 <= i < len(markers) and markers[i]) for i in {*first, *last}):
                yield [
                    *causes * bool(offset),
                    *_at_end(tokenizer, "bos", "before", list(wrap.before), first),
                    *_at_end(tokenizer, "eos", "after", list(wrap.after), last),
                ]


def truncation(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[list[Cause]]:
    before, after = tokenizer.spec.wrap.before, tokenizer.spec.wrap.after
    for ending in (), after:
        kept = len(given) - len(before) - len(ending)
        if 1 < kept < len(body) and given == [*before, *body[:kept], *ending]:
            yield [Cause("truncated", f"cut the ids off after {len(given):,}")]


def _at_end(tokenizer: Tokenizer, code: str, place: str, right: list[int], given: list[int]) -> Iterator[Cause]:
    def names(ids: list[int]) -> str:
        return listed(name_of(tokenizer, i) for i in dict.fromkeys(ids))

    if given == right:
        return
    surplus = [i for i in given if i not in right] or given[len(right) :]
    if not given:
        yield Cause(code, f"did not add {names(right)} {place} the text")
    elif len(surplus) > 1 and len({*surplus}) == 1 and len(given) == len(right) + len(surplus):
        yield Cause("padding", f"padded the ids with {len(surplus):,} × {names(surplus)}")
    elif right and given == right * 2:
        yield Cause(code, f"added {names(right)} twice")
    else:
        yield Cause(code, f"added {names(given)} {place} the text{f', in place of {names(right)}' * bool(right)}")
