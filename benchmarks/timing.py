"""Time contenders side by side, and print tables."""

import gc
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

Job = Callable[[], object]


def race(contenders: Mapping[str, Callable[[], Job]], rounds: int = 5) -> dict[str, float]:
    """Each contender's median seconds. They take turns; each prepares a job, and only the job is timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, prepare in contenders.items():
            job = prepare()
            gc.collect()
            start = time.perf_counter()
            result = job()
            seconds[name].append(time.perf_counter() - start)
            del result, job
    return {name: median(times) for name, times in seconds.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time, since rows are slow to come."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
