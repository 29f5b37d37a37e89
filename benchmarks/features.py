"""Each feature through the library and the command, at a usual size and at about ten times that.

    python -m benchmarks.features MODEL SMALL LARGE TEXT_FILE

MODEL is a folder with a BPE tokenizer and a chat template. It works on parts of TEXT_FILE, which should have 20 MB.
SMALL and LARGE are GGUFs, such as Llama 2's and Gemma's, for the features whose input is a vocabulary. Those features'
times include loading it. The library is timed on a second call, and a command as a whole process.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import mergescope
from benchmarks.timing import Job, print_table, race
from mergescope import Corpus, Tokenizer
from mergescope.analysis.merging import UNREACHABLE_BY_DIGEST
from mergescope.formats.gguf.keys import PREFIX
from mergescope.formats.gguf.rewrite import rewritten
from mergescope.formats.stored import require_gguf
from mergescope.pipeline.warmup import warm_up

TURN_CHARACTERS = 400
LANGUAGES = 20


class Case(NamedTuple):
    call: Job
    arguments: list[object]  # Of the command that does the same.


@dataclass
class Inputs:
    """Makes the inputs of one size, which is `scale` times the usual one."""

    model: Path
    tokenizer: Tokenizer  # The model's.
    vocabulary: Path
    whole_text: str
    scale: int
    folder: Path

    def text(self, usual_characters: int) -> str:
        return self.whole_text[: usual_characters * self.scale]

    def turns(self, usual_count: int) -> list[dict[str, str]]:
        text = self.text(usual_count * TURN_CHARACTERS)
        roles = cycle(["user", "assistant"])
        starts = range(0, len(text), TURN_CHARACTERS)
        return [{"role": next(roles), "content": text[start : start + TURN_CHARACTERS]} for start in starts]

    def file(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, "utf-8")
        return path

    def text_file(self, usual_characters: int) -> Path:
        return self.file("text.txt", self.text(usual_characters))

    def rows_file(self, rows: list[Any]) -> Path:
        return self.file("rows.jsonl", "\n".join(map(json.dumps, rows)))

    def dataset(self, usual_rows: int) -> Path:
        turns = self.turns(4 * usual_rows)
        return self.rows_file([{"messages": turns[start : start + 4]} for start in range(0, len(turns), 4)])

    def model_copy(self, name: str) -> Path:
        copy = self.folder / name
        copy.mkdir(exist_ok=True)
        for path in self.model.glob("*.j*"):  # Its JSON and Jinja files.
            shutil.copyfile(path, copy / path.name)
        return copy

    def faulty_copy(self) -> Path:
        """The vocabulary with two faults: a word is its EOS, and it adds that to every text."""
        header = require_gguf(mergescope.load(self.vocabulary).spec).header
        path = self.folder / "faulty.gguf"
        path.write_bytes(rewritten(header, {f"{PREFIX}eos_token_id": 5000, f"{PREFIX}add_eos_token": True}))
        return path


def chat(inputs: Inputs) -> Case:
    messages = inputs.turns(20)
    request = inputs.file("request.json", json.dumps(messages))
    return Case(
        lambda: mergescope.chat(inputs.tokenizer, messages).to_dict(), ["chat", inputs.model, "--request", request]
    )


def audit(inputs: Inputs) -> Case:
    dataset = inputs.dataset(1000)
    return Case(partial(mergescope.audit, inputs.tokenizer, dataset), ["chat", inputs.model, "--corpus", dataset])


def template_diff(inputs: Inputs) -> Case:
    """The two templates do the same, so that every conversation has to be tried."""
    template = inputs.tokenizer.spec.about.chat_templates["default"]
    copy = inputs.model_copy("respelled")
    unused_branches = [f"{{% if switch_{number} and false %}}{{% endif %}}" for number in range(2 * inputs.scale)]
    (copy / "chat_template.jinja").write_text("".join([*unused_branches, template]), "utf-8")
    return Case(partial(mergescope.diff, inputs.tokenizer, mergescope.load(copy)), ["diff", inputs.model, copy])


def check(inputs: Inputs) -> Case:
    return Case(partial(mergescope.check, inputs.vocabulary), ["check", inputs.vocabulary])


def sweep(inputs: Inputs) -> Case:
    models = [inputs.model_copy(f"model-{number}") for number in range(inputs.scale)]
    return Case(partial(mergescope.sweep, models), ["check", *models])


def diff(inputs: Inputs) -> Case:
    faulty = inputs.faulty_copy()
    return Case(partial(mergescope.diff, inputs.vocabulary, faulty), ["diff", inputs.vocabulary, faulty])


def fix(inputs: Inputs) -> Case:
    faulty = inputs.faulty_copy()
    return Case(partial(mergescope.fix, faulty, like=inputs.vocabulary), ["fix", faulty, "--like", inputs.vocabulary])


def explain(inputs: Inputs) -> Case:
    text = inputs.text(1000)
    ids = mergescope.load(inputs.model, pattern=r"\s?\S+|\s+").encode(text).tolist()
    return Case(partial(mergescope.explain, inputs.tokenizer, text, ids), ["explain", inputs.model, "--", text, ids])


def vectors(inputs: Inputs) -> Case:
    arguments = ["vectors", inputs.vocabulary, "-o", inputs.folder / "vectors.jsonl", "--force"]
    return Case(lambda: mergescope.vectors(inputs.vocabulary).json_lines(), arguments)


def verify(inputs: Inputs) -> Case:
    """The answers are those of a program that trims its text."""
    tokenizer = mergescope.load(inputs.vocabulary)
    texts = [json.loads(line)["text"] for line in mergescope.vectors(tokenizer).json_lines().splitlines()]
    cases = inputs.rows_file([{"text": text, "ids": tokenizer.encode(text.strip()).tolist()} for text in texts])
    return Case(
        partial(mergescope.verify, inputs.vocabulary, cases=cases), ["verify", inputs.vocabulary, "--cases", cases]
    )


def convert(inputs: Inputs) -> Case:
    copy = inputs.folder / "converted.json"
    return Case(
        lambda: mergescope.load(inputs.vocabulary).save(copy, overwrite=True, lossy=True),
        ["convert", inputs.vocabulary, "-o", copy, "--force", "--lossy"],
    )


def train(option: str, value: str, inputs: Inputs) -> Case:
    text = inputs.text_file(500_000)
    merges = 1000 * inputs.scale
    choice: dict[str, Any] = {option: value}
    return Case(
        partial(mergescope.train, text, merges=merges, **choice),
        ["train", text, "--merges", merges, f"--{option}", value],
    )


def extend(inputs: Inputs) -> Case:
    text = inputs.text_file(500_000)
    merges = 500 * inputs.scale
    return Case(
        partial(mergescope.extend, inputs.tokenizer, text, merges),
        ["train", text, "--extend", inputs.model, "--merges", merges],
    )


def homework(inputs: Inputs) -> Case:
    """The student has followed another course's rule for ties."""
    text = inputs.text_file(100_000)
    merges = inputs.folder / "merges.txt"
    mergescope.train(text, merges=200 * inputs.scale, recipe="huggingface").save(merges, overwrite=True)
    return Case(
        partial(mergescope.check_homework, text, merges.read_text("utf-8"), "cs336"),
        ["homework", merges, text, "--recipe", "cs336"],
    )


def compare(inputs: Inputs, corpus: Corpus, options: list[object], baseline: str | None = None) -> Case:
    """The model against a sample, with the report and its figures."""
    sample = Path(__file__).parents[1] / "sample_models" / "byte-level.json"
    tokenizers = [inputs.tokenizer, mergescope.load(sample)]
    report = inputs.folder / "report.html"
    return Case(
        lambda: mergescope.compare(tokenizers, corpus=corpus, baseline=baseline).html(),
        ["compare", inputs.model, sample, *options, "--html", report, "--force"],
    )


def compare_corpus(inputs: Inputs) -> Case:
    text = inputs.text_file(2_000_000)
    return compare(inputs, Corpus(text, lines=True), ["--corpus", text, "--lines"])


def compare_languages(inputs: Inputs) -> Case:
    languages = cycle(f"language {number}" for number in range(LANGUAGES * inputs.scale))
    turns = inputs.turns(LANGUAGES * 100)
    rows = inputs.rows_file([{"text": turn["content"], "language": next(languages)} for turn in turns])
    options: list[object] = ["--corpus", rows, "--group-by", "language", "--baseline", "language 0"]
    return compare(inputs, Corpus(rows, group_by="language"), options, baseline="language 0")


def untrained(inputs: Inputs) -> Case:
    model = inputs.model_copy("with-weights")
    shape = [inputs.tokenizer.vocab_size, 64 * inputs.scale]
    rows = np.random.default_rng(0).standard_normal(shape, np.float32).astype(np.float16)
    tensor = {"dtype": "F16", "shape": shape, "data_offsets": [0, rows.nbytes]}
    header = json.dumps({"model.embed_tokens.weight": tensor}).encode()
    (model / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + rows.tobytes())
    return Case(partial(mergescope.untrained, mergescope.load(model)), ["untrained", model])


FEATURES: dict[str, Callable[[Inputs], Case]] = {
    "`chat`, 20 turns": chat,
    "`audit`, 1,000 rows": audit,
    "`diff` of templates, 2 more switches": template_diff,
    "`check`, a vocabulary": check,
    "`sweep`, 1 copy of the model": sweep,
    "`diff`, a vocabulary": diff,
    "`fix`, a vocabulary": fix,
    "`explain`, 1 KB": explain,
    "`vectors`, a vocabulary": vectors,
    "`verify`, a vocabulary": verify,
    "`convert`, a vocabulary": convert,
    "CS336's recipe, 0.5 MB, 1,000 merges": partial(train, "recipe", "cs336"),
    "minbpe's basic recipe, the same": partial(train, "recipe", "minbpe-basic"),
    "WordPiece, the same": partial(train, "model", "wordpiece"),
    "Unigram, the same": partial(train, "model", "unigram"),
    "`extend`, 0.5 MB, 500 tokens": extend,
    "Homework, 0.1 MB, 200 merges": homework,
    "`compare` with figures, 2 MB": compare_corpus,
    "The same for fairness, 20 languages": compare_languages,
    "`untrained`, 64 columns": untrained,
}


def run_command(arguments: list[object]) -> None:
    done = subprocess.run([sys.executable, "-m", "mergescope", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:  # Status 1 means that it found a fault.
        raise SystemExit(done.stderr)


def measure(case: Case) -> dict[str, float]:
    UNREACHABLE_BY_DIGEST.clear()  # The vocabulary must be new to the library, as it is to the command.
    return race({"library": lambda: case.call, "command": lambda: partial(run_command, case.arguments)}, rounds=1)


def rows(names: list[str], usual: Inputs, large: Inputs) -> Iterator[list[str]]:
    for name in names:
        case = FEATURES[name](usual)
        case.call()  # Imports the feature, and loads its kernels.
        times = [measure(case), measure(FEATURES[name](large))]
        yield [name, *(f"{each[way]:.3f}" for way in ("library", "command") for each in times)]


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("small", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("large", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("text_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--only", default="", help="Time only the features whose name has this in it.")
def main(model: Path, small: Path, large: Path, text_file: Path, only: str) -> None:
    tokenizer = mergescope.load(model)
    warm_up()  # So that no time includes compiling.
    text = text_file.read_text("utf-8")
    names = [name for name in FEATURES if only in name]
    with tempfile.TemporaryDirectory() as folder:
        usual = Inputs(model, tokenizer, small, text, 1, Path(folder))
        tenfold = Inputs(model, tokenizer, large, text, 10, Path(folder))
        header = ["Feature, at its usual size", "Library, s", "At ten times", "Command, s", "At ten times"]
        print_table(header, rows(names, usual, tenfold))


if __name__ == "__main__":
    main()
