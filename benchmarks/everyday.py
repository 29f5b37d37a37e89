"""python -m benchmarks.everyday TOKENIZER TEXT_FILE: the calls that programs make all day, against the file's runtime.

Only version 0.23 of `tokenizers` gives offsets, and only version 1 is its fastest. Each gives its own rows. A
SentencePiece model is timed on the whole text.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import mergescope
from benchmarks.contenders import compiled_tokenizers
from benchmarks.timing import Job, print_table, race, use_cpu_time
from mergescope import Tokenizer

LINES = 200_000
ROWS = 50_000
SINGLE_CALLS = 20_000
STREAMED_IDS = 200_000
LONG_TEXT = 1_000_000


class Contest(NamedTuple):
    job: str
    scale: float  # From seconds to the unit that `job` names.
    ours: Job
    theirs: Job


def _each(call: Callable[[Any], object], items: Sequence[Any]) -> Job:
    def job() -> None:
        for item in items:
            call(item)

    return job


def _require(is_same: bool) -> None:
    if not is_same:
        raise SystemExit("our results differ from the peer's")


def _against_version_1(ours: Tokenizer, path: Path, lines: list[str]) -> Iterator[Contest]:
    import tokenizers

    tokenizers.set_max_threads(1)
    theirs = compiled_tokenizers(path)
    arrays = ours.encode_batch(lines[:ROWS])
    rows = [ids.tolist() for ids in arrays]
    _require(rows == [encoding.ids for encoding in theirs.encode_batch(lines[:ROWS])])
    _require(ours.decode_batch(rows, skip_special=True) == list(map(theirs.decode, rows)))
    streamed = np.concatenate(arrays)[:STREAMED_IDS].tolist()
    long_ids = ours.encode("\n".join(lines)[:LONG_TEXT])

    their_batch = partial(theirs.encode_batch, lines)
    yield Contest(
        f"`encode_batch` of {len(lines):,} lines, ms", 1e3, partial(ours.encode_batch, lines, threads=1), their_batch
    )
    yield Contest("The same into one array, by `encode_flat`, ms", 1e3, partial(ours.encode_flat, lines), their_batch)
    few = lines[:SINGLE_CALLS]
    yield Contest("`encode` of one line, µs", 1e6 / len(few), _each(ours.encode, few), _each(theirs.encode, few))

    def their_rows() -> list[str]:
        return list(map(theirs.decode, rows))  # It has no call for a batch, and takes lists more quickly than arrays.

    yield Contest(f"`decode_batch` of {len(rows):,} lists, ms", 1e3, partial(ours.decode_batch, rows), their_rows)
    yield Contest("The same as arrays, ms", 1e3, partial(ours.decode_batch, arrays), their_rows)
    few_rows = rows[:SINGLE_CALLS]
    yield Contest(
        "`decode` of one list, µs", 1e6 / len(few_rows), _each(ours.decode, few_rows), _each(theirs.decode, few_rows)
    )
    yield Contest("`decode` of 1 MB, ms", 1e3, partial(ours.decode, long_ids), partial(theirs.decode, long_ids))
    our_steps = _each(ours.stream_decoder().step, streamed)
    their_steps = _each(theirs.decode_stream().step, streamed)
    yield Contest("A stream decoder's `step`, µs", 1e6 / len(streamed), our_steps, their_steps)


def _against_version_0(ours: Tokenizer, path: Path, lines: list[str]) -> Iterator[Contest]:
    import tokenizers

    theirs: Any = tokenizers.Tokenizer.from_file(str(path))
    few = lines[:SINGLE_CALLS]
    _require([trace.ids.tolist() for trace in ours.trace_batch(few)] == [row.ids for row in theirs.encode_batch(few)])
    yield Contest(
        "Offsets of one line, by `trace`, µs",
        1e6 / len(few),
        _each(lambda line: ours.trace(line).offsets, few),
        _each(lambda line: theirs.encode(line).offsets, few),
    )
    yield Contest(
        f"Offsets of {len(few):,} lines, by `trace_batch`, ms",
        1e3,
        lambda: [trace.offsets for trace in ours.trace_batch(few)],
        lambda: [encoding.offsets for encoding in theirs.encode_batch(few)],
    )


def _against_sentencepiece(path: Path, text: str) -> Iterator[Contest]:
    import sentencepiece

    # Both load the file each time, so that the text is new to our cache.
    def ours() -> Any:
        return mergescope.load(path).encode(text, add_special=False, threads=1)

    def theirs() -> Any:
        return sentencepiece.SentencePieceProcessor(str(path)).encode(text)

    _require(ours().tolist() == theirs())
    yield Contest(f"Loading, and `encode` of one text of {len(text.encode()) / 1e6:.0f} MB, ms", 1e3, ours, theirs)


def _row(contest: Contest, peer: str, rounds: int) -> list[object]:
    seconds = race({"ours": lambda: contest.ours, "theirs": lambda: contest.theirs}, rounds)
    ours = seconds["ours"] * contest.scale
    theirs = seconds["theirs"] * contest.scale
    return [contest.job, f"{ours:.3g}", f"{theirs:.3g} ({peer})", f"{theirs / ours:.2f}"]


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("text", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--cpu-time", is_flag=True, help="Count the processor's time, for a machine that is busy.")
def main(path: Path, text: Path, rounds: int, cpu_time: bool) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"
    use_cpu_time(cpu_time)
    ours = mergescope.load(path)
    content = text.read_text("utf-8")
    lines = [line for line in content.splitlines() if line][:LINES]
    peer = "sentencepiece" if ours.spec.about.format == "sentencepiece" else "tokenizers"
    if peer == "sentencepiece":
        contests = _against_sentencepiece(path, content)
    elif version(peer).startswith("0."):
        contests = _against_version_0(ours, path, lines)
    else:
        contests = _against_version_1(ours, path, lines)
    print_table(["Job", "Ours", "Peer", "Ratio"], (_row(each, f"{peer} {version(peer)}", rounds) for each in contests))


if __name__ == "__main__":
    main()
