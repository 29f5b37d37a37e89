"""Keeps compiled kernels on disk, in the folder that Numba would use.

Numba's own cache misses a change to a callee in another file, and crashes on a damaged file. Here each file starts
with a digest of the kernels' sources and of its own contents. A file that is stale or damaged fails that check, so its
kernel is compiled again and the file is replaced.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_DIGEST_BYTES = 32
_KERNELS = Path(__file__).parents[1]


class KernelCache(NullCache):
    """The cache of one kernel. Numba calls it with its compiler's lock held."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it has to be compiled."""
        try:
            storage = CompileResultCacheImpl(self._function)
            stored = self._path(storage, signature, context.codegen()).read_bytes()
        except (OSError, RuntimeError):  # Numba raises RuntimeError if it finds no folder that it may write to.
            return None
        payload = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _digest(payload):
            return None
        # Numba's own cache would import the whole compiler here. Compiled code needs only the allocator.
        rtsys.initialize(context)
        return storage.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            storage = CompileResultCacheImpl(self._function)
        except RuntimeError:
            _warn_once("no folder for it can be written to")
            return
        if not storage.check_cachable(result):
            return
        payload = dumps(storage.reduce(result))
        try:
            self._path(storage, signature, result.codegen).write_bytes(_digest(payload) + payload)
        except OSError as error:
            _warn_once(f"{storage.locator.get_cache_path()}: {error.strerror}")

    def _path(self, storage: Any, signature: Any, codegen: Any) -> Path:
        """Each signature, processor and version of Python has a file of its own."""
        variant = (signature, codegen.magic_tuple(), sys.implementation.cache_tag, bool(numba.config.BOUNDSCHECK))
        tag = hashlib.sha256(repr(variant).encode()).hexdigest()[:16]
        module = self._function.__module__.rpartition(".")[2]
        return Path(storage.locator.get_cache_path(), f"{module}.{self._function.__name__}.{tag}.kernel")


def _digest(payload: bytes) -> bytes:
    return hashlib.sha256(_sources_digest() + payload).digest()


@cache
def _sources_digest() -> bytes:
    """Changes whenever any file under `kernels/` does, or the compiler."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    for path in sorted(_KERNELS.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_has_warned = False


def _warn_once(cause: str) -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        logging.getLogger("mergescope").warning(
            "mergescope cannot keep its compiled engine (%s), so every run will compile it again. "
            "Set NUMBA_CACHE_DIR to a folder that has room.",
            cause,
        )
