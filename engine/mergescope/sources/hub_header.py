"""A GGUF on the Hub, of which only the start is ever downloaded."""

import shutil
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.progress import Progress
from mergescope.sources.hub_errors import explained
from mergescope.sources.names import HubName
from mergescope.sources.transfer import TIMEOUT_SECONDS, cache_folder, check_size, keep, read_range


def _folder(name: HubName) -> Path:
    return cache_folder() / "gguf-headers" / quote(f"{name.repo}@{name.revision}", safe="@")


def kept_headers(name: HubName) -> dict[str, str]:
    """The commit of each file whose start was kept. They lie at <repo@revision>/<file>/<commit>/<whole size>."""
    return {unquote(path.parts[-3]): path.parts[-2] for path in _folder(name).glob("*/*/[0-9]*")}


class RemoteFile:
    """Fetches by range requests up to the furthest byte that was read, and keeps that much unless it is anonymous."""

    def __init__(self, place: HubName, path: str, commit: str, progress: Progress | None, anonymous: bool) -> None:
        from huggingface_hub import hf_hub_url

        self.name = PurePosixPath(path).name
        self._place, self._progress, self._anonymous = place, progress, anonymous
        self._url = hf_hub_url(place.repo, path, revision=commit)
        self._token = False if anonymous else None
        self._home = _folder(place) / quote(path, safe="") / quote(commit, safe="")
        self._kept = None if anonymous else next(self._home.glob("[0-9]*"), None)
        self._start = self._kept.read_bytes() if self._kept else b""

    @cached_property
    def size(self) -> int:
        from huggingface_hub import get_hf_file_metadata

        if self._kept:
            return int(self._kept.name)
        with explained(self._place, self._anonymous):
            return get_hf_file_metadata(self._url, token=self._token, timeout=TIMEOUT_SECONDS).size or 0

    def read(self, offset: int, length: int) -> bytes:
        stop = min(offset + length, self.size)
        if stop > len(self._start):
            self._extend(stop)
        return self._start[offset:stop]

    def _extend(self, stop: int) -> None:
        from huggingface_hub.utils import build_hf_headers

        if self._anonymous:
            check_size(str(self._place), stop, limits.MAX_VISITOR_UPLOAD_BYTES)
        with explained(self._place, self._anonymous):
            headers = build_hf_headers(token=self._token)
            self._start += read_range(self._url, len(self._start), stop, headers, self._progress)
        if len(self._start) < stop:
            raise MergescopeError(f"{self._place}: the download of {self.name} stopped early. Try again.")
        if not self._anonymous:
            keep(self._home / str(self.size), self._start)
            for earlier in set(self._home.parent.glob("*")) - {self._home}:
                shutil.rmtree(earlier, ignore_errors=True)
