"""Tokenizers side by side: on a text, across languages, on a corpus, and as vocabularies."""

from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike

from mergescope.analysis.compare.alignment import align
from mergescope.analysis.compare.comparison import Comparison
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.statistics import DEFAULT_CONTEXT
from mergescope.analysis.inputs import Loadable, opened
from mergescope.corpus import Corpus, Documents, Source
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress

__all__ = ["Comparison", "Corpus", "compare"]


def compare(
    tokenizers: "Iterable[Loadable] | Mapping[str, Loadable]",
    *,
    text: str | bytes | None = None,
    corpus: Corpus | Source | Iterable[Source] | None = None,
    documents: Iterable[str | bytes] | None = None,
    context: int = DEFAULT_CONTEXT,
    parse_special: bool = True,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Compare tokenizers, or anything that `load` takes. The keys of a mapping name them.

    `text` is lined up token by token. `corpus`, which is paths or a `Corpus`, or else `documents`, which are the
    texts themselves, is streamed and counted. `progress(done, total)` may raise to stop that.
    """
    if corpus is not None and documents is not None:
        raise MergescopeError("Give a corpus or documents, not both. The statistics of two comparisons can be added.")
    if context < 1 or (threads is not None and threads < 1):
        raise MergescopeError("The context size and the number of threads must be 1 or more.")
    if documents is not None:
        corpus = Documents(documents)
    elif corpus is not None and not isinstance(corpus, Corpus):
        corpus = Corpus(corpus)
    named = _named(tokenizers)
    alignment = None if text is None else align(named, text, parse_special)
    if corpus is None:
        return Comparison(named, alignment, None, context)
    statistics = count(named, corpus, parse_special=parse_special, threads=threads, progress=progress)
    return Comparison(named, alignment, statistics, context)


def _named(sources: "Iterable[Loadable] | Mapping[str, Loadable]") -> dict[str, Tokenizer]:
    if isinstance(sources, Mapping):
        named = {str(name): opened(source) for name, source in sources.items()}
    else:
        single = isinstance(sources, str | PathLike | Tokenizer)
        tokenizers = [opened(source) for source in ([sources] if single else sources)]  # type: ignore[arg-type]
        named = dict(zip(_distinct_names(tokenizers), tokenizers, strict=True))
    if not named:
        raise MergescopeError("There is nothing to compare. Give some tokenizers.")
    return named


def _distinct_names(tokenizers: list[Tokenizer]) -> list[str]:
    """Those with one name, such as a GGUF and its original, are told apart by format, or else by position."""
    names = [tokenizer.name for tokenizer in tokenizers]
    for marks in ([tokenizer.spec.about.format for tokenizer in tokenizers], range(1, len(names) + 1)):
        uses = Counter(names)
        names = [
            f"{tokenizer.name} ({mark})" if uses[name] > 1 else name
            for tokenizer, name, mark in zip(tokenizers, names, marks, strict=True)
        ]
    return names
