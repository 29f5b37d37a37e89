"""A way in which two specs differ, with what is needed to look for a text that shows it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.search import Test
from mergescope.pipeline.tokenizer import Tokenizer

Stage = Literal["special", "normalize", "split", "merge", "wrap"]


class Suspect(NamedTuple):
    stage: Stage
    cause: str  # A clause about A and B.
    batches: Iterable[Sequence[str]]  # Texts to try, read only until one works.
    matters: Test  # Whether this difference, with no other, changes a text's ids.
    exhaustive: bool = False  # If it matters for none of the texts, it matters for no text at all.
    retold: Callable[[str], str] | None = None  # The cause, more exactly, given a text that shows it.
    topic: str | None = None  # Suspects with one topic are one cause, so a witness for the first serves for all.


def any_texts(tokenizer: Tokenizer, *likely: Sequence[str]) -> Iterator[Sequence[str]]:
    yield from likely
    yield probes.short_texts()
    yield from probes.token_texts(tokenizer.spec.vocabulary.contents)
