"""Reads bytes over HTTP with huggingface_hub's client, which honours HF_HUB_OFFLINE, and keeps them for later."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from mergescope import output
from mergescope.errors import MergescopeError
from mergescope.progress import Progress

TIMEOUT_SECONDS = 15


def cache_folder() -> Path:
    """It is safe to delete."""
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


def read_range(url: str, start: int, stop: int, headers: Mapping[str, str], progress: Progress | None) -> bytes:
    """Bytes `start` to `stop`, or to the end of the file. No more is read, even from a server that ignores ranges."""
    from huggingface_hub.utils import get_session, hf_raise_for_status, tqdm

    headers = {**headers, "Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    data = bytearray()
    with get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
        hf_raise_for_status(response)
        first = start if response.status_code == 206 else 0
        total = min(stop - first, int(response.headers.get("Content-Length", stop)))
        with tqdm(total=total, unit="B", unit_scale=True, leave=False, disable=True if progress else None) as bar:
            for block in response.iter_bytes(1 << 16):
                data += block[: stop - first - len(data)]
                bar.update(len(block))
                if progress:
                    progress(first + len(data), first + total)
                if first + len(data) == stop:
                    break
    return bytes(data[start - first :])
