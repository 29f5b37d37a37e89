"""Who is let in, with the limits made small."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import streamlit as st
from starlette.requests import HTTPConnection

from mergescope import launch, limits
from pages.server import gate, hosting, secret
from tests.pages.driver import App

OWNER = [(b"cookie", f"mergescope-8501={secret.SECRET}".encode())]


def request(kind="http", path="/", headers=(), query=""):
    headers = [(b"host", b"localhost:9000"), *headers]
    return {"type": kind, "path": path, "headers": headers, "query_string": query.encode(), "client": ("127.0.0.1", 1)}


def statuses(*requests, shared=True):
    """What the server answers to requests that are all under way at once."""

    async def together():
        all_arrived = asyncio.Event()

        async def app(scope, receive, send):
            await all_arrived.wait()
            await send({"status": 200})

        async def ask(scope):
            sent = asyncio.Queue()
            await door(scope, None, sent.put)
            return sent.get_nowait().get("status", "closed")

        door = gate.Gate(app, is_shared=lambda: shared)
        asyncio.get_running_loop().call_later(0.01, all_arrived.set)
        answers = await asyncio.gather(*map(ask, requests))
        assert door.guests == 0
        return answers

    # On a thread of its own, since the browser tests keep an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, together()).result()


def test_visitors_are_counted_and_guests_never_crowd_out_the_owner(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITORS", 2)
    socket = request("websocket", gate.SESSION_PATH)
    owner = request("websocket", gate.SESSION_PATH, OWNER)
    page = request(headers=[(b"accept", b"text/html")])
    script = request(path="/static/a.js")
    assert statuses(page, socket, socket, socket, page, script, owner) == [200, 200, 200, "closed", 503, 200, "closed"]
    assert statuses(socket, socket, socket, owner, shared=False) == [200, 200, "closed", 200]


def test_only_the_right_token_becomes_a_cookie_and_any_token_leaves_the_address():
    def answer(token):
        return secret.exchange_for_cookie(
            HTTPConnection(request(path="/bytes", query=f"text=a+b&token={token}"))
        ).headers

    assert answer(secret.SECRET)["set-cookie"].startswith(f"mergescope-9000={secret.SECRET}; HttpOnly")
    assert "set-cookie" not in answer("%C3%A9")
    assert answer(secret.SECRET)["location"] == answer("wrong")["location"] == "./bytes?text=a+b"
    assert not secret.is_in({"mergescope-9000": "", "other": secret.SECRET})


def test_streamlit_still_uses_the_paths_that_the_gate_watches(browser, server):
    app = App(browser, server)
    sockets = []
    app.page.on("websocket", lambda socket: sockets.append(socket.url))
    app.open()
    assert [url.endswith(gate.SESSION_PATH) for url in sockets] == [True]
    # Streamlit's own handler answers for a missing XSRF token. Any other path does not allow the method.
    assert "XSRF" in app.context.request.put(f"{server.url}{gate.UPLOAD_PATH}session/file").text()
    app.close()


@pytest.mark.parametrize(("address", "shared"), [("127.0.0.1", False), ("0.0.0.0", True), (None, True)])
def test_any_other_address_is_shared(monkeypatch, address, shared):
    monkeypatch.delenv(launch.SERVE_VARIABLE, raising=False)
    monkeypatch.setattr(st, "get_option", {"server.address": address}.get)
    assert hosting.is_shared() == shared
