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
DRAWN_CHARACTERS = 3000  # The page draws at least so much of a long text.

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
    """Paste the text. The caret goes in the middle of what is drawn, so that half of those tokens have to move."""
    box = app.page.get_by_role("textbox", name="Text", exact=True)
    app.page.bring_to_front()
    app.page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    box.press("ControlOrMeta+a")
    box.press("ControlOrMeta+v")
    box.evaluate("(box, place) => box.setSelectionRange(place, place)", min(len(text), DRAWN_CHARACTERS) // 2)
    app.page.wait_for_timeout(2000)
    return box


def _press(result: Locator, key: str) -> float:
    page = result.page
    result.evaluate(_WATCH)
    page.keyboard.press(key)
    milliseconds = page.evaluate("window.painted")
    page.wait_for_timeout(80)
    return milliseconds


def _measure(echo: App, app: App, tokenizer: mergescope.Tokenizer, text: str, keys: int) -> dict[str, list[float]]:
    """The milliseconds of each keystroke, for each contender. They take turns."""
    _prepare(echo, text)
    box = _prepare(app, text)
    stages = app.settle().widget("stages")
    results = {"bare echo": echo.page.locator("textarea + p"), "mergescope": stages.locator(".row.tokens")}
    times: dict[str, list[float]] = {name: [] for name in results}
    for key in islice(cycle(TYPED), WARM_UP_KEYS + keys):
        for name, result in results.items():
            times[name].append(_press(result, key))

    box.press("ControlOrMeta+a")
    box.press("ControlOrMeta+c")
    ids = tokenizer.encode(app.page.evaluate("navigator.clipboard.readText()")).tolist()
    drawn = list(map(int, stages.locator(".token .id, .compact .ids .cell").all_text_contents()))
    if not drawn or drawn != ids[: len(drawn)] or f"{len(ids):,} tokens" not in stages.locator(".counts").inner_text():
        raise SystemExit("The page does not show the text's ids.")
    return {name: values[WARM_UP_KEYS:] for name, values in times.items()}


@click.command(help=__doc__)
@click.argument("source", metavar="TOKENIZER")
@click.argument("text_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--size", "sizes", multiple=True, default=[2048, 102_400], help="Bytes of text. May be repeated.")
@click.option("--keys", default=60, help="Keystrokes for each contender and size.")
def main(source: str, text_file: Path, sizes: tuple[int, ...], keys: int) -> None:
    tokenizer = mergescope.load(source)
    files = {FILES_VARIABLE: json.dumps([source])}
    rows = []
    with serve(Path(__file__).with_name("echo_app.py")) as bare, serve(**files) as ours, chromium() as browser:
        echo = App(browser, bare)
        echo.page.goto(bare.url)
        app = App(browser, ours).open()
        for size in sizes:
            with text_file.open("rb") as file:
                text = file.read(size).decode("utf-8", "ignore")
            times = _measure(echo, app, tokenizer, text, keys)
            floor = median(times["bare echo"])
            for name, values in times.items():
                usual = median(values)
                slow = quantiles(values, n=10)[-1]
                rows.append([f"{size:,} bytes, {name}", f"{usual:.1f}", f"{slow:.1f}", f"{usual / floor:.2f}x"])
    print_table(["Text", "Median, ms", "90th percentile, ms", "Against the echo"], rows)


if __name__ == "__main__":
    main()
