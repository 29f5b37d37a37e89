"""The bounds of a shared server, with the limits made small."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import streamlit as st

from mergescope import launch, limits
from pages.server import gate, hosting

SAMPLE = launch.app_folder() / "sample_models" / "byte-level.json"


def statuses(*requests):
    """What a shared server answers to requests that are all under way at once."""

    async def together():
        all_arrived = asyncio.Event()

        async def app(scope, receive, send):
            await all_arrived.wait()
            await send({"status": 200})

        async def ask(scope):
            sent = asyncio.Queue()
            await door(scope, None, sent.put)
            return sent.get_nowait().get("status", "closed")

        door = gate.Gate(app, is_shared=lambda: True)
        asyncio.get_running_loop().call_later(0.01, all_arrived.set)
        answers = await asyncio.gather(*map(ask, requests))
        assert (door.visitors, door.arriving) == (0, Counter())
        return answers

    # On a thread of its own, since the browser tests keep an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, together()).result()


def upload(session, length):
    headers = [] if length is None else [(b"content-length", b"%d" % length)]
    return {"type": "http", "method": "PUT", "path": f"/_stcore/upload_file/{session}/file", "headers": headers}


def test_visitors_are_counted(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITORS", 2)
    socket = {"type": "websocket", "path": "/_stcore/stream", "headers": []}
    page = {"type": "http", "path": "/", "headers": [(b"accept", b"text/html")]}
    script = {"type": "http", "path": "/static/a.js", "headers": []}
    assert statuses(page, socket, socket, socket, page, script) == [200, 200, 200, "closed", 503, 200]


def test_uploads_are_bounded_for_each_visitor_and_in_all(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITOR_UPLOAD_BYTES", 100)
    monkeypatch.setattr(limits, "MAX_SERVER_UPLOAD_BYTES", 250)
    monkeypatch.setattr(gate, "_uploaded", lambda: Counter(a=50))
    requests = upload("a", 50), upload("a", 1), upload("b", 100), upload("c", 51), upload("c", 50), upload("d", None)
    assert statuses(*requests) == [200, 413, 200, 507, 200, 411]


@pytest.mark.parametrize(("address", "shared"), [("127.0.0.1", False), ("0.0.0.0", True), (None, True)])
def test_any_other_address_is_shared(monkeypatch, address, shared):
    monkeypatch.delenv(launch.SERVE_VARIABLE, raising=False)
    monkeypatch.setattr(st, "get_option", {"server.address": address}.get)
    assert hosting.is_shared() == shared
