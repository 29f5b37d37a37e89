"""The parts of Numba that `kernels/runtime` uses although they are not in its public API.

Some of them would fail in silence if they moved, so each is checked by its effect. Run this before raising the cap on
Numba's version.
"""

import ast
import threading
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from numba.core.event import Listener, install_listener

from mergescope import kernels
from mergescope.kernels.runtime.cache import KernelCache
from mergescope.kernels.runtime.jit import kernel, routine, struct_kernel
from mergescope.kernels.runtime.rows import Row, Rows
from mergescope.kernels.runtime.structs import Struct, address_of, call, reserve, run_python

INTERNAL_MODULES = {
    "numba.core",  # Only for cgutils, which the guide to extending Numba uses too.
    "numba.core.caching",
    "numba.core.compiler_lock",
    "numba.core.runtime",
    "numba.core.serialize",
    "numba.core.typing.templates",
}


class Point(Row):
    x: int
    y: int


class Path2D(Struct):
    points: Rows[Point]

    def run_python(self, argument):
        raise ZeroDivisionError("from Python")


@pytest.fixture(autouse=True)
def cache_calls(monkeypatch):
    """Keeps these kernels off the disk."""
    calls = []
    monkeypatch.setattr(KernelCache, "load_overload", lambda *_: calls.append("load"))
    monkeypatch.setattr(KernelCache, "save_overload", lambda *_: calls.append("save"))
    return calls


def test_only_the_runtime_imports_them():
    folder = Path(kernels.__file__).parent
    found = {
        (path.parent.name, node.module)
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("numba.core")
    }
    assert found == {("runtime", module) for module in INTERNAL_MODULES}


def test_a_dispatcher_uses_our_cache_and_compiles_off_the_main_thread(cache_calls):
    class Watcher(Listener):
        def on_start(self, event):
            cache_calls.append(
                (threading.get_ident() == threading.main_thread().ident, global_compiler_lock.is_locked())
            )

        def on_end(self, event):
            pass

    with install_listener("numba:compile", Watcher()):
        assert struct_kernel(lambda number: number)(7) == 7
    assert cache_calls == ["load", (False, True), "save"]


def test_a_routine_is_compiled_once_for_all_constants():
    double = routine(lambda number: 2 * number)
    assert njit(lambda: double(1) + double(2))() == 6
    assert len(double.signatures) == 1


def test_only_a_plain_kernel_can_allocate():
    assert kernel(lambda size: len(np.empty(size)))(3) == 3
    with pytest.raises(Exception, match="NRT"):
        struct_kernel(lambda size: len(np.empty(size)))(3)


def test_a_kernel_grows_rows_and_an_exception_from_python_stops_its_callers():
    @struct_kernel
    def inner(path: Path2D) -> None:
        reserve(path, "points", 3)[2].y = 5
        run_python(path, path)

    @struct_kernel
    def outer(address, path):
        call(address, path)
        path.points[2].y = 6

    path = Path2D()
    with pytest.raises(ZeroDivisionError, match="from Python"):
        outer(address_of(inner), path)
    assert path.points["y"][2] == 5
