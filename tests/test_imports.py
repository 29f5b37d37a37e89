"""Holds the directions of imports that docs/architecture.md describes."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "engine" / "mergescope"

# A part may import itself and the rows above its own.
LAYERS = [
    {"errors", "limits", "strings", "display", "progress"},
    {"spec", "output", "report"},
    {"unicode"},
    {"kernels"},
    {"patterns"},
    {"formats", "pipeline"},
    {"sources"},
    {"loading", "corpus"},
    {"training"},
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


def module_graph():
    """Each module of the library and the pages, with the modules that it imports, lazily or not."""
    files = [*PACKAGE.rglob("*.py"), *ROOT.glob("pages/**/*.py")]
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("engine."): path for path in files}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {}
    for module, path in paths.items():
        names = {name for name in imports(path) if (path.name, name) not in {(Path(f).name, n) for f, n in EXCEPTIONS}}
        graph[module] = {name if name in paths else name.rpartition(".")[0] for name in names} & paths.keys()
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = module_graph()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_a_folder_can_be_taken_in_at_a_glance():
    files = [*PACKAGE.rglob("*.py"), *ROOT.glob("pages/**/*.py")]
    modules = Counter(path.parent for path in files if not path.name.startswith("__"))
    assert {folder: count for folder, count in modules.items() if count > 16} == {}


def test_pages_do_not_import_the_command():
    graph = module_graph()
    imported = {name for module in graph if module.startswith("pages") for name in graph[module]}
    assert {name for name in imported if name.startswith("mergescope.cli")} == set()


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
