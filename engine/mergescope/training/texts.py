"""What can be trained on: texts, files, a corpus, or a table of word counts; and the chunks that they come to."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral

import numpy as np

from mergescope import limits
from mergescope.corpus import Block, Corpus
from mergescope.errors import MergescopeError
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.counting import CountedChunks, count_chunks
from mergescope.progress import Progress
from mergescope.spec import Spec

Source = str | bytes | os.PathLike[str] | Corpus
TrainingTexts = Source | Iterable[Source] | Mapping[str, int]
Document = str | bytes | Iterator[bytes]  # A long file comes as an iterator over its blocks.

_MOST_WORDS = 10**15  # In a table, with their counts. Past this, a pair's count could be rounded.


def chunks_of(spec: Spec, texts: TrainingTexts, progress: Progress | None = None) -> CountedChunks:
    """The distinct chunks that a spec cuts the texts into. `progress` follows the reading of each corpus."""
    if isinstance(texts, Mapping):
        return checked(_chunks_of_table(spec, texts))
    return checked(count_chunks(spec, documents_of(texts, progress)))


def rereadable(texts: TrainingTexts) -> TrainingTexts:
    """The same texts, for work that reads them more than once. A generator or a pipe is read into memory."""
    if isinstance(texts, Corpus) and texts.size is None:
        return list(texts)
    return list(texts) if isinstance(texts, Iterator) else texts


def checked(chunks: CountedChunks) -> CountedChunks:
    """The same chunks. Raises if there are none, or too many to train on."""
    size = len(chunks.texts.data)
    if not size:
        raise MergescopeError("There is no text to train on. Give some, besides any special tokens.")
    if size > limits.MAX_TRAINING_BYTES:
        raise MergescopeError(
            f"The text's distinct chunks come to {size:,} bytes, and the limit is {limits.MAX_TRAINING_BYTES:,}. "
            "Train on a part of it, or with a recipe that splits it into words."
        )
    return chunks


def documents_of(texts: Source | Iterable[Source], progress: Progress | None = None) -> Iterator[Document]:
    """Each document in turn. One that is an iterator must be read to its end before the next is asked for.

    A `Corpus` keeps its own list of the rows that it left out. A bare path has nowhere to keep one, so it raises.
    """
    is_many = isinstance(texts, Iterable) and not isinstance(texts, str | bytes | Corpus)
    for text in texts if is_many else [texts]:  # type: ignore[union-attr]
        if isinstance(text, str | bytes):
            yield text
        elif isinstance(text, Corpus):
            yield from _documents_in(text, progress)
        elif isinstance(text, os.PathLike):
            corpus = Corpus(text)
            yield from _documents_in(corpus, progress)
            if corpus.malformed.count:
                raise MergescopeError(
                    f"{corpus.malformed.listed[0]}. Mend it, or train on a Corpus, which leaves out such rows."
                )
        else:
            raise MergescopeError(f"Training takes str, bytes, a Path or a Corpus, not {type(text).__name__}.")


def _documents_in(corpus: Corpus, progress: Progress | None) -> Iterator[Document]:
    def reported_blocks() -> Iterator[Block]:
        for block in corpus.blocks():
            yield block
            if progress:
                progress(corpus.position, corpus.size)

    def long_document(block: Block) -> Iterator[bytes]:
        yield from block.texts
        while block.unfinished:
            block = next(blocks)
            yield from block.texts

    blocks = reported_blocks()
    for block in blocks:
        if block.unfinished:
            yield long_document(block)
        else:
            yield from block.texts


def _chunks_of_table(spec: Spec, table: Mapping[str, int]) -> CountedChunks:
    """Each word is a document that occurs so many times."""
    for word, count in table.items():
        if not isinstance(word, str | bytes) or not isinstance(count, Integral) or count < 0:
            raise MergescopeError(f"A table gives each word a count from 0 up, not {word!r:.40}: {count!r:.20}.")
    if sum(count * len(word) for word, count in table.items()) > _MOST_WORDS:
        raise MergescopeError(f"The table's words come to more than {_MOST_WORDS:,} characters. Use smaller counts.")
    texts = count_chunks(spec, (word for word, count in table.items() if count)).texts
    index = Index.of(texts)
    weights = np.zeros(len(texts), np.int64)
    # The counter takes no weights, so each binary digit of the counts is a pass of its own.
    for bit in range(int(max(table.values(), default=0)).bit_length()):
        part = count_chunks(spec, (word for word, count in table.items() if count >> bit & 1))
        weights[index.find(part.texts)] += part.weights << bit
    return CountedChunks(texts, weights)
