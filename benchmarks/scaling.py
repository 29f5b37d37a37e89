"""How time grows from 1 MB to 10 MB of text that has no word breaks."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import mergescope
from benchmarks.throughput import label
from benchmarks.timing import Job, print_table, race


def _random(first: str, count: int, characters: int) -> str:
    """Random characters from the `count` that start at `first`."""
    codes = ord(first) + np.random.default_rng(0).integers(count, size=characters)
    return codes.astype("<u4").tobytes().decode("utf-32-le")


TEXTS: dict[str, Callable[[int], str]] = {
    "One letter": lambda size: "a" * size,
    "Spaces": lambda size: " " * size,
    "Digits": lambda size: _random("0", 10, size),
    "CJK": lambda size: _random("一", 3000, size // 3),
}


def _job(path: Path, text: str) -> Job:
    tokenizer = mergescope.load(path)
    tokenizer.encode("")
    return partial(tokenizer.encode, text, threads=1)


def _growth(path: Path, make: Callable[[int], str], rounds: int) -> str:
    seconds = race({"small": partial(_job, path, make(10**6)), "large": partial(_job, path, make(10**7))}, rounds)
    return f"{seconds['large'] / seconds['small']:.1f} ({seconds['large']:.2f} s)"


def report(paths: Sequence[Path], rounds: int) -> None:
    rows = ([label(path), *(_growth(path, make, rounds) for make in TEXTS.values())] for path in paths)
    print_table(["Tokenizer", *TEXTS], rows)
