"""The time to the first ids: loading in a running process, and the command as a whole process."""

import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import mergescope
from benchmarks.contenders import peers_for
from benchmarks.throughput import label
from benchmarks.timing import Job, print_table, race

SENTENCE = "Hello, world"


def _python(*arguments: str) -> Job:
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def _row(path: Path, rounds: int) -> list[object]:
    jobs: dict[str, Job] = {
        "load": lambda: mergescope.load(path).encode(SENTENCE),
        "command": _python("-m", "mergescope", "encode", str(path), SENTENCE),
        "numba": _python("-c", "import numba"),
    }
    home_runtime, loader = next(iter(peers_for(path).items()), (None, None))
    if loader is not None:
        jobs["home"] = lambda: loader(path, 1).encode_batch([SENTENCE])
    jobs["load"]()  # So that nothing is left to compile.
    seconds = race({name: partial(jobs.__getitem__, name) for name in jobs}, rounds)
    home = f"{home_runtime} {seconds['home'] * 1e3:.0f}" if home_runtime else "Not timed"
    command = f"{seconds['command'] * 1e3:.0f} ({seconds['command'] / seconds['numba']:.1f}×)"
    return [label(path), f"{seconds['load'] * 1e3:.0f}", home, command]


def report(paths: Sequence[Path], rounds: int) -> None:
    header = ["File", "Load to first ids, ms", "Its home runtime", "Command, ms"]
    print_table(header, (_row(path, rounds) for path in paths))
