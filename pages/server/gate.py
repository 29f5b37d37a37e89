"""Turns away, before Streamlit sees them, the requests that this server should not take."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit import runtime

from mergescope import limits
from mergescope.launch import is_loopback

_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
_UPLOAD = re.compile(r"/_stcore/upload_file/([^/]+)/")

Refusal = tuple[str, int]  # A message and an HTTP status.


class Gate:
    """A private server answers only this computer. A shared one bounds its visitors and their uploads."""

    def __init__(self, app: ASGIApp, is_shared: Callable[[], bool]) -> None:
        self.app, self.is_shared = app, is_shared
        self.visitors = 0
        self.arriving: Counter[str] = Counter()  # Bytes of uploads under way, for each session.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        headers, is_socket = Headers(scope=scope), scope["type"] == "websocket"
        upload = _UPLOAD.search(scope["path"]) if scope.get("method") == "PUT" else None
        length = headers.get("content-length", "")
        arriving = Counter({upload[1]: int(length)} if upload and length.isdecimal() else {})

        if not self.is_shared():
            refusal = _stranger(scope, headers)
        elif upload:
            refusal = self._too_much(upload[1], arriving) if arriving else ("An upload must state its length.", 411)
        elif self.visitors >= limits.MAX_VISITORS and (is_socket or "text/html" in headers.get("accept", "")):
            refusal = f"This server is full, with {limits.MAX_VISITORS} visitors. Try again in a few minutes.", 503
        else:
            refusal = None
        if refusal:
            return await (WebSocketClose(1008) if is_socket else PlainTextResponse(*refusal))(scope, receive, send)

        self.visitors += is_socket
        self.arriving += arriving
        try:
            return await self.app(scope, receive, send)
        finally:
            self.visitors -= is_socket
            self.arriving -= arriving

    def _too_much(self, session: str, arriving: Counter[str]) -> Refusal | None:
        held = _uploaded() + self.arriving + arriving
        if held[session] > limits.MAX_VISITOR_UPLOAD_BYTES:
            return f"A visitor's uploads may add up to {limits.MAX_VISITOR_UPLOAD_BYTES >> 20} MB here.", 413
        if held.total() > limits.MAX_SERVER_UPLOAD_BYTES:
            return "The server has no room for more uploads. Try again later.", 507
        return None


def _uploaded() -> Counter[str]:
    manager: Any = runtime.get_instance().uploaded_file_mgr
    stored = manager.file_storage.copy()
    return Counter(
        {session: sum(len(file.data) for file in files.copy().values()) for session, files in stored.items()}
    )


def _stranger(scope: Scope, headers: Headers) -> Refusal | None:
    """The Host stops DNS rebinding, the Origin another site's script, and the peer a proxy or a wider binding."""
    host = headers.get("host", "").lower()
    match = _HOST.fullmatch(host)
    peer = scope.get("client") or [None]
    same_origin = headers.get("origin", f"http://{host}").lower() in (f"http://{host}", f"https://{host}")
    if match and is_loopback(match[1] or match[2]) and is_loopback(peer[0]) and same_origin:
        return None
    return "This mergescope answers only its own computer, at 127.0.0.1. To share it, start it with --serve.", 403
