"""The cache of compiled kernels, on a copy of the package with one small kernel added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mergescope

PROBE = """
from mergescope.kernels.runtime.jit import struct_kernel
from mergescope.kernels.text import utf8

@struct_kernel
def probe(byte):
    return utf8.is_continuation(byte)

@struct_kernel
def other_probe(byte):
    return byte
"""
RUN = """
from mergescope.kernels.probe import other_probe, probe
print(probe(0x80), other_probe(1), "compiled" if probe.stats.cache_misses else "loaded")
"""


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "data", "analysis", "formats")
    shutil.copytree(Path(mergescope.__file__).parent, tmp_path / "mergescope", ignore=ignored)
    (tmp_path / "mergescope/kernels/probe.py").write_text(PROBE)
    return tmp_path


def run(copy, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(copy / "cache")} | variables
    return subprocess.run([sys.executable, "-c", RUN], cwd=copy, env=environment, capture_output=True, text=True)


def stored_probe(copy):
    (path,) = copy.glob("cache/*/probe.probe.*")
    return path


def test_a_change_to_any_kernel_source_compiles_again(copy):
    assert run(copy).stdout == "True 1 compiled\n"
    assert run(copy).stdout == "True 1 loaded\n"
    callee = copy / "mergescope/kernels/text/utf8.py"
    callee.write_text(callee.read_text().replace("byte & 0xC0 == 0x80", "byte & 0xC0 != 0x80 # Changed."))
    assert run(copy).stdout == "False 1 compiled\n"
    (copy / "mergescope/kernels/training/__init__.py").write_text("# Changed, though the probe does not use it.")
    assert run(copy).stdout == "False 1 compiled\n"
    assert len(list(copy.glob("cache/*/*"))) == 2  # The stale files were replaced.


def test_a_damaged_file_is_compiled_again(copy):
    run(copy)
    path = stored_probe(copy)
    good = path.read_bytes()
    half = len(good) // 2
    for damaged in (b"", good[:half], bytes(len(good)), good[:half] + bytes(200) + good[half + 200 :]):
        path.write_bytes(damaged)
        done = run(copy)
        assert (done.stdout, done.stderr) == ("True 1 compiled\n", "")
    assert run(copy).stdout == "True 1 loaded\n"


def test_with_no_folder_to_write_to_it_runs_and_says_so_once(copy):
    (copy / "file").touch()
    (copy / "mergescope/kernels/__pycache__").touch()
    blocked = str(copy / "file/folder")
    done = run(copy, NUMBA_CACHE_DIR=blocked, XDG_CACHE_HOME=blocked, HOME=blocked)
    assert done.stdout == "True 1 compiled\n"
    assert done.stderr.count("\n") == 1 and "cannot keep its compiled engine" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs a limit on the size of files")
def test_with_a_full_disk_it_runs_and_says_so_once(copy):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    (copy / "mergescope/kernels/probe.py").write_text(full + PROBE)
    done = run(copy, PYTHONDONTWRITEBYTECODE="1")
    assert done.stdout == "True 1 compiled\n"
    assert done.stderr.count("\n") == 1 and "cannot keep its compiled engine" in done.stderr


def test_switching_the_compiler_off_gets_a_message():
    command = [sys.executable, "-m", "mergescope", "encode", "sample_models/byte-level.json", "a"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("error: NUMBA_DISABLE_JIT is set")
