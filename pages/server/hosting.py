"""What visitors may do, and how much memory they may hold. docs/server.md states the rules."""

import gc
import json
import os
import signal
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

import streamlit as st
from starlette.middleware import Middleware

from mergescope import MergescopeError, Tokenizer, limits
from mergescope.launch import FILES_VARIABLE, LAUNCHER_VARIABLE, SERVE_VARIABLE, is_loopback
from mergescope.pipeline.compile_notice import announce_compiling
from pages.server.gate import Gate

_held: WeakKeyDictionary[Tokenizer, tuple[object, int]] = WeakKeyDictionary()  # The visitor, and the bytes.
_held_lock = threading.Lock()


def is_shared() -> bool:
    """Whether visitors may be strangers. If so, no page may open, list or write this computer's files."""
    return bool(os.environ.get(SERVE_VARIABLE)) or not is_loopback(st.get_option("server.address"))


def launch_sources() -> list[str]:
    """The files and names given on the command line. They are offered to every visitor."""
    return json.loads(os.environ.get(FILES_VARIABLE, "[]"))


def max_text_bytes() -> int:
    return limits.MAX_VISITOR_TEXT_BYTES if is_shared() else limits.MAX_TEXT_BYTES


def admit(tokenizer: Tokenizer) -> None:
    """Count a visitor's own tokenizer against the memory limits for as long as it lives, or refuse it."""
    if not is_shared() or tokenizer in _held:
        return
    visitor, size = st.session_state.setdefault("hosting.visitor", object()), _footprint(tokenizer)
    with _held_lock:
        if _shortage(visitor, size):
            gc.collect()  # A removed tokenizer, or a visitor who has left, may only be waiting for this.
        if shortage := _shortage(visitor, size):
            raise MergescopeError(f"{tokenizer.name} was not loaded: {shortage}")
        _held[tokenizer] = visitor, size


def _footprint(tokenizer: Tokenizer) -> int:
    """A generous estimate of its memory, with the tables that the engine and the pages build from it."""
    spec = tokenizer.spec
    merges = getattr(spec.model, "merges", None)
    rows = len(spec.vocabulary) + (0 if merges is None else len(merges) // 4)
    return (8 << 20) + 300 * rows + 3 * len(spec.vocabulary.spellings.data)


def _shortage(visitor: object, size: int) -> str | None:
    held = list(_held.values())
    if size + sum(count for owner, count in held if owner is visitor) > limits.MAX_VISITOR_BYTES:
        return f"a visitor's tokenizers may take {limits.MAX_VISITOR_BYTES >> 20} MB here. Remove one of yours first."
    if size + sum(count for _, count in held) > limits.MAX_SERVER_BYTES:
        return "the server's memory is full. Remove one of your tokenizers, or try again later."
    return None


def _stop_with_launcher(launcher: int) -> None:
    """A launcher that is killed outright cannot stop us itself."""
    while os.getppid() == launcher:
        time.sleep(1)
    signal.raise_signal(signal.SIGTERM)


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    announce_compiling(print)
    if is_shared():
        st.set_option("client.showErrorDetails", "none")  # A traceback names the server's folders.
    if os.name == "posix" and LAUNCHER_VARIABLE in os.environ:
        threading.Thread(target=_stop_with_launcher, args=[int(os.environ[LAUNCHER_VARIABLE])], daemon=True).start()
    yield


MIDDLEWARE = [Middleware(Gate, is_shared)]
