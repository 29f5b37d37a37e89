"""Finds a text that tells two accounts of the same ids apart."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from mergescope.analysis.diagnose.mistakes import telling_texts
from mergescope.analysis.diagnose.mistakes.shrinking import mismatched_spans, shrink
from mergescope.analysis.diagnose.mistakes.variant import Variant
from mergescope.analysis.diagnose.probes import valid_texts
from mergescope.pipeline.tokenizer import Tokenizer

_MOST_ADDED_TOKENS = 300
_SAMPLED_TOKENS = 3000
_COMPARED_SPANS = 50
_SHORT_ENOUGH = 16


class Separator:
    """Holds the texts to try, which are long and are made only when they are needed."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def text_between(self, first: Variant, second: Variant) -> str | None:
        """A short text to which the two give different ids, or None if none of the texts tried does."""

        def separates(text: str) -> bool:
            ours = first.encode(text)
            theirs = second.encode(text)
            return ours is not None and theirs is not None and ours != theirs

        found = []
        for text in filter(separates, self._texts()):
            spans = mismatched_spans(self._tokenizer, text, first.encode(text) or [], second.encode(text) or [])
            found.append(shrink(text, separates, sorted(islice(spans, _COMPARED_SPANS), key=len)[:3]))
            if len(found[-1]) <= _SHORT_ENOUGH:
                break
        return min(found, key=len, default=None)

    def _texts(self) -> Iterator[str]:
        """The texts that are easiest to type come first."""
        yield from self._plain_texts
        yield from telling_texts.EDGES
        yield from self._rare_texts

    @cached_property
    def _plain_texts(self) -> list[str]:
        tokens = telling_texts.added_token_texts(self._tokenizer.spec)[:_MOST_ADDED_TOKENS]
        contexts = [text for token in tokens[:3] for text in telling_texts.in_and_out_of_context(token)]
        groups = (telling_texts.ordinary_texts(), telling_texts.split_cases(), telling_texts.runs(), contexts, tokens)
        return [" ".join(group) for group in groups]

    @cached_property
    def _rare_texts(self) -> list[str]:
        spec = self._tokenizer.spec
        step = max(len(spec.vocabulary) // _SAMPLED_TOKENS, 1)
        groups = (
            valid_texts(spec.vocabulary.contents.take(slice(None, None, step))),
            telling_texts.each_byte()[1:],
            telling_texts.class_borders(spec, telling_texts.unicode_version(spec)),
            telling_texts.normalizer_cases(spec),
        )
        return [" ".join(group).replace("\0", "") for group in groups]
