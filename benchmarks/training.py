"""python -m benchmarks.training FILE...: train byte-level BPE with GPT-2's split, against each installed trainer."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import mergescope
from benchmarks.__main__ import EXISTING
from benchmarks.timing import print_table, race
from mergescope.formats.spelling import unspell
from mergescope.strings import Strings


class Trainer(NamedTuple):
    train: Callable[[bytes, int], Any]
    tokens: Callable[[Any], set[bytes]]  # Never timed.


def _ours(data: bytes, size: int) -> Any:
    return mergescope.train(data, size)


def _gigatoken(data: bytes, size: int) -> Any:
    import gigatoken

    return gigatoken.train_bpe(data, size, [])


def _tokenizers(data: bytes, size: int) -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    # It shares out work by document. Before a newline that ends a word, a cut changes no chunk.
    cuts = [0, *(max(data.find(b".\n", at), 0) + 1 for at in range(1 << 16, len(data), 1 << 16)), len(data)]
    cuts = np.unique(np.maximum.accumulate(cuts)).tolist()
    tokenizer.train_from_iterator((data[a:b].decode() for a, b in pairwise(cuts)), trainer)
    return tokenizer


def _installed() -> Iterator[tuple[str, Trainer]]:
    yield "mergescope", Trainer(_ours, lambda made: set(made.spec.vocabulary.contents))
    if find_spec("gigatoken"):
        yield f"gigatoken {version('gigatoken')}", Trainer(_gigatoken, lambda made: set(made[0].values()))
    if find_spec("tokenizers") and find_spec("tokenizers.trainers"):  # Version 1.0 does not train.
        yield (
            f"tokenizers {version('tokenizers')}",
            Trainer(_tokenizers, lambda made: set(unspell(Strings.of(map(str.encode, made.get_vocab()))))),
        )


def _rows(path: Path, size: int, rounds: int) -> Iterator[list[str]]:
    data, trainers = path.read_bytes(), dict(_installed())
    tokens = {name: trainer.tokens(trainer.train(data, size)) for name, trainer in trainers.items()}
    seconds = race({name: partial(partial, trainer.train, data, size) for name, trainer in trainers.items()}, rounds)
    for name, taken in seconds.items():
        # The libraries number the bytes differently, so ties fall differently and a few rare tokens differ.
        shared = len(tokens[name] & tokens["mergescope"]) / len(tokens["mergescope"])
        yield [path.stem, name, f"{taken:.2f} s", f"{taken / seconds['mergescope']:.1f}", f"{shared:.1%}"]


@click.command()
@click.argument("texts", nargs=-1, required=True, type=EXISTING)
@click.option("--vocab-size", type=click.IntRange(256), default=32_000, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=1, show_default=True, help="The peers'. Ours uses one.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="The median is reported.")
def main(texts: list[Path], vocab_size: int, threads: int, rounds: int) -> None:
    """The time from a text in memory to a trained vocabulary."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    rows = [row for text in texts for row in _rows(text, vocab_size, rounds)]
    print_table(["Corpus", "Trainer", "Time", "Against mergescope", "Tokens in common"], rows)


if __name__ == "__main__":
    main()
