"""Large files on the Hub, of which only the ranges that are read are downloaded."""

import shutil
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.progress import Progress
from mergescope.sources.hub_errors import explained
from mergescope.sources.names import HubName
from mergescope.sources.transfer import TIMEOUT_SECONDS, cache_folder, check_size, keep, patiently, read_range


def _folder(name: HubName) -> Path:
    return cache_folder() / "gguf-headers" / quote(f"{name.repo}@{name.revision}", safe="@")


def kept_headers(name: HubName) -> dict[str, str]:
    """The commit of each file whose start was kept. They lie at <repo@revision>/<file>/<commit>/<whole size>."""
    return {unquote(path.parts[-3]): path.parts[-2] for path in _folder(name).glob("*/*/[0-9]*")}


class RangeFile:
    """Each read is one range request, and nothing is kept."""

    def __init__(self, place: HubName, path: str, commit: str, progress: Progress | None, anonymous: bool) -> None:
        from huggingface_hub import hf_hub_url

        self.name = PurePosixPath(path).name
        self._place = place
        self._progress = progress
        self._anonymous = anonymous
        self._url = hf_hub_url(place.repo, path, revision=commit)

    @cached_property
    def size(self) -> int:
        with explained(self._place, self._anonymous):
            return size_at(self._url, self._anonymous)

    def read(self, offset: int, length: int) -> bytes:
        from huggingface_hub.utils import build_hf_headers

        stop = min(offset + length, self.size)
        if stop <= offset:
            return b""
        with explained(self._place, self._anonymous):
            headers = build_hf_headers(token=False if self._anonymous else None)
            data = read_range(self._url, offset, stop, headers, self._progress)
        if len(data) < stop - offset:
            raise MergescopeError(f"{self._place}: the download of {self.name} stopped early. Try again.")
        return data


class HeaderFile(RangeFile):
    """A GGUF. It is fetched up to the furthest byte that was read, and that much is kept unless it is anonymous."""

    def __init__(self, place: HubName, path: str, commit: str, progress: Progress | None, anonymous: bool) -> None:
        super().__init__(place, path, commit, progress, anonymous)
        self._home = _folder(place) / quote(path, safe="") / quote(commit, safe="")
        self._start = b""
        if not anonymous and (kept := next(self._home.glob("[0-9]*"), None)):
            self._start = kept.read_bytes()
            self.size = int(kept.name)

    def read(self, offset: int, length: int) -> bytes:
        stop = min(offset + length, self.size)
        if stop > len(self._start):
            self._extend(stop)
        return self._start[offset:stop]

    def _extend(self, stop: int) -> None:
        if self._anonymous:
            check_size(str(self._place), stop, limits.MAX_VISITOR_UPLOAD_BYTES)
        self._start += super().read(len(self._start), stop - len(self._start))
        if not self._anonymous:
            keep(self._home / str(self.size), self._start)
            for earlier in set(self._home.parent.glob("*")) - {self._home}:
                shutil.rmtree(earlier, ignore_errors=True)


def size_at(url: str, anonymous: bool) -> int:
    """The size of a file on the Hub, without fetching it."""
    from huggingface_hub import get_hf_file_metadata

    token = False if anonymous else None
    return patiently(lambda: get_hf_file_metadata(url, token=token, timeout=TIMEOUT_SECONDS)).size or 0
