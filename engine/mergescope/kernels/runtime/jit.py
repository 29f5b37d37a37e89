"""The decorators that turn a function into a kernel."""

import atexit
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import config, njit, types
from numba.core.compiler_lock import global_compiler_lock

from mergescope.errors import MergescopeError
from mergescope.kernels.runtime.cache import KernelCache
from mergescope.kernels.runtime.threads import on_another_thread

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

if config.DISABLE_JIT:
    raise MergescopeError("NUMBA_DISABLE_JIT is set, but mergescope's engine runs only when compiled. Unset it.")

# A child that is forked while another thread compiles would inherit a lock that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@atexit.register
def _wait_for_the_compiler() -> None:
    """LLVM crashes if the process is torn down while another thread compiles."""
    with global_compiler_lock:
        pass


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is compiled once and kept on disk."""
    return _entry_point(function)


def struct_kernel(function: Function) -> Function:
    """A kernel that takes only structs, spans and numbers, and so needs no reference counting."""
    return _entry_point(function, _nrt=False)


def routine(function: Function) -> Function:
    """A function that only kernels call. It cannot allocate arrays."""
    return _callee(function)


def inline(function: Function) -> Function:
    """A routine that is small or hot enough to be copied into its callers."""
    return _callee(function, forceinline=True)


def _entry_point(function: Function, **options: Any) -> Function:
    dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = partial(_compile_away_from_signals, dispatcher.compile)
    return cast(Function, dispatcher)


def _compile_away_from_signals(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile or load a kernel, but not on the main thread, which is where Python runs signal handlers.

    LLVM calls back into Python as it works. An exception from a handler is lost there, and leaves broken code behind.
    """
    if threading.get_ident() != threading.main_thread().ident or global_compiler_lock.is_locked():
        return compile_for(signature)
    return on_another_thread(compile_for, signature)


def _callee(function: Function, **options: Any) -> Function:
    dispatcher = njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    # Numba would compile it again for each constant that it is called with.
    typed_call = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed_call(tuple(map(types.unliteral, args)), kws)
    return cast(Function, dispatcher)
