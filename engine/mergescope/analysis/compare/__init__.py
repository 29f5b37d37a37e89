"""Tokenizers side by side: on a text, across languages, on a corpus, and as vocabularies."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from os import PathLike

from mergescope.analysis.compare.alignment import align
from mergescope.analysis.compare.comparison import Comparison
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.fairness import check_baseline, grouped_by_language, parity
from mergescope.analysis.compare.prices import Price, prices_by_name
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
    baseline: str | None = None,
    price: Price | None = None,
    context: int = DEFAULT_CONTEXT,
    parse_special: bool = True,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Compares tokenizers, or anything that `load` takes, and returns a `Comparison`. A mapping's keys name them.

    `text` is lined up token by token. `corpus` is paths or a `Corpus`, and `documents` is the texts themselves.
    Either is streamed and counted. With none of the three, sample passages and the vocabularies are compared.

    `baseline` names the group of a parallel corpus that the other languages are held against.
    `price` is for a million tokens: one for all, one for each tokenizer, or a mapping from their names.
    `context` is the number of tokens that a document should fit in.
    `executor`, such as a process pool or Dask's, counts the corpus's files on its workers.
    `progress(done, total)` is called as counting goes on, and may raise to stop it.
    """
    if corpus is not None and documents is not None:
        raise MergescopeError("Give a corpus or documents, not both. The statistics of two comparisons can be added.")
    if corpus is None and (baseline is not None or executor is not None):
        raise MergescopeError("A baseline and an executor are for a corpus of files. Give one.")
    if price is not None and text is None and corpus is None and documents is None:
        raise MergescopeError("A price is for a text or a corpus. Give one.")
    if context < 1 or (threads is not None and threads < 1):
        raise MergescopeError("The context size and the number of threads must be 1 or more.")
    if documents is not None:
        corpus = Documents(documents)
    elif corpus is not None and not isinstance(corpus, Corpus):
        corpus = Corpus(corpus)
    named = _named(tokenizers)
    prices = prices_by_name(list(named), price)
    alignment = None if text is None else align(named, text, parse_special)
    if corpus is None:
        return Comparison(named, alignment, prices=prices)
    if baseline is not None:
        corpus = grouped_by_language(corpus)
        check_baseline(baseline, corpus)
    statistics = count(
        named, corpus, parse_special=parse_special, threads=threads, executor=executor, progress=progress
    )
    fairness = None if baseline is None else parity(statistics, baseline)
    return Comparison(named, alignment, statistics, context, fairness, prices)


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
