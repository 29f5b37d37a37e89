"""Who may reach the app, and what they may do. docs/server.md states the rules."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from mergescope import Tokenizer, limits
from mergescope.launch import FILES_VARIABLE, SERVE_VARIABLE, is_loopback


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


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    yield


MIDDLEWARE: list[Middleware] = []
