"""How long `check`, a sweep and `diff` take: `python -m benchmarks.diagnosis A B`, where B is a GGUF."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

import mergescope
from benchmarks.timing import Job, print_table, race
from mergescope.spec import Bpe

_SINGLE_COMMANDS = 5  # This many are timed, and their mean stands for each of the rest.


def _without_last_merge(source: str) -> mergescope.Tokenizer:
    tokenizer = mergescope.load(source)
    model = tokenizer.spec.model
    if not isinstance(model, Bpe):
        raise click.UsageError(f"{source} is not BPE.")
    rows = tokenizer.merges()
    return tokenizer.replace(model=replace(model, merges=rows[np.flatnonzero(rows[:, 2] != rows[-1, 2])]))


def _command_seconds(place: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mergescope", "check", str(place)], capture_output=True, check=False)
    return time.perf_counter() - start


def _sweep_seconds(source: str, count: int) -> dict[str, float]:
    """One command for a folder of models, against one command for each. No work is shared between equal files."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.gguf") for number in range(count)]
        for path in paths:
            path.symlink_to(os.path.abspath(source))
        single = np.mean([_command_seconds(path) for path in paths[:_SINGLE_COMMANDS]])
        return {
            f"{count} commands, each for one copy of B": float(single) * count,
            f"one command for {count} copies of B": _command_seconds(Path(folder)),
        }


@click.command(help=__doc__)
@click.argument("a")
@click.argument("b")
@click.option("--models", default=50, show_default=True, help="How many copies of B the sweep takes.")
def main(a: str, b: str, models: int) -> None:
    load = mergescope.load
    jobs: dict[str, Callable[[], Job]] = {
        "check B, errors only": lambda: partial(mergescope.check, load(b), errors_only=True),
        "check B": lambda: partial(mergescope.check, load(b)),
        "diff A B": lambda: partial(mergescope.diff, load(a), load(b)),
        "diff B, and B without its last merge": lambda: partial(mergescope.diff, load(b), _without_last_merge(b)),
    }
    seconds = race(jobs, rounds=3) | _sweep_seconds(b, models)
    print_table(["Job", "Seconds"], ((name, f"{each:.2f}") for name, each in seconds.items()))


if __name__ == "__main__":
    main()
