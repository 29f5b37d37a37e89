"""Finds a corpus's files, and opens each as a stream of unpacked bytes."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mergescope import limits
from mergescope.errors import MergescopeError

Source = str | os.PathLike[str] | BinaryIO

FORMATS = {"text": "text", "jsonl": "JSON Lines", "csv": "CSV", "parquet": "Parquet"}
HEAD_BYTES = 1 << 20  # What a file is judged by, whatever the block size.


class File(NamedTuple):
    name: str
    source: Path | BinaryIO
    size: int | None  # None for a pipe.
    in_folder: bool = False


def find_files(source: Source) -> Iterator[File]:
    """A file, or a folder's files at any depth in the order of their names. Hidden ones are passed over."""
    if not isinstance(source, str | os.PathLike):
        size = source.seek(0, os.SEEK_END) if source.seekable() else None
        yield File(str(getattr(source, "name", "input")), source, size)
        return
    path = Path(os.path.expanduser(source))
    with _explained(str(source)):
        if not path.is_dir():
            size = path.stat().st_size
            yield File(str(source), path, size if path.is_file() else None)
            return
        for folder, folders, names in os.walk(path, onerror=_reraise):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for member in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
                if member.is_file():
                    yield File(str(member), member, member.stat().st_size, in_folder=True)


def _reraise(error: OSError) -> None:
    raise error


class _Metered(io.RawIOBase):
    """Counts the bytes that pass, and leaves the stream under it open."""

    def __init__(self, stream: Any, check: Callable[[int], None] | None = None) -> None:
        self._stream, self._check = stream, check
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self.count += size
        if self._check:
            self._check(self.count)
        return size


class OpenFile:
    """`stream` gives the contents, unpacked and without a byte-order mark, and `head` is their start."""

    def __init__(self, name: str, raw: BinaryIO) -> None:
        self.name, self.raw = name, raw
        self._meter = _Metered(raw)
        self.stream = io.BufferedReader(self._meter, HEAD_BYTES)
        self.gzipped = self.stream.peek().startswith(b"\x1f\x8b")
        if self.gzipped:
            unpacked = gzip.GzipFile(fileobj=self.stream)
            self.stream = io.BufferedReader(_Metered(unpacked, self._check_unpacked), HEAD_BYTES)
        self.head = self.stream.peek()
        if self.head.startswith(codecs.BOM_UTF8):
            self.head = self.head[len(self.stream.read(len(codecs.BOM_UTF8))) :]

    @property
    def position(self) -> int:
        """How far reading has come in the file as it is stored."""
        return self.raw.tell() if self.raw.seekable() else self._meter.count

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def _check_unpacked(self, size: int) -> None:
        check_expansion(self.name, self._meter.count, size)

    def lines(self) -> Iterator[bytes]:
        """Each line with its end, which is LF, CRLF or CR."""
        while start := self.stream.read(HEAD_BYTES):
            rest = self.stream.readline(limits.MAX_ROW_BYTES + 1)
            if len(rest) > limits.MAX_ROW_BYTES:
                raise MergescopeError(
                    f"{self.name} has a line of more than {limits.MAX_ROW_BYTES:,} bytes. "
                    "Split the line, or read the file whole with the format 'text'."
                )
            yield from (start + rest).splitlines(keepends=True)


def check_expansion(name: str, stored: int, unpacked: int) -> None:
    if unpacked > max(limits.FREE_UNPACKED_BYTES, stored * limits.MAX_UNPACKED_RATIO):
        raise MergescopeError(
            f"{name} unpacks to more than {limits.MAX_UNPACKED_RATIO} times its size, which real text does not. "
            "If you trust it, unpack it to text or JSON Lines first."
        )


@contextmanager
def opened(file: File) -> Iterator[OpenFile]:
    source = file.source
    with _explained(file.name), source.open("rb") if isinstance(source, Path) else nullcontext(source) as raw:
        if raw.seekable():
            raw.seek(0)
        yield OpenFile(file.name, raw)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise MergescopeError(f"{name} is a damaged or incomplete gzip file ({error}). Fetch it again.") from error
    except OSError as error:
        cause = error.strerror or error
        raise MergescopeError(f"Cannot read {error.filename or name}: {cause}. Check the path.") from error
