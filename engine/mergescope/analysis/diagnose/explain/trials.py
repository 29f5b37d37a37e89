"""Tries mistakes, alone and then in pairs, until one gives some ids."""

from collections.abc import Iterator
from itertools import combinations

from mergescope.analysis.diagnose.explain.ends import Cause, accounted, truncation
from mergescope.analysis.diagnose.explain.mistakes import Mistake, Run, mistakes
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer

_CUTTING = ("split", "merge")  # These groups cut the text elsewhere, but spell the same.
_MOST_PAIRED = 8


def reproductions(tokenizer: Tokenizer, text: bytes, given: list[int]) -> list[list[Cause]]:
    """The ways to get `given` with the fewest mistakes in the text's own tokens: none, one or two."""
    trials = _Trials(tokenizer, text, given)
    if causes := accounted(tokenizer, trials.right, given, shifted=True):
        return [causes]
    possible = mistakes(tokenizer)
    cutting = [mistake for mistake in possible if mistake.group in _CUTTING]
    rewriting = trials.each([mistake for mistake in possible if mistake.group not in _CUTTING])
    # Cutting mistakes are many and slow, so they are tried only where the text is already spelled as given.
    recut = trials.each(cutting) if trials.spells_given(trials.right) else {}
    trials.found += truncation(tokenizer, trials.right, given)
    for first, second in _pairs(trials, rewriting, cutting, list(recut.values())):
        if trials.found:
            break
        trials.attempt(first, second)
    return trials.found


class _Trials:
    def __init__(self, tokenizer: Tokenizer, text: bytes, given: list[int]) -> None:
        self.tokenizer, self.given, self.start = tokenizer, given, Run(tokenizer, text)
        self.right = self.start.ids()
        self.found: list[list[Cause]] = []

    def attempt(self, *tried: Mistake) -> list[int]:
        run = self.start
        try:
            for mistake in tried:
                run = mistake.apply(run)
            ids = run.ids()
        except MergescopeError:
            return self.right
        if ids != self.right and (rest := accounted(self.tokenizer, ids, self.given)) is not None:
            self.found.append([*(Cause(mistake.code, mistake.clause) for mistake in tried), *rest])
        return ids

    def each(self, possible: list[Mistake]) -> dict[tuple[int, ...], Mistake]:
        """Try each alone. Of those that do the same to this text, the first is returned, under its ids."""
        distinct: dict[tuple[int, ...], Mistake] = {}
        for mistake in possible:
            if not (self.found and mistake.rare):
                distinct.setdefault(tuple(self.attempt(mistake)), mistake)
        distinct.pop(tuple(self.right), None)
        return distinct

    def spells_given(self, ids: list[int]) -> bool:
        if not all(0 <= i < self.tokenizer.vocab_size for i in self.given):
            return False
        first, second = (self.tokenizer.decode_bytes(each, skip_special=True) for each in (ids, self.given))
        return first.lstrip(b" ") == second.lstrip(b" ")


def _pairs(
    trials: _Trials, rewriting: dict[tuple[int, ...], Mistake], cutting: list[Mistake], recut: list[Mistake]
) -> Iterator[tuple[Mistake, Mistake]]:
    for pool in list(rewriting.values()), recut[:_MOST_PAIRED]:
        yield from ((first, second) for first, second in combinations(pool, 2) if first.group != second.group)
    for ids, first in rewriting.items():
        if trials.spells_given(list(ids)):
            yield from ((first, second) for second in cutting if not second.rare)
