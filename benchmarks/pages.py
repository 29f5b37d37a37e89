"""Each page and view of the app in Chromium, at a usual size and at about ten times that.

    python -m benchmarks.pages SMALL LARGE TEXT_FILE

SMALL and LARGE are BPE GGUFs with chat templates, such as Phi-3's and Gemma's. TEXT_FILE should have 20 MB. Each size
gets a new server, so every view is a first one. A wait lasts from the click until the page is at rest. A rerun is
what the server then spends on the same view when nothing has changed. Some kernels compile on first use, so run it
twice on a new installation.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import psutil

import mergescope
from benchmarks.features import Inputs
from benchmarks.timing import print_table
from mergescope.display import counted
from mergescope.pipeline.warmup import warm_up
from tests.pages.driver import QUIET_MILLISECONDS, App, chromium, serve

# A name for the table, and what the visitor does. What a tour does between its steps is not timed.
Step = tuple[str, Callable[[], object]]


class Timing(NamedTuple):
    wait: float
    server: float  # Seconds of the processor's time, as is the next.
    rerun: float


def exploring(app: App, inputs: Inputs) -> Iterator[Step]:
    yield "Open a vocabulary", partial(app.open_path, inputs.vocabulary)
    yield "Chunks, 9 KB of text", partial(app.paste, inputs.text(9000))
    for page in ("Merges", "Bytes", "Learn", "Vocabulary"):
        yield page, partial(app.visit, page)
    yield "Vocabulary: search", partial(app.enter, "ing", "Search")


def chatting(app: App, inputs: Inputs) -> Iterator[Step]:
    yield "Chat", partial(app.visit, "Chat")
    app.click("JSON")
    yield "Chat: 20 turns", partial(app.paste, json.dumps(inputs.turns(20)), "Request")
    app.click("A dataset").enter(inputs.dataset(1000), "Or a file or folder")
    yield "Chat: audit 1,000 rows", partial(app.press, "Audit")


def training(app: App, inputs: Inputs) -> Iterator[Step]:
    text_file = inputs.text_file(500_000)
    yield "Train", partial(app.visit, "Train")
    yield "Train: save as tokenizer.json", partial(app.click, "tokenizer.json")
    app.click("tokenizer.json").click("Files").enter(text_file, "Or a file or folder")
    app.enter(1000 * inputs.scale, "Vocabulary size", role="spinbutton")
    yield "Train: 0.5 MB, 1,000 tokens", partial(app.press, "Train")
    app.click("All three models")
    yield "Train: all three models", partial(app.press, "Train")
    app.choose(inputs.tokenizer.name).click("Extend a vocabulary").click("Files")
    yield "Train: extend", partial(app.press, "Extend")


def diagnosing(app: App, inputs: Inputs) -> Iterator[Step]:
    yield "Drop a faulty copy", partial(app.drop, inputs.faulty_copy())
    yield "Diagnose: diff", partial(app.visit, "Diagnose")
    yield "Diagnose: check", partial(app.click, "Check one")
    yield "Diagnose: fix", partial(app.click, "Fix")
    app.click("Check installed")
    yield "Diagnose: check 1 installed model", partial(app.press, f"Check {counted(inputs.scale, 'model')}")
    app.choose(inputs.tokenizer.name)
    yield "Diagnose: explain", partial(app.click, "Explain ids")
    app.click("Verify a program")
    yield "Diagnose: test vectors", partial(app.click, "My own program")


def comparing(app: App, inputs: Inputs) -> Iterator[Step]:
    yield "Compare: the text", partial(app.visit, "Compare")
    yield "Compare: languages", partial(app.click, "Languages")
    yield "Compare: vocabularies", partial(app.click, "Vocabularies")
    app.click("Corpus").enter(inputs.text_file(2_000_000), "Or a file or folder")
    yield "Compare: count 2 MB", partial(app.press, "Count")


TOUR = (exploring, chatting, diagnosing, comparing, training)


def server_seconds(app: App) -> float:
    """With those of the processes that render chat templates."""
    server = psutil.Process(app.server.process.pid)
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, [server, *server.children()]))


def measure(app: App, action: Callable[[], object]) -> Timing:
    before = server_seconds(app)
    started = time.perf_counter()
    action()
    wait = time.perf_counter() - started - QUIET_MILLISECONDS / 1000
    after = server_seconds(app)
    app.open_path("")  # Opens nothing, and runs the whole page again.
    return Timing(wait, after - before, server_seconds(app) - after)


def installed_models(inputs: Inputs) -> dict[str, str]:
    """The variables that make some copies of the vocabulary this computer's only models."""
    store = inputs.folder / f"store-{inputs.scale}"
    store.mkdir()
    for number in range(inputs.scale):
        (store / f"model-{number}.gguf").write_bytes(inputs.vocabulary.read_bytes())
    nowhere = str(inputs.folder / "nowhere")
    return {"LLAMA_CACHE": str(store), "HF_HUB_CACHE": nowhere, "OLLAMA_MODELS": nowhere}


def tour(inputs: Inputs) -> dict[str, Timing]:
    with serve(**installed_models(inputs)) as server, chromium() as browser:
        app = App(browser, server)
        timings = {"The first page": measure(app, app.open)}
        for part in TOUR:
            for name, action in part(app, inputs):
                timings[name] = measure(app, action)
    return timings


@click.command(help=__doc__)
@click.argument("small", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.argument("large", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.argument("text_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(small: Path, large: Path, text_file: Path) -> None:
    warm_up()  # So that no time includes compiling.
    text = text_file.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        usual = tour(Inputs(small, mergescope.load(small), small, text, 1, Path(folder)))
        tenfold = tour(Inputs(large, mergescope.load(large), large, text, 10, Path(folder)))
    header = ["View, at its usual size: seconds, and at ten times", "Wait", "Server's CPU", "A rerun's CPU"]
    rows = []
    for name in usual:
        pairs = zip(usual[name], tenfold[name], strict=True)
        rows.append([name, *(f"{once:.2f}, {ten_times:.2f}" for once, ten_times in pairs)])
    print_table(header, rows)


if __name__ == "__main__":
    main()
