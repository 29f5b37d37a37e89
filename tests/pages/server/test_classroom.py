"""Thirty visitors at once on a shared server. Each speaks Streamlit's protocol, which is far lighter than a browser."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from tests.pages.server.test_launch import started
from tests.tiny_files import JSON, reference

VISITORS = 30


def arrive(socket, **query):
    """Follows a link. Returns the ids on the page, and every byte that was sent."""
    request = BackMsg()
    request.rerun_script.query_string = urlencode(query)
    socket.send(request.SerializeToString())
    ids, seen = None, b""
    while True:
        seen += (data := socket.recv(timeout=300))
        message = ForwardMsg.FromString(data)
        element = message.delta.new_element
        assert not element.HasField("exception"), element.exception
        if (widget := json.loads(element.bidi_component.bytes or "{}")).get("name") == "stages":
            ids = widget["data"]["tokens"]["ids"]
        if message.HasField("script_finished") and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
            return ids, seen


def test_thirty_visitors_each_get_their_own_ids_and_nothing_else(tmp_path):
    (tmp_path / "lesson.json").write_bytes(JSON)
    (tmp_path / "secret.json").write_bytes(JSON)
    texts = [f"hello visitor{number:02}z " + "hell" * number for number in range(VISITORS)]
    everyone = threading.Barrier(VISITORS, timeout=300)

    with started(
        "mergescope", "lesson.json", "--json", "--serve", "--address=127.0.0.1", "--port=0", cwd=tmp_path
    ) as app:
        url = json.loads(app.stdout.readline())["url"].replace("http", "ws") + "/_stcore/stream"

        def visit(text):
            with connect(url, subprotocols=["streamlit"], proxy=None, max_size=None, open_timeout=300) as socket:
                everyone.wait()
                page = arrive(socket, text=text, tokenizer="./secret.json")
                everyone.wait()
                return page

        with ThreadPoolExecutor(VISITORS) as pool:
            pages = list(pool.map(visit, texts))

    for text, (ids, seen) in zip(texts, pages, strict=True):
        assert ids == reference().encode(text).ids
        assert [other for other in texts if other.split()[1].encode() in seen] == [text]
        assert b"is not a name" in seen
        assert str(tmp_path).encode() not in seen
