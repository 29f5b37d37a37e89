"""What visitors may do. docs/server.md states the rules."""

import json
import os
import signal
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from mergescope import limits
from mergescope.launch import FILES_VARIABLE, LAUNCHER_VARIABLE, SERVE_VARIABLE, address_of, is_loopback
from mergescope.pipeline.compile_notice import announce_compiling
from pages.server import secret
from pages.server.gate import Gate


def is_owner() -> bool:
    """Whether this visitor may use this computer's files, model stores, tokens and network.

    Only someone who has opened the address with the secret may, and on a shared server nobody.
    Ask on the script's own thread. On any other, the answer is no.
    """
    return not is_shared() and secret.is_in(st.context.cookies)


def is_shared() -> bool:
    """Whether the server was started for other people. Pages ask `is_owner` instead."""
    return bool(os.environ.get(SERVE_VARIABLE)) or not is_loopback(st.get_option("server.address"))


def launch_sources() -> list[str]:
    """The files and names given on the command line. They are offered to every visitor."""
    return json.loads(os.environ.get(FILES_VARIABLE, "[]"))


def max_text_bytes() -> int:
    return limits.MAX_TEXT_BYTES if is_owner() else limits.MAX_VISITOR_TEXT_BYTES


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
    elif LAUNCHER_VARIABLE not in os.environ:  # `streamlit run app.py`, which prints an address without the secret.
        address = address_of(st.get_option("server.address"), st.get_option("server.port"), secret.SECRET)
        print(f"\n  To open this computer's files and models, use {address}", flush=True)
    if os.name == "posix" and LAUNCHER_VARIABLE in os.environ:
        threading.Thread(target=_stop_with_launcher, args=[int(os.environ[LAUNCHER_VARIABLE])], daemon=True).start()
    yield


MIDDLEWARE = [Middleware(Gate, is_shared)]
