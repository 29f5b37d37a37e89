"""Everything in which a target's answers differ from one way of encoding, counted over all the answers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from mergescope.analysis.diagnose.mistakes.shrinking import mismatched_spans
from mergescope.analysis.diagnose.mistakes.variant import Variant
from mergescope.errors import MergescopeError
from mergescope.pipeline.trace.result import Cause

_MOST_SPANS = 20_000
_MOST_SPANS_IN_A_TEXT = 2000


class Differences:
    def __init__(self, variant: Variant, answers: Mapping[str, list[int]], expected: Mapping[str, list[int]]) -> None:
        """`expected` has the variant's ids for each text that the target answered otherwise."""
        wrap = replace(variant.tokenizer.spec.wrap, before=variant.before, after=variant.after)
        self.tokenizer = variant.tokenizer.replace(wrap=wrap)  # The nearest to the variant that a spec can come.
        self.answers = answers
        self.expected = expected

    @cached_property
    def spans(self) -> list[tuple[str, range]]:
        """Each text with the characters of each mismatch in it."""

        def all_spans() -> Iterator[tuple[str, range]]:
            for text, ours in self.expected.items():
                spans = mismatched_spans(self.tokenizer, text, ours, self.answers[text])
                yield from ((text, span) for span in islice(spans, _MOST_SPANS_IN_A_TEXT))

        return list(islice(all_spans(), _MOST_SPANS))

    @cached_property
    def given(self) -> Counter[int]:
        """How often the target gave each id."""
        counts: Counter[int] = Counter()
        for ids in self.answers.values():
            counts.update(ids)
        return counts

    @cached_property
    def never_built(self) -> list[int]:
        """The tokens that the target left out every time that the variant has them, whole-chunk lookups aside."""
        shortfall: Counter[int] = Counter()
        looked_up: Counter[int] = Counter()
        for text, ours in self.expected.items():
            shortfall.update(ours)
            shortfall.subtract(self.answers[text])
        for text in self.answers if getattr(self.tokenizer.spec.model, "whole_chunks", "") == "always" else ():
            with suppress(MergescopeError):
                trace = self.tokenizer.trace(text)
                looked_up.update(trace.ids[trace.causes == Cause.WHOLE_CHUNK].tolist())
        return sorted(
            token for token, count in shortfall.items() if count > 0 and self.given[token] <= looked_up[token]
        )

    @cached_property
    def characters(self) -> list[str]:
        """The characters that went wrong every time that they were sent, and more than once."""
        wrong: Counter[str] = Counter()
        for text, span in self.spans:
            wrong.update(text[span.start : span.stop])
        cut_short = len(self.spans) == _MOST_SPANS
        sent: Counter[str] = Counter()
        for text in dict.fromkeys(text for text, _ in self.spans) if cut_short else self.answers:
            sent.update(text)
        return sorted(character for character, count in wrong.items() if count >= sent[character] > 1)

    @cached_property
    def never_spelled(self) -> list[str]:
        """The characters that the variant's ids spell, and the target's never do."""
        tokenizer = self.tokenizer
        if not all(0 <= i < tokenizer.vocab_size for ids in (self.given, *self.expected.values()) for i in ids):
            return []
        ours = {character for ids in self.expected.values() for character in tokenizer.decode(ids)}
        return sorted(ours.difference(*map(tokenizer.decode, self.answers.values())))

    @cached_property
    def renumbered(self) -> dict[int, int] | None:
        """The id that the target gives in place of each id that it gets wrong, if that is all that is wrong."""
        numbers: dict[int, int] = {}
        for text, ours in self.expected.items():
            theirs = self.answers[text]
            if len(ours) != len(theirs):
                return None
            for our_id, their_id in zip(ours, theirs, strict=True):
                if numbers.setdefault(our_id, their_id) != their_id:
                    return None
        return {our_id: their_id for our_id, their_id in numbers.items() if our_id != their_id}
