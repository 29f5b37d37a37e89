"""python -m benchmarks.memory TOKENIZER TEXT_FILE: the time and peak memory of the command on long input.

A child's peak starts from its parent's size, so this process imports nothing large and reads no large file whole.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.timing import print_table

MB = 1_000_000


def _run(arguments: list[str], source: Path, target: Path) -> list[str]:
    """The seconds and the peak megabytes of one command."""
    with source.open("rb") as stdin, target.open("wb") as stdout:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "mergescope", *arguments], stdin=stdin, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"mergescope {' '.join(arguments)} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [f"{time.perf_counter() - started:.1f}", f"{peak_bytes / MB:.0f}"]


def _size(path: Path) -> str:
    return f"{path.stat().st_size / MB:.0f} MB"


def _rows(tokenizer: str, text: Path, folder: Path) -> Iterator[list[str]]:
    word = folder / "word"
    word.write_text("Hello")
    start = folder / "start"
    with text.open("rb") as file:
        start.write_bytes(file.read(2 * MB))
    ids = folder / "ids"
    discarded = Path(os.devnull)
    _run(["trace", tokenizer], word, discarded)  # So that nothing is left to compile.
    yield ["`encode` of one word", *_run(["encode", tokenizer], word, discarded)]
    yield [f"`encode` of {_size(text)}", *_run(["encode", tokenizer], text, ids)]
    yield [f"`decode` of {_size(ids)} of ids", *_run(["decode", tokenizer], ids, discarded)]
    yield [f"`trace` of {_size(text)}", *_run(["trace", tokenizer], text, discarded)]
    yield [f"`trace --json` of {_size(start)}", *_run(["trace", tokenizer, "--json"], start, discarded)]


@click.command()
@click.argument("tokenizer")
@click.argument("text", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(tokenizer: str, text: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Command", "Seconds", "Peak, MB"], _rows(tokenizer, text, Path(folder)))


if __name__ == "__main__":
    main()
