"""python -m benchmarks.recipes TEXT: each course's recipe against that course's own program.

minbpe must be on PYTHONPATH, and subword-nmt and tokenizers installed; a program that is missing is left out. CS336
and the textbooks publish no program, so those recipes are held against the plain loop that they describe.
"""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import click
import regex

from benchmarks.timing import print_table, race
from mergescope.formats.families import GPT2_PATTERN
from mergescope.formats.spelling import unspell
from mergescope.strings import Strings
from mergescope.training import MergeTraining, run_training

Merges = list[tuple[bytes, bytes]]


def _ours(recipe: str, text: str, merges: int) -> Merges:
    training = run_training(text, recipe, merges=merges)
    assert isinstance(training, MergeTraining)
    return training.merge_list()


def _minbpe(class_name: str, text: str, merges: int) -> Merges:
    import minbpe

    tokenizer = getattr(minbpe, class_name)()
    tokenizer.train(text, 256 + merges)
    return [(tokenizer.vocab[left], tokenizer.vocab[right]) for left, right in tokenizer.merges]


def _subword_nmt(text: str, merges: int) -> Merges:
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    learn_bpe(io.StringIO(text, newline=None), codes, merges)
    lines = codes.getvalue().encode().split(b"\n")[1:-1]
    return [(left, right) for left, right in (line.split(b" ") for line in lines)]


def _tokenizers(text: str, merges: int) -> Merges:
    import json

    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=256 + merges, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([text], trainer)
    pairs = json.loads(tokenizer.to_str())["model"]["merges"]
    lefts, rights = (unspell(Strings.of(map(str.encode, parts))) for parts in zip(*pairs, strict=True))
    return list(zip(lefts, rights, strict=True))


def _plain_loop(words: Counter[tuple[bytes, ...]], merges: int, greatest_wins: bool) -> Merges:
    learned: Merges = []
    for _ in range(merges):
        counts: Counter[tuple[bytes, bytes]] = Counter()
        for word, count in words.items():
            for pair in pairwise(word):
                counts[pair] += count
        most = max(counts.values())
        tied = [pair for pair, count in counts.items() if count == most]
        best = max(tied) if greatest_wins else tied[0]
        words = Counter({_merged(word, best): count for word, count in words.items()})
        learned.append(best)
    return learned


def _merged(word: tuple[bytes, ...], pair: tuple[bytes, bytes]) -> tuple[bytes, ...]:
    if pair[0] not in word:
        return word
    symbols: list[bytes] = []
    for symbol in word:
        if symbols and (symbols[-1], symbol) == pair:
            symbols[-1] += symbol
        else:
            symbols.append(symbol)
    return tuple(symbols)


def _cs336(text: str, merges: int) -> Merges:
    chunks = Counter(regex.findall(GPT2_PATTERN, text))
    words = Counter({tuple(bytes([byte]) for byte in chunk.encode()): count for chunk, count in chunks.items()})
    return _plain_loop(words, merges, greatest_wins=True)


def _textbook(text: str, merges: int) -> Merges:
    words = Counter({(*map(str.encode, word), b"</w>"): count for word, count in Counter(text.split()).items()})
    return _plain_loop(words, merges, greatest_wins=False)


def _programs() -> Iterator[tuple[str, str, Callable[[str, int], Merges]]]:
    if find_spec("minbpe"):
        yield "minbpe-basic", "minbpe", partial(_minbpe, "BasicTokenizer")
        yield "minbpe-regex", "minbpe", partial(_minbpe, "RegexTokenizer")
    if find_spec("subword_nmt"):
        yield "subword-nmt", "subword-nmt", _subword_nmt
    if find_spec("tokenizers"):
        yield "huggingface", "tokenizers", _tokenizers
    yield "cs336", "a plain loop", _cs336
    yield "textbook", "a plain loop", _textbook


def _rows(text: str, merges: int, rounds: int) -> Iterator[list[str]]:
    for recipe, program, train in _programs():
        is_same = _ours(recipe, text, merges) == train(text, merges)
        jobs = {"ours": partial(_ours, recipe, text, merges), "theirs": partial(train, text, merges)}
        seconds = race({name: partial(partial, job) for name, job in jobs.items()}, rounds)
        ratio = seconds["theirs"] / seconds["ours"]
        yield [recipe, program, f"{seconds['ours'] * 1000:.1f} ms", f"{ratio:,.1f}", "yes" if is_same else "NO"]


@click.command()
@click.argument("text", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--characters", type=click.IntRange(1), default=100_000, show_default=True, help="Of the text, to use.")
@click.option("--merges", type=click.IntRange(1), default=300, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="The median is reported.")
def main(text: Path, characters: int, merges: int, rounds: int) -> None:
    """The time from a text in memory to a list of merges, on one thread."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    rows = _rows(text.read_text("utf-8")[:characters], merges, rounds)
    print_table(["Recipe", "Program", "mergescope", "Times as fast", "Same merges"], rows)


if __name__ == "__main__":
    main()
