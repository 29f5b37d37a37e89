"""python -m benchmarks.statistics TOKENIZER... --text FILE: corpus statistics against plain encoding, on every core."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

import mergescope
from benchmarks.__main__ import EXISTING
from benchmarks.throughput import documents
from benchmarks.timing import Job, print_table, race
from mergescope import Tokenizer

Work = Callable[[list[Tokenizer]], list[int]]  # Gives each tokenizer's total.


def _encoding(texts: Sequence[bytes]) -> Work:
    def work(tokenizers: list[Tokenizer]) -> list[int]:
        if len(texts) == 1:
            return [len(tokenizer.encode(texts[0], False)) for tokenizer in tokenizers]
        return [sum(map(len, tokenizer.encode_batch(texts, False))) for tokenizer in tokenizers]

    return work


def _counting(**source: object) -> Work:
    def work(tokenizers: list[Tokenizer]) -> list[int]:
        result = mergescope.compare(tokenizers, **source).to_dict()  # type: ignore[arg-type]
        return [record["tokens"] for record in result["tokenizers"]]

    return work


def _job(paths: Sequence[Path], work: Work) -> Job:
    """A first pass of freshly loaded tokenizers."""
    tokenizers = [mergescope.load(path) for path in paths]
    for tokenizer in tokenizers:
        tokenizer.encode("")
    return partial(work, tokenizers)


def _saved(texts: Sequence[bytes], path: Path) -> Path:
    path.write_text("".join(json.dumps({"text": text.decode()}, ensure_ascii=False) + "\n" for text in texts), "utf-8")
    return path


def _cases(path: Path, folder: Path) -> dict[str, tuple[Work, Work]]:
    """Plain encoding is given its texts ready in memory. Statistics also read and parse any file."""
    data = path.read_bytes()
    long = documents(data)
    short = data.split(b"\n\n")
    return {
        "50 KB documents": (_encoding(long), _counting(documents=long)),
        "50 KB documents, from JSON Lines": (_encoding(long), _counting(corpus=_saved(long, folder / "long.jsonl"))),
        "Paragraphs": (_encoding(short), _counting(documents=short)),
        "Paragraphs, from JSON Lines": (_encoding(short), _counting(corpus=_saved(short, folder / "short.jsonl"))),
        "One text file": (_encoding([data]), _counting(corpus=path)),
    }


def _row(paths: Sequence[Path], encoding: Work, counting: Work, rounds: int) -> list[str]:
    if _job(paths, encoding)() != _job(paths, counting)():
        raise click.ClickException("The statistics' totals are not those of plain encoding.")
    seconds = race({"plain": partial(_job, paths, encoding), "statistics": partial(_job, paths, counting)}, rounds)
    return [*(f"{taken:.3f} s" for taken in seconds.values()), f"{seconds['plain'] / seconds['statistics']:.2f}"]


@click.command()
@click.argument("tokenizers", nargs=-1, required=True, type=EXISTING)
@click.option("--text", "texts", multiple=True, required=True, type=EXISTING, help="A UTF-8 file.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="The median is reported.")
def main(tokenizers: list[Path], texts: list[Path], rounds: int) -> None:
    """The speed of corpus statistics as a share of that of plain encoding."""
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            [text.stem, case, *_row(tokenizers, *works, rounds)]
            for text in texts
            for case, works in _cases(text, Path(folder)).items()
        )
        print_table(["Corpus", "As", "Plain encoding", "Statistics", "Share of the speed"], rows)


if __name__ == "__main__":
    main()
