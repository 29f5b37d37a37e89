"""Files that stay in the visitor's browser, and are read from there by ranges. So a 40 GB model is never uploaded.

A tab with dropped files keeps a WebSocket open. The server asks for `{"file", "start", "end"}`, and the tab answers
with those bytes, or with none if it no longer has the file.
"""

import asyncio
from dataclasses import dataclass

from starlette.websockets import WebSocket, WebSocketDisconnect

from mergescope import MergescopeError

BLOCK_BYTES = 4 << 20
_ANSWER_SECONDS = 60
_LEAST_READ = 1 << 16


class Channel:
    """The WebSocket to one tab."""

    def __init__(self, socket: WebSocket) -> None:
        self.socket = socket
        self.loop = asyncio.get_running_loop()
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[bytes] | None = None

    async def ask(self, file_id: str, start: int, end: int) -> bytes:
        """That range, or nothing if the tab does not give it."""
        async with self._one_at_a_time:
            self._answer = self.loop.create_future()
            try:
                await self.socket.send_json({"file": file_id, "start": start, "end": end})
                return await asyncio.wait_for(self._answer, _ANSWER_SECONDS)
            except TimeoutError:
                await self.socket.close()  # A late answer would be taken for the next range.
            except (WebSocketDisconnect, RuntimeError):
                pass
            return b""

    def deliver(self, data: bytes) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(data)


CHANNELS: dict[str, Channel] = {}  # By the visitor's id.


@dataclass(frozen=True, eq=False)
class BrowserFile:
    """Holds none of its bytes. `read` waits for the browser, so never call it on the server's event loop."""

    name: str
    size: int
    visitor_id: str
    file_id: str

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        return b"".join(self._block(start, min(start + BLOCK_BYTES, end)) for start in range(offset, end, BLOCK_BYTES))

    def _block(self, start: int, end: int) -> bytes:
        data = b""
        if channel := CHANNELS.get(self.visitor_id):
            data = asyncio.run_coroutine_threadsafe(channel.ask(self.file_id, start, end), channel.loop).result()
        if len(data) != end - start:
            raise MergescopeError(
                f"The browser can no longer read {self.name}: the page was reloaded or the file has changed. "
                "Drop it again."
            )
        return data


@dataclass
class Allowance:
    """How many bytes the files of one drop may hold together."""

    most: int
    used: int = 0


class BufferedFile:
    """Holds the start of a browser's file as far as it has been read, since readers go over it several times."""

    def __init__(self, file: BrowserFile, allowance: Allowance) -> None:
        self.name = file.name
        self.size = file.size
        self._file = file
        self._allowance = allowance
        self._start = b""

    @property
    def held_bytes(self) -> int:
        return len(self._start)

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        held = len(self._start)
        if offset > held + _LEAST_READ:
            self._spend(max(0, end - offset))
            return self._file.read(offset, length)
        if end > held:
            wanted = min(max(end, held + _LEAST_READ), self.size) - held
            self._spend(wanted)
            self._start += self._file.read(held, wanted)
        return self._start[offset:end]

    def _spend(self, count: int) -> None:
        allowance = self._allowance
        if allowance.used + count > allowance.most:
            raise MergescopeError(
                f"{self.name} needs {allowance.used + count:,} bytes to be sent, and the limit here is "
                f"{allowance.most:,}. If it holds a model's weights, drop the tokenizer file that came with it."
            )
        allowance.used += count
