"""MB/s on the first pass of a freshly loaded tokenizer, over documents of about 50 KB and over the whole text."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import mergescope
from benchmarks.contenders import Loaded, Loader, ours, peers_for
from benchmarks.timing import Job, print_table, race

DOCUMENT_BYTES = 50_000
SLOW_PEERS, SLOW_PEER_DOCUMENTS = {"llama_cpp"}, 20  # It would take minutes, so it gets an even sample.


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


def _cell(path: Path, corpus: Path, threads: int, rounds: int) -> tuple[dict[str, float], list[str]]:
    """Each contender's MB/s, and the peers that cannot load the file or give wrong ids."""
    data = corpus.read_bytes()
    texts, peers, left_out = documents(data), peers_for(path), []
    every = max(len(texts) // SLOW_PEER_DOCUMENTS, 1) if SLOW_PEERS & set(peers) else 1
    our_ids = _ids(ours(path, threads), texts)[::every]
    for place, (name, loader) in enumerate(list(peers.items())):
        try:
            loaded = loader(path, threads)
            agrees = _ids(loaded, texts[:1]) == our_ids[:1] and _ids(loaded, texts[::every]) == our_ids
        except Exception:  # Each library has its own error for a scheme that it lacks.
            if place == 0:
                raise
            agrees = False
        if not agrees and place == 0:
            raise SystemExit(f"{path} on {corpus}: our ids differ from those of {name}")
        if not agrees:
            left_out.append(name)
            del peers[name]

    contenders = {name: partial(_first_pass, loader, path, threads, texts[::every]) for name, loader in peers.items()}
    contenders["batch"] = partial(_first_pass, ours, path, threads, texts)
    contenders["whole"] = partial(_whole_text, path, threads, data)
    sizes = dict.fromkeys(peers, sum(map(len, texts[::every]))) | {"batch": len(data), "whole": len(data)}
    return {name: sizes[name] / seconds / 1e6 for name, seconds in race(contenders, rounds).items()}, left_out


def _limit_threads(threads: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    if hasattr(os, "sched_setaffinity"):  # Some peers count the cores and take no setting.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def report(paths: Sequence[Path], corpora: Sequence[Path], thread_counts: Sequence[int], rounds: int) -> None:
    ratios = []

    def rows() -> Iterator[list[object]]:
        for threads in thread_counts:
            # A thread pool's size is fixed once it has started, so each count gets a process.
            with ProcessPoolExecutor(1, get_context("spawn"), _limit_threads, (threads,)) as process:
                for path, corpus in ((path, corpus) for path in paths for corpus in corpora):
                    speeds, left_out = process.submit(_cell, path, corpus, threads, rounds).result()
                    batch, whole = speeds.pop("batch"), speeds.pop("whole")
                    ratios.extend([batch / max(speeds.values())] if speeds else [])
                    peers = [f"{name} {speeds[name]:.3g}" for name in sorted(speeds, key=lambda name: -speeds[name])]
                    ratio = f"{ratios[-1]:.2f}" if speeds else "unchecked"
                    yield [
                        label(path),
                        corpus.stem,
                        threads,
                        f"{batch:.0f}",
                        f"{whole:.0f}",
                        ratio,
                        ", ".join(peers),
                        ", ".join(left_out),
                    ]

    header = ["Tokenizer", "Text", "Threads", "Batch", "One text", "Ratio", "Peers", "Wrong ids or cannot load"]
    print_table(header, rows())
    if ratios:
        print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}, over {len(ratios)} cells.")


def label(path: Path) -> str:
    return path.parent.name if path.name == "tokenizer.json" else path.name
