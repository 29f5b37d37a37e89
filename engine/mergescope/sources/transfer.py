"""Reads bytes over HTTP with huggingface_hub's client, which honours HF_HUB_OFFLINE, and keeps them for later.

That client is `requests` before huggingface_hub 1.0 and of the `httpx` kind since, and both must work.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from mergescope import output
from mergescope.errors import MergescopeError
from mergescope.progress import Progress

Result = TypeVar("Result")

TIMEOUT_SECONDS = 15
_BLOCK_BYTES = 1 << 16
_PAUSES_SECONDS = (1, 2, 4)  # Before each retry, unless the server asks for another wait.
_LONGEST_PAUSE_SECONDS = 20


def cache_folder() -> Path:
    """Where downloads are kept. It is safe to delete."""
    return Path(os.environ.get("MERGESCOPE_CACHE") or user_cache_path("mergescope", appauthor=False))


def keep(path: Path, data: bytes) -> None:
    with suppress(OSError, MergescopeError):  # Without a cache, the only loss is another download.
        path.parent.mkdir(parents=True, exist_ok=True)
        output.write(path, data, overwrite=True)


def check_size(name: str, size: int, room: int) -> None:
    if size > room:
        raise MergescopeError(
            f"{name}: {size:,} bytes would be fetched, and the limit is {room:,}. "
            "If this is a model's weights, name the tokenizer file that came with it."
        )


def is_http_error(error: BaseException, *kinds: str) -> bool:
    """Whether an error is of one of these classes, by name, since each version of the client has its own."""
    return any(kind.__name__ in kinds for kind in type(error).__mro__)


def refusing_response(error: BaseException | None) -> Any:
    """The server's answer behind an error, or None if it gave none. huggingface_hub may wrap it in another error."""
    while error is not None and getattr(error, "response", None) is None:
        error = error.__cause__
    return getattr(error, "response", None)


def asked_wait(response: Any) -> int | None:
    """The seconds for which a server asks us to wait. The Hub says so in `RateLimit`, and others in `Retry-After`."""
    found = re.search(r"\bt=(\d{1,9})", response.headers.get("RateLimit", ""))
    found = found or re.fullmatch(r"(\d{1,9})", response.headers.get("Retry-After", ""))
    return int(found[1]) if found else None


def patiently(request: Callable[[], Result]) -> Result:
    """Make a request, and again after a pause if the answer is 429. A wait that is too long is left to the user."""
    for usual_pause in _PAUSES_SECONDS:
        try:
            return request()
        except Exception as error:
            response = refusing_response(error)
            if response is None or response.status_code != HTTPStatus.TOO_MANY_REQUESTS:
                raise
            pause = asked_wait(response)
            if pause is not None and pause > _LONGEST_PAUSE_SECONDS:
                raise
        time.sleep(usual_pause if pause is None else pause)
    return request()


def read_range(url: str, start: int, stop: int, headers: Mapping[str, str], progress: Progress | None) -> bytes:
    """Bytes `start` to `stop`, or to the end of the file. No more is kept, even from a server that ignores ranges."""
    return patiently(lambda: _read_range(url, start, stop, headers, progress))


def _read_range(url: str, start: int, stop: int, headers: Mapping[str, str], progress: Progress | None) -> bytes:
    from huggingface_hub.utils import hf_raise_for_status, tqdm

    data = bytearray()
    with _streamed(url, {**headers, "Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}) as opened:
        response, blocks = opened
        hf_raise_for_status(response)
        at = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        end = min(stop, at + int(response.headers.get("Content-Length", stop)))
        # A bar is drawn only on a terminal, and only for a download that takes a while.
        quiet = True if progress else None
        with tqdm(total=end - at, unit="B", unit_scale=True, leave=False, delay=0.5, disable=quiet) as bar:
            for block in blocks:
                data += block[max(0, start - at) : stop - at]
                at = min(at + len(block), stop)
                bar.update(len(block))
                if progress:
                    progress(at, end)
                if at == stop:
                    break
    return bytes(data)


@contextmanager
def _streamed(url: str, headers: dict[str, str]) -> Iterator[tuple[Any, Iterator[bytes]]]:
    """A response whose body has not been read, and the blocks of that body."""
    from huggingface_hub.utils import get_session

    session: Any = get_session()
    if callable(session.stream):
        with session.stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            yield response, response.iter_bytes(_BLOCK_BYTES)
    else:
        with session.get(url, headers=headers, timeout=TIMEOUT_SECONDS, stream=True) as response:
            yield response, response.iter_content(_BLOCK_BYTES)
