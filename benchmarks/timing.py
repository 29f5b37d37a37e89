"""Time contenders side by side, and print tables."""

import gc
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

Job = Callable[[], object]


_clock = time.perf_counter


def use_cpu_time(wanted: bool) -> None:
    """Count this process's time on the processor, and not the wall clock's. That suits one thread on a busy machine."""
    global _clock
    _clock = time.process_time if wanted else time.perf_counter


def race(contenders: Mapping[str, Callable[[], Job]], rounds: int = 5) -> dict[str, float]:
    """Each contender's median seconds. They take turns; each prepares a job, and only the job is timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, prepare in contenders.items():
            job = prepare()
            gc.collect()
            start = _clock()
            result = job()
            seconds[name].append(_clock() - start)
            del result, job
    return {name: median(times) for name, times in seconds.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time, since rows are slow to come."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
