"""Opens the tokenizers in files that are dropped on the page. server/browser_files.py reads them."""

import asyncio
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import orjson
from starlette.concurrency import run_in_threadpool
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

import mergescope
from mergescope import MergescopeError, Tokenizer, display, limits
from mergescope.analysis.explore.file_groups import file_groups, named_for_its_model
from mergescope.formats.files import File
from mergescope.formats.stored import stored_gguf
from pages.components import component, layout
from pages.server.browser_files import CHANNELS, Allowance, BrowserFile, BufferedFile, Channel
from pages.state import session, visitors
from pages.state.visitors import Entry, Visitor

_LONGEST_LISTING = 4 << 20
_GREETING_SECONDS = 10
_READING = asyncio.Semaphore(3)  # Reading a file takes several times its size in memory.


class Outcome(NamedTuple):
    opened: list[str]  # Labels.
    problems: list[str]


def drop_zone() -> None:
    component.mount("drop", session.visitor().id, key="drop", on_done=lambda _: None)


def _open_drop(visitor: Visitor, folder: str | None, files: list[BrowserFile]) -> Outcome:
    """Add each tokenizer in some loose files, or in one folder, to the sidebar."""
    allowance = Allowance(2 * limits.MAX_FILE_BYTES if visitor.is_owner else limits.MAX_VISITOR_UPLOAD_BYTES)
    buffered = [BufferedFile(file, allowance) for file in files]
    groups = file_groups(buffered, is_folder=folder is not None)
    outcome = Outcome([], [])
    most = limits.MAX_DROPPED_TOKENIZERS
    # The last one added becomes the current one.
    for group in reversed(groups[:most]):
        try:
            tokenizer = named_for_its_model(mergescope.load(group), folder)
            entry = Entry(tokenizer, files=_model_files(tokenizer, group, files))
            entry.held_bytes = sum(file.held_bytes for file in buffered if file in group)
            outcome.opened.insert(0, session.add_entry(visitor, entry))
        except MergescopeError as error:
            outcome.problems.insert(0, layout.for_a_page(str(error)))
    if extra := [group[0].name for group in groups[most:]]:
        outcome.problems.append(f"One drop opens {most} tokenizers. Not opened: {', '.join(extra)}.")
    return outcome


def _model_files(tokenizer: Tokenizer, group: list[File], dropped: list[BrowserFile]) -> list[BrowserFile]:
    """A tokenizer's own files and, unless it is a GGUF, which holds its own, the weights that came with them."""
    names = {file.name for file in group}
    if not stored_gguf(tokenizer.spec):
        names |= {file.name for file in dropped if ".safetensors" in file.name.lower()}
    return [file for file in dropped if file.name in names]


def _listed_files(visitor: Visitor, listing: Any) -> tuple[str | None, list[BrowserFile]]:
    """The folder's name, if it was one, and the files."""
    match listing:
        case {"folder": str() | None as folder, "files": list(items)}:
            if len(items) > limits.MAX_DROPPED_FILES:
                raise MergescopeError(f"That is {len(items):,} files. Drop only the tokenizer's own.")
            return folder and folder[:255], [_listed_file(visitor, item) for item in items]
    raise MergescopeError("The browser did not describe the files. Drop them again.")


def _listed_file(visitor: Visitor, item: Any) -> BrowserFile:
    match item:
        case [str(file_id), str(name), int(size)] if size >= 0:
            return BrowserFile(name[:255], size, visitor.id, file_id[:64])
    raise MergescopeError("The browser did not describe the files. Drop them again.")


async def _answer_listing(socket: WebSocket, visitor: Visitor, listing: str) -> None:
    outcome = Outcome([], ["Something went wrong while reading. The server's terminal has the details."])
    try:
        folder, files = _listed_files(visitor, orjson.loads(listing))
        async with nullcontext() if visitor.is_owner else _READING:
            outcome = await run_in_threadpool(_open_drop, visitor, folder, files)
    except (MergescopeError, orjson.JSONDecodeError) as error:
        outcome = Outcome([], [str(error)])
    finally:
        with suppress(WebSocketDisconnect, RuntimeError):
            await socket.send_json({"opened": outcome.opened, "problems": list(map(display.safe, outcome.problems))})


async def _serve(socket: WebSocket) -> None:
    """The tab sends its id, which no other visitor or site knows. Then a text is a new drop, and bytes are a range."""
    await socket.accept()
    try:
        greeting = await asyncio.wait_for(socket.receive(), _GREETING_SECONDS)
    except TimeoutError:
        return
    visitor_id = greeting.get("text") or ""
    if not visitors.find(visitor_id):
        return
    channel = CHANNELS[visitor_id] = Channel(socket)
    opening: asyncio.Task[None] | None = None
    try:
        while (message := await socket.receive())["type"] == "websocket.receive":
            visitor = visitors.find(visitor_id)
            if visitor is None or len(message.get("text") or "") > _LONGEST_LISTING:
                break
            if message.get("text") is None:
                channel.deliver(message["bytes"])
            elif opening is None or opening.done():
                opening = asyncio.create_task(_answer_listing(socket, visitor, message["text"]))
    finally:
        channel.deliver(b"")
        if CHANNELS.get(visitor_id) is channel:
            del CHANNELS[visitor_id]


ROUTE = WebSocketRoute("/{base:path}drop", _serve)
