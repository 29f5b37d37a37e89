"""Opens dropped files from just the bytes that the reader asks for, so a 40 GB model stays in the browser.

The browser posts the names and sizes. Each reply names a range, which the browser posts next, and the reader is run
again on all that has come, until it needs no more. `st.file_uploader` would send everything.
"""

import asyncio
import secrets
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import orjson
import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import mergescope
from mergescope import MergescopeError, Tokenizer, limits
from pages.components import component, safe
from pages.server import hosting
from pages.state import session

_MOST_FILES = 500
_MOST_LIST_BYTES = 1 << 18
_LEAST_READ = 1 << 16


class _Missing(BaseException):
    """Not an `Exception`, so that no reader takes it for a fault in the file."""

    def __init__(self, file: "BrowserFile", end: int) -> None:
        self.file, self.end = file, end


@dataclass(eq=False)
class BrowserFile:
    name: str
    size: int
    head: bytearray = field(default_factory=bytearray, repr=False)  # All that has arrived.

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        if offset < end > len(self.head):
            raise _Missing(self, min(max(end, _LEAST_READ), self.size))
        return bytes(memoryview(self.head)[offset:end])


class Inbox:
    """One visitor's drop. Only their page knows its ticket, so no other visitor or site can post to it."""

    def __init__(self) -> None:
        self.ticket = secrets.token_urlsafe()
        self.lock = asyncio.Lock()
        self.files: list[BrowserFile] = []
        self.wanted: tuple[BrowserFile, int] | None = None
        self.outcome: Tokenizer | str | None = None

    def start(self, listing: Any) -> None:
        self.finish(None)
        if not isinstance(listing, list) or not all(map(_is_listed_file, listing)):
            raise MergescopeError("The browser did not describe the files. Drop them again.")
        if len(listing) > _MOST_FILES:
            raise MergescopeError(f"That is {len(listing):,} files. Drop only the tokenizer's own.")
        self.files = [BrowserFile(name, size) for name, size in listing]

    def attempt(self) -> None:
        try:
            self.finish(mergescope.load(self.files))
        except _Missing as missing:
            self.wanted = missing.file, missing.end
            self._check_room(missing.file)

    def finish(self, outcome: Tokenizer | str | None) -> None:
        self.files, self.wanted, self.outcome = [], None, outcome

    @property
    def size(self) -> int:
        """Counting what has been asked for."""
        file, end = self.wanted or (None, 0)
        return end + sum(len(other.head) for other in self.files if other is not file)

    def _check_room(self, file: BrowserFile) -> None:
        most = limits.MAX_VISITOR_UPLOAD_BYTES if hosting.is_shared() else 2 * limits.MAX_FILE_BYTES
        if self.size > most:
            raise MergescopeError(
                f"{file.name} needs {self.size:,} bytes to be sent, and the limit here is {most:,}. If it holds a "
                "model's weights, drop the tokenizer file that came with it."
            )
        if sum(inbox.size for inbox in list(_INBOXES.values())) > 8 * most:
            raise MergescopeError(f"Many files are being opened just now. Drop {file.name} again in a minute.")


_INBOXES: WeakValueDictionary[str, Inbox] = WeakValueDictionary()
_READING = asyncio.Semaphore(2)  # Reading a file takes several times its size in memory.


def _is_listed_file(item: Any) -> bool:
    return isinstance(item, list) and [type(part) for part in item] == [str, int] and item[1] >= 0


async def _body(request: Request, most: int) -> bytearray:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most:
            raise MergescopeError("The browser sent more than was asked for. Drop the file again.")
    return body


async def _take(request: Request, inbox: Inbox) -> None:
    if "start" in request.query_params:
        inbox.start(orjson.loads(await _body(request, _MOST_LIST_BYTES)))
    elif inbox.wanted:
        file, end = inbox.wanted
        file.head += await _body(request, end - len(file.head))
        if len(file.head) < end:
            raise MergescopeError(f"{file.name} changed while it was being read. Drop it again.")
    else:
        return
    async with _READING:
        await run_in_threadpool(inbox.attempt)


async def _receive(request: Request) -> Response:
    inbox = _INBOXES.get(request.path_params["ticket"])
    if inbox is None:
        return Response(status_code=404)
    async with inbox.lock:
        try:
            await _take(request, inbox)
        except MergescopeError as error:
            inbox.finish(str(error))
        except (ClientDisconnect, orjson.JSONDecodeError):
            inbox.finish("The file did not arrive. Drop it again.")
        if not inbox.wanted:
            return JSONResponse(None)
        file, end = inbox.wanted
        return JSONResponse({"file": inbox.files.index(file), "start": len(file.head), "end": end})


ROUTE = Route("/{base:path}drop/{ticket}", _receive, methods=["POST"])


def drop_zone() -> None:
    """Draw it, and add to the session whatever has been dropped since the last run."""
    inbox = st.session_state.setdefault("inbox", Inbox())
    _INBOXES[inbox.ticket] = inbox
    component.mount("drop", inbox.ticket, key="drop", on_done=lambda _: None)
    outcome, inbox.outcome = inbox.outcome, None
    if isinstance(outcome, str):
        safe.notice("error", outcome)
    elif outcome:
        session.add(outcome)
