"""How long `check` and `diff` take on freshly loaded tokenizers: `python -m benchmarks.diagnosis A B`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import click
import numpy as np

import mergescope
from benchmarks.timing import Job, print_table, race
from mergescope.spec import Bpe


def _without_last_merge(source: str) -> mergescope.Tokenizer:
    tokenizer = mergescope.load(source)
    model, rows = tokenizer.spec.model, tokenizer.merges()
    if not isinstance(model, Bpe):
        raise click.UsageError(f"{source} is not BPE.")
    return tokenizer.replace(model=replace(model, merges=rows[np.flatnonzero(rows[:, 2] != rows[-1, 2])]))


@click.command(help=__doc__)
@click.argument("a")
@click.argument("b")
def main(a: str, b: str) -> None:
    load = mergescope.load
    jobs: dict[str, Callable[[], Job]] = {
        "check B, errors only": lambda: partial(mergescope.check, load(b), errors_only=True),
        "check B": lambda: partial(mergescope.check, load(b)),
        "diff A B": lambda: partial(mergescope.diff, load(a), load(b)),
        "diff B, and B without its last merge": lambda: partial(mergescope.diff, load(b), _without_last_merge(b)),
    }
    print_table(["Job", "Seconds"], ((name, f"{seconds:.2f}") for name, seconds in race(jobs, rounds=3).items()))


if __name__ == "__main__":
    main()
