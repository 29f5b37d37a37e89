"""Holds the directions of imports that docs/architecture.md describes."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "engine" / "mergescope"

# A part may import itself and the rows above its own.
LAYERS = [
    {"errors", "limits", "strings", "display"},
    {"spec", "output"},
    {"unicode"},
    {"kernels"},
    {"patterns"},
    {"formats", "pipeline"},
    {"sources"},
    {"loading"},
    {"analysis"},
    {"launch"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
# `Tokenizer.save` is a convenience that imports its work when it is called.
EXCEPTIONS = {("pipeline/tokenizer.py", "mergescope.analysis.convert.save")}
FRONT_END = {"streamlit", "pandas", "plotly"}
OTHER_ENCODERS = {"tokenizers", "tiktoken", "sentencepiece", "llama_cpp", "transformers"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def library_imports():
    return {(path.relative_to(PACKAGE).as_posix(), name) for path in PACKAGE.rglob("*.py") for name in imports(path)}


def test_imports_run_one_way():
    def allowed(file, name):
        importer, imported = file.split("/")[0].removesuffix(".py"), [*name.split("."), ""][1]
        return importer == imported or LEVELS.get(imported, len(LAYERS)) < LEVELS[importer]

    inner = {(file, name) for file, name in library_imports() if name.split(".")[0] == "mergescope"}
    assert {pair for pair in inner if not allowed(*pair)} == EXCEPTIONS


def test_the_library_needs_no_page_and_no_other_encoder():
    banned = {"streamlit", "plotly", "pages", "app", "tests", *OTHER_ENCODERS}
    assert {(file, name) for file, name in library_imports() if name.split(".")[0] in banned} == set()


def test_pages_use_no_other_encoder_and_no_kernel():
    names = {name for path in [ROOT / "app.py", *ROOT.glob("pages/**/*.py")] for name in imports(path)}
    assert {name for name in names if name.split(".")[0] in OTHER_ENCODERS or ".kernels." in name} == set()


def modules_after(code, *arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run([sys.executable, "-c", report + code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return set(done.stderr.split())


def test_using_the_library_imports_no_front_end(tmp_path):
    code = """
from mergescope import *
a, b = (train(["the cat sat on the mat"], vocab_size=size) for size in (260, 262))
a.save(sys.argv[1])
a = load(sys.argv[1])
a.decode(a.encode("the cat")), a.trace("the cat")._repr_html_(), check(a), diff(a, b)._repr_html_()
explain(a, "the cat", [1, 2])
"""
    assert "numba" in (modules := modules_after(code, tmp_path / "tokenizer.json"))
    assert modules & FRONT_END == set()


@pytest.mark.parametrize("arguments", [["--help"], ["encode", "--help"]])
def test_help_does_not_wait_for_the_engine(arguments):
    assert modules_after("from mergescope.cli import main; main()", *arguments) & {"numba", "rich"} == set()
