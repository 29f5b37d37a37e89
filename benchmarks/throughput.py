"""MB/s on the first pass of a freshly loaded tokenizer, over documents of about 50 KB and over the whole text."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

import mergescope
from benchmarks.contenders import Loaded, Loader, ours, peers_for
from benchmarks.timing import Job, print_table, race, use_cpu_time

DOCUMENT_BYTES = 50_000
SLOW_PEERS = {"llama_cpp"}  # It would take minutes, so it gets an even sample.
SLOW_PEER_DOCUMENTS = 20
FIRST_ROUNDS = 2
FAR_BEHIND = 1.5


class Speeds(NamedTuple):
    """In MB/s."""

    batch: float
    whole: float
    peers: dict[str, float]
    left_out: list[str]  # The peers that give wrong ids, or cannot load the file.


def documents(data: bytes) -> list[bytes]:
    starts = [0]
    while (end := data.find(b"\n", starts[-1] + DOCUMENT_BYTES)) >= 0:
        starts.append(end + 1)
    return [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]


def _ids(loaded: Loaded, texts: list[bytes]) -> list[bytes]:
    batch = loaded.encode_batch([text.decode() for text in texts])
    return [np.asarray(ids, np.int32).tobytes() for ids in loaded.unpack(batch)]


def _first_pass(loader: Loader, path: Path, threads: int, texts: list[bytes]) -> Job:
    # New strings each time: Python keeps a string's UTF-8 once a library has asked for it.
    return partial(loader(path, threads).encode_batch, [text.decode() for text in texts])


def _whole_text(path: Path, threads: int, data: bytes) -> Job:
    tokenizer = mergescope.load(path)
    tokenizer.encode("")
    return partial(tokenizer.encode, data.decode(), add_special=False, threads=threads)


def _checked_peers(path: Path, threads: int, texts: list[bytes]) -> tuple[dict[str, Loader], list[str]]:
    """The peers that give our ids, and the names of those that do not or cannot load the file."""
    our_ids = _ids(ours(path, threads), texts)
    agreeing = {}
    left_out = []
    for place, (name, loader) in enumerate(peers_for(path).items()):
        is_home_runtime = place == 0
        try:
            loaded = loader(path, threads)
            agrees = _ids(loaded, texts[:1]) == our_ids[:1] and _ids(loaded, texts) == our_ids
        except Exception:  # Each library has its own error for a scheme that it lacks.
            if is_home_runtime:
                raise
            agrees = False
        if agrees:
            agreeing[name] = loader
        elif is_home_runtime:
            raise SystemExit(f"{path}: our ids differ from those of {name}")
        else:
            left_out.append(name)
    return agreeing, left_out


def _measure(path: Path, corpus: Path, threads: int, rounds: int) -> Speeds:
    data = corpus.read_bytes()
    texts = documents(data)
    has_slow_peer = bool(SLOW_PEERS & set(peers_for(path)))
    sample = texts[:: max(len(texts) // SLOW_PEER_DOCUMENTS, 1)] if has_slow_peer else texts
    peers, left_out = _checked_peers(path, threads, sample)

    contenders = {name: partial(_first_pass, loader, path, threads, sample) for name, loader in peers.items()}
    contenders["batch"] = partial(_first_pass, ours, path, threads, texts)
    contenders["whole"] = partial(_whole_text, path, threads, data)
    times = [race(contenders, 1) for _ in range(min(rounds, FIRST_ROUNDS))]
    # A peer that is far behind another in its better round cannot be the fastest, and would take most of the time.
    least = {name: min(one_round[name] for one_round in times) for name in peers}
    best = min(least.values(), default=0.0)
    contenders = {name: job for name, job in contenders.items() if name not in peers or least[name] < FAR_BEHIND * best}
    times += [race(contenders, 1) for _ in range(rounds - FIRST_ROUNDS)]

    seconds = {name: median(one_round[name] for one_round in times) for name in contenders}
    peer_speeds = {name: sum(map(len, sample)) / seconds[name] / 1e6 for name in peers if name in seconds}
    return Speeds(len(data) / seconds["batch"] / 1e6, len(data) / seconds["whole"] / 1e6, peer_speeds, left_out)


def _prepare_process(threads: int, cpu_time: bool) -> None:
    use_cpu_time(cpu_time)
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    if hasattr(os, "sched_setaffinity"):  # Some peers count the cores and take no setting.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def report(
    paths: Sequence[Path], corpora: Sequence[Path], thread_counts: Sequence[int], rounds: int, cpu_time: bool
) -> None:
    """Print a table for each number of threads. A ratio below 1 is in bold."""
    for threads in thread_counts:
        ratios: list[float] = []
        # A thread pool's size is fixed once it has started, so each count gets a process.
        with ProcessPoolExecutor(1, get_context("spawn"), _prepare_process, (threads, cpu_time)) as process:
            rows = (
                _row(path, corpus, process.submit(_measure, path, corpus, threads, rounds).result(), ratios)
                for path, corpus in product(paths, corpora)
            )
            print_table(["Tokenizer", "Text", "Batch", "Fastest peer", "Ratio", "One text", "Left out"], rows)
        if ratios:
            summary = f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}"
            print(f"\nThreads: {threads}. Of {len(ratios)} ratios: {summary}.")


def _row(path: Path, corpus: Path, speeds: Speeds, ratios: list[float]) -> list[object]:
    """One row of the table. Its ratio is added to `ratios`."""
    against = ["Not timed", ""]
    if speeds.peers:
        fastest = max(speeds.peers, key=speeds.peers.__getitem__)
        ratio = speeds.batch / speeds.peers[fastest]
        ratios.append(ratio)
        against = [f"{fastest} {speeds.peers[fastest]:.3g}", f"**{ratio:.2f}**" if ratio < 1 else f"{ratio:.2f}"]
    return [
        label(path),
        corpus.stem,
        f"{speeds.batch:.0f}",
        *against,
        f"{speeds.whole:.0f}",
        ", ".join(speeds.left_out),
    ]


def label(path: Path) -> str:
    return path.parent.name if path.name == "tokenizer.json" else path.name
