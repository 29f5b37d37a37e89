"""Short jobs: one sentence, decoding, loading, and the command as a whole process."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import mergescope
from benchmarks.contenders import compiled_tokenizers, peers_for
from benchmarks.throughput import label
from benchmarks.timing import Job, print_table, race

SENTENCES, SENTENCE_LENGTH, LONG_TEXT = 20_000, 50, 1_000_000


def _row(path: Path, job: str, unit: float, peer: str, ours: Job, theirs: Job, rounds: int) -> list[object]:
    seconds = race({"ours": lambda: ours, peer: lambda: theirs}, rounds)
    ratio = seconds[peer] / seconds["ours"]
    return [label(path), job, f"{seconds['ours'] * unit:.3g}", f"{peer} {seconds[peer] * unit:.3g}", f"{ratio:.2f}"]


def _each(encode: Callable[[str], object], sentences: list[str]) -> None:
    for sentence in sentences:
        encode(sentence)


def _rows(path: Path, text: str, rounds: int) -> Iterator[list[object]]:
    peers, sentence = peers_for(path), text[:SENTENCE_LENGTH]
    for name, loader in list(peers.items())[:1]:
        first_ids = lambda: mergescope.load(path).encode(sentence)  # noqa: E731
        yield _row(path, "load, ms", 1e3, name, first_ids, lambda: loader(path, 1).encode_batch([sentence]), rounds)  # noqa: B023
    if "tokenizers" in peers:
        ours, theirs = mergescope.load(path), compiled_tokenizers(path)
        sentences = [text[at : at + SENTENCE_LENGTH] for at in range(0, len(text), SENTENCE_LENGTH)][:SENTENCES]
        ids = ours.encode(text[:LONG_TEXT])
        if theirs.encode(text[:LONG_TEXT]).ids != ids.tolist():
            raise SystemExit(f"{path}: our ids differ from those of tokenizers")
        jobs = partial(_each, ours.encode, sentences), partial(_each, theirs.encode, sentences)
        yield _row(path, "encode 50 bytes, µs", 1e6 / len(sentences), "tokenizers", *jobs, rounds)
        yield _row(
            path, "decode 1 MB, ms", 1e3, "tokenizers", partial(ours.decode, ids), partial(theirs.decode, ids), rounds
        )

    def process(*arguments: str) -> Job:
        return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)

    command = process("-m", "mergescope", "encode", str(path), "Hello, world")
    command()
    yield _row(path, "command, ms", 1e3, "import numba", command, process("-c", "import numba"), rounds)


def report(paths: Sequence[Path], corpus: Path, rounds: int) -> None:
    text = corpus.read_text("utf-8")
    rows = (row for path in paths for row in _rows(path, text, rounds))
    print_table(["Tokenizer", "Job", "Ours", "Against", "Their time ÷ ours"], rows)
