"""JSON requests to one server, bounded in time and size. The key goes to that server and nowhere else."""

import json
import os
import re
import time
from typing import Any, NamedTuple

import httpx2

from mergescope import limits
from mergescope.analysis.diagnose.verify.targets.base import API_KEY_VARIABLE, NoAnswer
from mergescope.errors import MergescopeError

# People paste the address that they give to a client.
_ENDPOINTS = ("/tokenize", "/chat/completions", "/completions", "/v1", "/api/chat", "/api")
_HOST = re.compile(r"[\w.:-]+")
_BUSY = (429, 503)
_RETRY_SECONDS = (0.25, 1.0, 2.0)


class Reply(NamedTuple):
    status: int
    value: Any  # None if the body is not JSON.
    excerpt: str  # The start of the body, for a message.

    def get(self, key: str) -> Any:
        """One field of a successful reply, or None."""
        return self.value.get(key) if self.status == 200 and isinstance(self.value, dict) else None


class ServerConnection:
    def __init__(self, url: str) -> None:
        self.address = _address(url)
        self._key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not self._key.isascii() or not self._key.isprintable():
            raise MergescopeError(f"{API_KEY_VARIABLE} holds characters that a key cannot have.")
        # Compressed replies could unpack to any size. A proxy or a redirect would show the key to another host.
        headers = {"Accept-Encoding": "identity", "Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        self._client = httpx2.Client(headers=headers, follow_redirects=False, trust_env=False)

    def request(self, path: str, body: object, seconds: float) -> Reply:
        """POST the body, or GET if it is None. A busy server is tried a few more times."""
        reply = self._once(path, body, seconds)
        for pause in _RETRY_SECONDS:
            if reply.status in _BUSY:
                time.sleep(pause)
                reply = self._once(path, body, seconds)
        if reply.status in _BUSY:
            raise MergescopeError(f"{self.address} is busy or still loading (status {reply.status}). Try again later.")
        if reply.status in (401, 403):
            remedy = f"It refused the key in {API_KEY_VARIABLE}" if self._key else f"Put its key in {API_KEY_VARIABLE}"
            raise MergescopeError(f"{self.address} denied access (status {reply.status}). {remedy}.")
        if 300 <= reply.status < 400:
            raise MergescopeError(f"{self.address} redirects elsewhere, which is not followed. Give the final address.")
        return reply

    def close(self) -> None:
        self._client.close()

    def _once(self, path: str, body: object, seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        data = bytearray()
        try:
            with self._client.stream(method, self.address + path, content=content, timeout=seconds) as response:
                for block in response.iter_raw():
                    data += block
                    if len(data) > limits.MAX_REPLY_BYTES:
                        raise NoAnswer("bad-reply", f"sent a reply of more than {limits.MAX_REPLY_BYTES >> 20} MB")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("The reply trickles.")
        except httpx2.TimeoutException:
            raise NoAnswer("hang", f"gave no answer within {seconds:g} s") from None
        except httpx2.ConnectError as error:
            raise NoAnswer("crash", f"could not be reached ({self.without_key(str(error))})", is_final=True) from None
        except httpx2.HTTPError as error:
            raise NoAnswer("crash", f"broke off its reply ({self.without_key(str(error))[:200]})") from None

        text = data.decode(errors="replace")
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = None
        return Reply(response.status_code, value, " ".join(self.without_key(text)[:2000].split())[:200])

    def without_key(self, text: str) -> str:
        """A server may quote the request in what it says."""
        return text.replace(self._key, "(the key)") if self._key else text


def _address(url: str) -> str:
    """`localhost:8080/v1/` gives `http://localhost:8080`."""
    url = url.strip()
    try:
        parsed = httpx2.URL(url if "://" in url else f"http://{url}")
    except (httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL()
    if parsed.userinfo or parsed.query:
        raise MergescopeError(f"Give the address without a password or a query. A key belongs in {API_KEY_VARIABLE}.")
    if parsed.scheme not in ("http", "https") or not _HOST.fullmatch(parsed.host) or (parsed.port or 0) > 0xFFFF:
        raise MergescopeError("That is not a server's address. It should look like http://127.0.0.1:8080.")
    address = str(parsed.copy_with(fragment=None)).rstrip("/")
    for endpoint in _ENDPOINTS:
        address = address.removesuffix(endpoint) if parsed.path.strip("/") else address
    return address
