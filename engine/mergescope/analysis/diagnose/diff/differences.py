"""A way in which two specs differ, with what is needed to look for a text that shows it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.search import Test
from mergescope.pipeline.tokenizer import Tokenizer

Stage = Literal["special", "normalize", "split", "merge", "wrap"]


class Difference(NamedTuple):
    stage: Stage
    cause: str  # A clause about A and B.
    batches: Iterable[Sequence[str]]  # Texts to try. They are read only until one shows the difference.
    matters: Test  # Whether this difference, with no other, changes a text's ids.
    exhaustive: bool = False  # True if a difference that matters for none of these texts matters for no text at all.
    cause_for: Callable[[str], str] | None = None  # Gives a more exact cause, once a text has shown the difference.
    topic: str | None = None  # Differences with one topic count as one cause, so a text for the first is enough.


def any_texts(tokenizer: Tokenizer, *likely: Sequence[str]) -> Iterator[Sequence[str]]:
    """Batches of texts to try: the likely ones, then short ones of every kind, then the tokens themselves."""
    yield from likely
    yield probes.short_texts()
    yield from probes.token_texts(tokenizer.spec.vocabulary.contents)


def and_more(count: int, wording: str = " and {:,} more") -> str:
    """What follows the one example of `count` things: 1 -> "", 3 -> " and 2 more"."""
    return wording.format(count - 1) if count > 1 else ""
