"""Keystroke to painted tokens in Chromium, against a bare component that only echoes the text.

python -m benchmarks.keystroke TOKENIZER TEXT_FILE
"""

import json
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

import click
from playwright.sync_api import Locator

import mergescope
from benchmarks.timing import print_table
from mergescope.launch import FILES_VARIABLE
from tests.pages.driver import App, chromium, serve

TYPED = "the quick brown fox jumps over a lazy dog "
WARM_UP_KEYS = 10

# From the key's own timestamp to the end of the first frame after the result has changed.
_WATCH = """(result) => {
    window.painted = new Promise((done) => addEventListener("keydown", (key) => {
        const observer = new MutationObserver(() => {
            observer.disconnect();
            requestAnimationFrame(() => {
                const channel = new MessageChannel();
                channel.port1.onmessage = () => done(performance.now() - key.timeStamp);
                channel.port2.postMessage(null);
            });
        });
        observer.observe(result, { childList: true, characterData: true, subtree: true });
    }, { once: true, capture: true }));
}"""


def _prepare(app: App, text: str) -> Locator:
    """The caret goes in the middle, so that half of the tokens have to move."""
    box = app.page.get_by_role("textbox", name="Text", exact=True)
    box.fill(text)
    box.evaluate("(box) => box.setSelectionRange(box.value.length / 2, box.value.length / 2)")
    app.page.wait_for_timeout(3000)
    return box


def _press(result: Locator, key: str) -> float:
    page = result.page
    result.evaluate(_WATCH)
    page.keyboard.press(key)
    milliseconds = page.evaluate("window.painted")
    page.wait_for_timeout(80)
    return milliseconds


@click.command(help=__doc__)
@click.argument("tokenizer")
@click.argument("text_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--size", default=2048, help="Bytes of text.")
@click.option("--keys", default=100, help="Keystrokes for each contender.")
def main(tokenizer: str, text_file: Path, size: int, keys: int) -> None:
    with text_file.open("rb") as file:
        text = file.read(size).decode("utf-8", "ignore")
    files = {FILES_VARIABLE: json.dumps([tokenizer])}
    with serve(Path(__file__).with_name("echo_app.py")) as bare, serve(**files) as ours, chromium() as browser:
        echo, app = App(browser, bare), App(browser, ours).open()
        echo.page.goto(bare.url)
        _prepare(echo, text)
        box = _prepare(app, text)
        stages = app.settle().widget("stages")
        results = {"bare echo": echo.page.locator("textarea + p"), "mergescope": stages.locator(".row.tokens")}

        times: dict[str, list[float]] = {name: [] for name in results}
        for key in islice(cycle(TYPED), WARM_UP_KEYS + keys):
            for name, result in results.items():
                times[name].append(_press(result, key))

        drawn = list(map(int, stages.locator(".token .id").all_inner_texts()))
        if drawn != mergescope.load(tokenizer).encode(box.input_value()).tolist():
            raise SystemExit("The page does not show the text's ids.")

    kept = {name: values[WARM_UP_KEYS:] for name, values in times.items()}
    floor = median(kept["bare echo"])
    print_table(
        [
            f"{len(text.encode()):,} bytes, {len(drawn):,} tokens",
            "Median, ms",
            "90th percentile, ms",
            "Against the echo",
        ],
        [
            [name, f"{median(values):.1f}", f"{quantiles(values, n=10)[-1]:.1f}", f"{median(values) / floor:.2f}x"]
            for name, values in kept.items()
        ],
    )


if __name__ == "__main__":
    main()
