"""Starts the real server, on loopback, as a user would."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mergescope import MergescopeError, launch

posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")


@contextmanager
def started(*command, **options):
    with subprocess.Popen(
        [sys.executable, "-P", "-m", *command], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def status(port, request="GET /", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(*request.split(), headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@posix
def test_a_busy_port_is_passed_over_and_ctrl_c_ends_cleanly(tmp_path):
    (tmp_path / "streamlit.py").write_text("raise SystemExit('imported from the working folder')")
    # Tests that run as a background job ignore SIGINT, and their children would inherit that.
    options = {
        "cwd": tmp_path,
        "stderr": subprocess.PIPE,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        started("mergescope", "--json", f"--port={busy.getsockname()[1]}", **options) as app,
    ):
        said = json.loads(app.stdout.readline())
        url = urlsplit(said["url"])
        assert (url.hostname, said["shared"]) == ("127.0.0.1", False)
        assert url.port != busy.getsockname()[1]
        assert status(url.port) == 200
        app.send_signal(signal.SIGINT)
        assert "Traceback" not in app.communicate(timeout=30)[1]
        assert app.returncode == 0
        assert not is_listening(url.port)


@posix
def test_a_shared_server_takes_any_host_and_does_not_outlive_its_launcher():
    with started("mergescope", "--json", "--serve", "--address=127.0.0.1", "--port=0") as app:
        said = json.loads(app.stdout.readline())
        port = urlsplit(said["url"]).port
        assert said["shared"]
        assert status(port, Host="classroom.test") == 200
        assert status(port, "PUT /_stcore/upload_file/a/b") == 403
        app.kill()
        assert eventually(lambda: not is_listening(port))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_secret_is_in_no_command_line(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/next; mv {tmp_path}/next {tmp_path}/opened\n')
    browser.chmod(0o700)
    environment = os.environ | {"BROWSER": str(browser), "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    with started("mergescope", "--port=0", env=environment) as app:
        secret = app.stdout.readline().strip().rpartition("?token=")[2]
        assert len(secret) >= 32
        assert eventually((tmp_path / "opened").exists)
        page = Path((tmp_path / "opened").read_text().strip().removeprefix("file://"))
        assert secret in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
        server = Path(f"/proc/{app.pid}/task/{app.pid}/children").read_text().split()[0]
        assert secret not in Path(f"/proc/{server}/cmdline").read_text() + str(page)


def test_closing_the_window_stops_the_server(tmp_path):
    """In place of pywebview there is a window that loads its page once, and is then closed."""
    (tmp_path / "webview.py").write_text(
        "import unittest.mock, urllib.request\n"
        "settings, create_window = {}, unittest.mock.MagicMock()\n"
        "def start(**_):\n"
        "    cookies = urllib.request.HTTPCookieProcessor()\n"
        "    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)\n"
        "    print(opener.open(create_window.call_args.args[1]).status, len(cookies.cookiejar))\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "DISPLAY": "unused"}
    with started("mergescope", "--window", "--json", "--port=0", env=environment) as app:
        said, loaded = app.communicate(timeout=300)[0].splitlines()
        assert (loaded, app.returncode) == ("200 1", 0)
        assert not is_listening(urlsplit(json.loads(said)["url"]).port)


def test_streamlit_run_is_private_too(tmp_path):
    port, script = launch.free_port("127.0.0.1", 0), launch.app_folder() / "app.py"
    with started(
        "streamlit", "run", str(script), f"--server.port={port}", "--server.headless=true", cwd=tmp_path
    ) as app:
        assert f"http://127.0.0.1:{port}/?token=" in next(line for line in app.stdout if "this computer" in line)
        assert eventually(lambda: is_listening(port))
        assert [status(port, Host=host) for host in (f"localhost:{port}", "127.0.0.1", "[::1]:80")] == [200] * 3
        assert [status(port, Host=host) for host in ("other.test", "localhost.other.test", "")] == [403] * 3
        assert status(port, X_Forwarded_For="192.0.2.1") == 403
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://127.0.0.1:{port}/_stcore/stream", origin="http://localhost:1", proxy=None)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("127.0.0.1", True),
        ("::1", True),
        ("localhost", True),
        ("0.0.0.0", False),
        ("::", False),
        ("", False),
        (None, False),
    ],
)
def test_only_loopback_is_private(host, expected):
    assert launch.is_loopback(host) == expected


def test_an_address_that_cannot_be_listened_on_is_named():
    with pytest.raises(MergescopeError, match="Cannot listen on ::zz"):
        launch.free_port("::zz", 0)
