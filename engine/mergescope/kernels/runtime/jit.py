"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _sources(module: str) -> frozenset[str]:
    """A kernel module and those that it imports from."""
    homes = {getattr(value, "__module__", None) for value in vars(sys.modules[module]).values()}
    imported = {home for home in homes if isinstance(home, str) and home.startswith(f"{__package__}.")}
    return frozenset([module]).union(*map(_sources, imported - {module}))


@cache
def _stamp(module: str) -> tuple[int, ...]:
    return tuple(zlib.crc32(Path(str(sys.modules[name].__file__)).read_bytes()) for name in sorted(_sources(module)))


class _Cache(FunctionCache):
    """Numba's own key misses a change to a callee in another file, and whether bounds are checked."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), _stamp(self._py_func.__module__), bool(config.BOUNDSCHECK)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Numba numbers its files in order, so two processes that compile at once can overwrite each other's.
        files, first = self._cache_file, zlib.crc32(repr(self._index_key(sig, data.codegen)).encode())
        files._data_name = lambda number: type(files)._data_name(files, first + number)
        super().save_overload(sig, data)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own version first imports the whole compiler, which cached code doesn't need.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is compiled once and kept on disk."""
    return _cached(function)


def struct_kernel(function: Function) -> Function:
    """A kernel that takes only structs and numbers, and so needs no reference counting."""
    return _cached(function, _nrt=False)


def _inner(function: Function, **options: Any) -> Function:
    dispatcher = njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    # Numba would compile it again for each constant that it is called with.
    typed_call = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed_call(tuple(map(types.unliteral, args)), kws)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """A function that only kernels call. It cannot allocate arrays."""
    return _inner(function)


def inline(function: Function) -> Function:
    """A routine that is small or hot enough to be copied into its callers."""
    return _inner(function, forceinline=True)
