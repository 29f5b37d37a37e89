"""Runs the app's server in a process of its own, so that the library never imports Streamlit."""

import errno
import ipaddress
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from mergescope.errors import MergescopeError

# What the server is told through its environment.
FILES_VARIABLE = "MERGESCOPE_FILES"
SERVE_VARIABLE = "MERGESCOPE_SERVE"
LAUNCHER_VARIABLE = "MERGESCOPE_LAUNCHER"
SECRET_VARIABLE = "MERGESCOPE_SECRET"

SECRET_PARAMETER = "token"

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def new_secret() -> str:
    return secrets.token_hex(24)


def address_of(host: str, port: int, secret: str | None = None) -> str:
    """The app's address in a browser. With the secret, it makes whoever opens it the owner."""
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return f"{address}/?{urlencode({SECRET_PARAMETER: secret})}" if secret else address


def app_folder() -> Path:
    """Where app.py and the samples are: inside the package if it was installed, else at the top of the checkout."""
    package = Path(__file__).resolve().parent
    return package / "_app" if (package / "_app").is_dir() else package.parents[1]


class Server(NamedTuple):
    """The app's server, once its process has been started."""

    process: subprocess.Popen[bytes]
    address: str
    port: int
    secret: str | None  # A shared server has no owner, and so none.

    @property
    def url(self) -> str:
        """For a browser on this computer."""
        return address_of(_EVERYWHERE.get(self.address, self.address), self.port, self.secret)

    @property
    def network_url(self) -> str | None:
        """For other computers, if it listens on every interface."""
        return address_of(socket.gethostname(), self.port) if self.address in _EVERYWHERE else None

    def wait_until_ready(self) -> None:
        while self.process.poll() is None:
            connection = HTTPConnection(_EVERYWHERE.get(self.address, self.address), self.port, timeout=5)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("GET", "/_stcore/health")
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.05)
        raise MergescopeError("The app's server stopped while it was starting. Its own message is above.")


def free_port(address: str, wanted: int) -> int:
    """The first port from `wanted` on that can be listened on. 0 lets the system choose."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for port in (*range(wanted, min(wanted + 50, 65536)), 0):
        try:
            with socket.create_server((address, port), family=family) as probe:
                return probe.getsockname()[1]
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                break
    raise MergescopeError(f"Cannot listen on {address}. Give an address of this computer, or 0.0.0.0 for all of them.")


@contextmanager
def running(sources: Sequence[str], address: str, port: int, shared: bool) -> Iterator[Server]:
    """Starts the server, and stops it when the block ends."""
    port = free_port(address, port)
    options = {
        "server.address": address,
        "server.port": port,
        "server.headless": "true",
        "server.baseUrlPath": "",
        "logger.hideWelcomeMessage": "true",
        "logger.level": "warning",
    }
    # -P keeps a `pages` or an `app.py` in the user's folder from being imported in place of ours.
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(app_folder() / "app.py")]
    command += [f"--{name}={value}" for name, value in options.items()]
    environment = os.environ | {FILES_VARIABLE: json.dumps(list(sources)), LAUNCHER_VARIABLE: str(os.getpid())}
    secret = None
    if shared:
        environment[SERVE_VARIABLE] = "1"
    else:
        # Other users can list a process's arguments, but not its environment.
        secret = os.environ.get(SECRET_VARIABLE) or new_secret()
        environment[SECRET_VARIABLE] = secret
    # In a session of its own, the server hears of Ctrl-C only from us, and so only once.
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, start_new_session=True
    )
    try:
        yield Server(process, address, port, secret)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(3)
        process.kill()
        process.wait()
