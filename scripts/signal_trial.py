"""Send signals at random moments to encode, trace, compare and train, and check that nothing goes wrong.

    python -m scripts.signal_trial [--signals 1000] [TOKENIZER...]

Each signal must arrive as its exception, and the same call must give the right result afterwards. A crash ends the
process, so the exit status covers that too. It needs `setitimer`, which Windows lacks.
"""

import faulthandler
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType

import click

import mergescope
from mergescope import Tokenizer

SAMPLES = Path(__file__).parents[1] / "sample_models"
DEFAULT_TOKENIZERS = ("byte-level.gguf", "score-based.gguf", "byte-level.json")

Job = Callable[[], object]


@dataclass
class Outcomes:
    delivered: int = 0
    swallowed: int = 0
    wrong_results: int = 0
    longest_wait: float = 0.0  # Seconds from a signal to its exception.


class Alarm:
    """Raises KeyboardInterrupt on the main thread after a delay, as Ctrl-C does."""

    def __init__(self) -> None:
        self.rang_at: list[str] = []  # The innermost frames that it interrupted. Empty if it has not rung.
        signal.signal(signal.SIGALRM, self._ring)

    def set(self, seconds: float) -> None:
        self.rang_at = []
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def _ring(self, number: int, frame: FrameType | None) -> None:
        self.rang_at = traceback.format_stack(frame, limit=4)
        raise KeyboardInterrupt


def _encode(tokenizer: Tokenizer, text: str, documents: list[str]) -> object:
    fresh = Tokenizer(tokenizer.spec)  # So that signals also arrive while tables are built.
    return tokenizer.encode(text).tobytes(), [ids.tobytes() for ids in fresh.encode_batch(documents, threads=2)]


def _trace(tokenizer: Tokenizer, text: str) -> object:
    trace = tokenizer.trace(text)
    return trace.ids.tobytes(), trace.offsets.tobytes(), trace.token_chunks.tobytes(), trace.steps(0)


def _compare(tokenizers: list[Tokenizer], documents: list[str]) -> object:
    return [row["tokens"] for row in mergescope.compare(tokenizers, documents=documents).to_dict()["tokenizers"]]


def _train(documents: list[str]) -> object:
    return mergescope.train(documents, vocab_size=1000).merges().tobytes()


def jobs(tokenizers: list[Tokenizer], rng: random.Random) -> Iterator[tuple[str, list[Job]]]:
    """Each kind of call. One long word makes the kernels ask Python for more memory many times."""
    prose = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")[:300_000]
    documents = [prose[start : start + 2000] for start in range(0, len(prose), 2000)]
    word = "".join(rng.choices("ACGT", k=200_000))
    yield "encode", [partial(_encode, tokenizer, word, documents) for tokenizer in tokenizers]
    yield "trace", [partial(_trace, tokenizer, f"{prose[:30_000]} {word[:30_000]}") for tokenizer in tokenizers]
    yield "compare", [partial(_compare, tokenizers, [*documents, word])]
    yield "train", [partial(_train, [*documents, word[:20_000]])]


def interrupt(job: Job, signals: int, rng: random.Random, outcomes: Outcomes) -> None:
    """Run a job until this many signals have arrived while it ran."""
    expected = job()
    started = time.perf_counter()
    job()
    duration = time.perf_counter() - started
    alarm = Alarm()
    wanted = outcomes.delivered + outcomes.swallowed + signals
    while outcomes.delivered + outcomes.swallowed < wanted:
        delay = rng.uniform(1e-6, duration)
        started = time.perf_counter()
        try:
            alarm.set(delay)
            result = job()
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.pthread_sigmask(signal.SIG_BLOCK, [])  # This runs the handler now, if the signal just arrived.
        except KeyboardInterrupt:
            outcomes.delivered += 1
            outcomes.longest_wait = max(outcomes.longest_wait, time.perf_counter() - started - delay)
            # Without this run, the next one starts with no working memory, and has to grow it. Both cases matter.
            if rng.random() < 0.5:
                outcomes.wrong_results += job() != expected
        else:
            if alarm.rang_at:
                outcomes.swallowed += 1
                print("A signal was swallowed at:\n", *alarm.rang_at, sep="", file=sys.stderr)
            outcomes.wrong_results += result != expected
            duration = min(duration, time.perf_counter() - started)
    outcomes.wrong_results += job() != expected


@click.command()
@click.argument("sources", nargs=-1)
@click.option("--signals", default=1000, show_default=True, help="In all, shared evenly among the four calls.")
@click.option("--seed", default=0, show_default=True)
def main(sources: tuple[str, ...], signals: int, seed: int) -> None:
    faulthandler.enable()
    rng = random.Random(seed)
    tokenizers = [mergescope.load(source) for source in sources or [SAMPLES / name for name in DEFAULT_TOKENIZERS]]
    has_failed = False
    for name, variants in jobs(tokenizers, rng):
        outcomes = Outcomes()
        for job in variants:
            interrupt(job, -(-signals // (4 * len(variants))), rng, outcomes)
        print(
            f"{name}: {outcomes.delivered} signals delivered, {outcomes.swallowed} swallowed, "
            f"{outcomes.wrong_results} wrong results, longest wait {outcomes.longest_wait * 1000:.0f} ms",
            flush=True,
        )
        has_failed |= bool(outcomes.swallowed or outcomes.wrong_results)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
