"""Turns away, before Streamlit sees them, the requests that this server should not take."""

import re
from collections.abc import Callable

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from mergescope import limits
from mergescope.launch import is_loopback
from pages.server import secret

# Streamlit documents neither path. tests/pages/server/test_gate.py fails if one of them moves.
SESSION_PATH = "/_stcore/stream"
UPLOAD_PATH = "/_stcore/upload_file/"

_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
_NOT_LOCAL = "This mergescope answers only its own computer, at 127.0.0.1. To share it, start it with --serve."


class Gate:
    """A private server answers only this computer, and knows its owner by a secret. Other visitors are counted."""

    def __init__(self, app: ASGIApp, is_shared: Callable[[], bool]) -> None:
        self.app = app
        self.is_shared = is_shared
        self.guests = 0  # The open sessions of everyone but the owner.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        is_owner = not self.is_shared() and secret.is_in(request.cookies)
        if answer := self._own_answer(request, is_owner):
            return await answer(scope, receive, send)
        if is_owner or not _is_session(request):
            return await self.app(scope, receive, send)
        self.guests += 1
        try:
            return await self.app(scope, receive, send)
        finally:
            self.guests -= 1

    def _own_answer(self, request: HTTPConnection, is_owner: bool) -> ASGIApp | None:
        """A refusal or a redirect, or None to let the request through."""
        if not self.is_shared():
            if not _is_local(request):
                return _refusal(request, _NOT_LOCAL, 403)
            if request.scope["type"] == "http" and (redirect := secret.exchange_for_cookie(request)):
                return redirect
        if is_owner:
            return None
        # Streamlit would hold such a file in memory with no limit. Pages use components/uploads.py.
        if UPLOAD_PATH in request.scope["path"]:
            return _refusal(request, "Files are not taken at this address.", 403)
        is_arriving = _is_session(request) or "text/html" in request.headers.get("accept", "")
        if is_arriving and self.guests >= limits.MAX_VISITORS:
            message = f"This server is full, with {limits.MAX_VISITORS} visitors. Try again in a few minutes."
            return _refusal(request, message, 503)
        return None


def _is_session(request: HTTPConnection) -> bool:
    return request.scope["type"] == "websocket" and SESSION_PATH in request.scope["path"]


def _refusal(request: HTTPConnection, message: str, status: int) -> ASGIApp:
    return WebSocketClose(1008) if request.scope["type"] == "websocket" else PlainTextResponse(message, status)


def _is_local(request: HTTPConnection) -> bool:
    """The Host stops DNS rebinding, the Origin another site's script, and the peer a proxy or a wider binding."""
    host = request.headers.get("host", "").lower()
    named = _HOST.fullmatch(host)
    if not named or not is_loopback(named[1] or named[2]):
        return False
    if not request.client or not is_loopback(request.client.host):
        return False
    origin = request.headers.get("origin")
    return origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
