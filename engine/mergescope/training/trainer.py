"""Training from start to finish: count the chunks, learn the merges, assemble the tokenizer."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.spelling import METASPACE
from mergescope.kernels.tables.index import packed
from mergescope.pipeline.counting import count_chunks
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.strings import Strings
from mergescope.training.alphabet import BYTES, Spelled, in_bytes, in_characters
from mergescope.training.assembly import alphabet_start, assemble
from mergescope.training.merging import learn_merges
from mergescope.training.rules import Rule, rule_named

Document = str | bytes | os.PathLike[str]

DEFAULT_SIZE = 4096
_NO_MERGES = np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Training:
    tokenizer: Tokenizer
    rule: Rule
    first_merged: int  # Merge `r` made the token with id `first_merged + r`.
    leaders: NDArray[np.int64]  # Each merge's leading (left, right, count), the winner first. A count of 0 is padding.
    exhausted: bool  # No pair was left before the vocabulary was full.


def train(
    texts: Document | Iterable[Document],
    vocab_size: int = DEFAULT_SIZE,
    *,
    split: str = "gpt2",
    special_tokens: Iterable[str] = (),
    name: str = "trained",
    progress: Progress | None = None,
) -> Tokenizer:
    """Train BPE. The most frequent pair wins, and on a tie the smaller pair of ids, until no pair or no room is left.

    A `str` or `bytes` is text, and a `Path` is a file or folder to read. `vocab_size` counts every token. `split` is
    gpt2, llama3, id-pair, sentencepiece, none, or characters for a vocabulary with no merges. `progress` is called
    with the merges made and wanted.
    """
    return run_training(texts, vocab_size, split, special_tokens, name, progress).tokenizer


def run_training(
    texts: Document | Iterable[Document],
    vocab_size: int,
    split: str,
    special_tokens: Iterable[str] = (),
    name: str = "trained",
    progress: Progress | None = None,
    shown: int = 1,
) -> Training:
    """`train`, with a record of the `shown` leading pairs at each merge."""
    rule = rule_named(split)
    special = _special_texts(rule, special_tokens)
    _check_size(vocab_size, smallest_size(rule) + len(special), rule)
    start = alphabet_start(rule)
    room = int(vocab_size) - start - len(special)

    bare = assemble(rule, _least_alphabet(rule), _NO_MERGES, special, name)
    chunks, weights = count_chunks(replace(bare, split=rule.split), _documents(texts))
    alphabet, symbols, ends = _spelled(rule, _checked(chunks), weights, room)
    wanted = 0 if rule.scheme == "characters" else room - len(alphabet)
    lengths = np.array([len(symbol) for symbol in alphabet], np.int64)
    leaders = learn_merges(symbols, ends, weights, lengths, wanted, shown, progress)
    leaders[:, :, :2] += start

    spec = assemble(rule, alphabet, leaders[:, 0, :2], special, name)
    if exhausted := len(leaders) < wanted:
        note = f"No pair was left to merge, so training stopped at {len(spec.vocabulary):,} of {vocab_size:,} tokens."
        spec = replace(spec, about=replace(spec.about, notes=(note,)))
    return Training(Tokenizer(spec), rule, start + len(alphabet), leaders, exhausted)


def smallest_size(rule: Rule) -> int:
    """The tokens that exist before any merge, whatever the text."""
    return alphabet_start(rule) + max(len(_least_alphabet(rule)), 1)


def _least_alphabet(rule: Rule) -> list[bytes]:
    return {"scores": [METASPACE.encode()], "characters": []}.get(rule.scheme, BYTES)


def _spelled(rule: Rule, chunks: Strings, weights: NDArray[np.int64], room: int) -> Spelled:
    if rule.scheme in ("ranks", "id-pairs"):
        return in_bytes(chunks)
    return in_characters(chunks, weights, room, always=METASPACE if rule.scheme == "scores" else "")


def _documents(texts: Document | Iterable[Document]) -> Iterator[str | bytes]:
    for text in texts if isinstance(texts, Iterable) and not isinstance(texts, str | bytes) else [texts]:
        if isinstance(text, str | bytes):
            yield text
        elif isinstance(text, os.PathLike):
            from mergescope.corpus import Corpus

            corpus = Corpus(text)
            yield from corpus
            if corpus.malformed.count:
                raise MergescopeError(
                    f"{corpus.malformed.listed[0]}. Mend it, or use `mergescope train`, which leaves out such rows."
                )
        else:
            raise MergescopeError(f"Training takes str, bytes or a Path, not {type(text).__name__}.")


def _special_texts(rule: Rule, tokens: Iterable[str]) -> list[bytes]:
    texts = []
    for token in [tokens] if isinstance(tokens, str) else tokens:
        if not isinstance(token, str) or not 0 < len(token) <= 1000 or not token.isprintable():
            raise MergescopeError(f"{token!r:.60} cannot be a special token. Give a short name such as <|end|>.")
        texts.append(token.encode())
    return [text for text in dict.fromkeys(texts) if text not in rule.reserved]


def _check_size(size: int, smallest: int, rule: Rule) -> None:
    if not isinstance(size, Integral) or not smallest <= size <= limits.MAX_TOKENS:
        raise MergescopeError(
            f"The vocabulary size must be a whole number from {smallest:,} to {limits.MAX_TOKENS:,}, not {size!r:.20}. "
            f"It counts every token, and with the rule {rule.name!r} there are {smallest:,} before any merge."
        )


def _checked(chunks: Strings) -> Strings:
    size = int(chunks.lengths.sum())
    if not size:
        raise MergescopeError("There is no text to train on. Give some, besides any special tokens.")
    if size > limits.MAX_TRAINING_BYTES:
        raise MergescopeError(
            f"The text's distinct chunks come to {size:,} bytes, and the limit is {limits.MAX_TRAINING_BYTES:,}. "
            "Train on a part of it, or with a rule that splits it into words."
        )
    return packed(chunks)
