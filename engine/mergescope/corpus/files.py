"""Finds a corpus's files, and opens each as a stream of unpacked bytes."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from mergescope import limits
from mergescope.corpus.blocks import UnreadableFile
from mergescope.errors import MergescopeError

Source = str | os.PathLike[str] | BinaryIO

HEAD_BYTES = 1 << 20  # A file's format is judged by this much of its start, whatever the block size.

_COPIED_IN_MEMORY = 8 << 20  # A larger temporary copy goes to disk.


class CorpusFile(NamedTuple):
    name: str
    source: Path | BinaryIO
    size: int | None  # None for a pipe.
    in_folder: bool = False
    fault: str | None = None  # Why it cannot be opened, if the folder's listing shows that already.


def find_files(source: Source) -> Iterator[CorpusFile]:
    """A file, or a folder's files at any depth in the order of their names. Hidden ones are passed over."""
    if not isinstance(source, str | os.PathLike):
        size = source.seek(0, os.SEEK_END) if source.seekable() else None
        yield CorpusFile(str(getattr(source, "name", "input")), source, size)
        return
    path = Path(os.path.expanduser(source))
    try:
        if path.is_dir():
            yield from _folder_files(path)
        else:
            size = path.stat().st_size
            yield CorpusFile(str(source), path.absolute(), size if path.is_file() else None)
    except OSError as error:
        raise MergescopeError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from error


def _folder_files(folder: Path) -> Iterator[CorpusFile]:
    """The folder's own files come before those of its subfolders."""

    def left_out(path: Path, fault: str) -> CorpusFile:
        return CorpusFile(str(path), path.absolute(), 0, in_folder=True, fault=fault)

    subfolders = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if os.path.isfile(path):
            yield CorpusFile(str(path), path.absolute(), path.stat().st_size, in_folder=True)
        elif os.path.isdir(path):
            subfolders.append(path)
        elif path.is_symlink() and not os.path.exists(path):
            yield left_out(path, f"is a broken link to {os.readlink(path)}")
        else:
            yield left_out(path, "is not an ordinary file")
    for path in subfolders:
        if path.is_symlink():
            yield left_out(path, "is a link to a folder, which is read only if you name it")
            continue
        try:
            yield from _folder_files(path)
        except OSError as error:
            yield left_out(path, f"cannot be read ({error.strerror or error})")


@contextmanager
def opened(file: CorpusFile) -> Iterator[BinaryIO]:
    """The file's stored bytes, from the start. A file that the caller opened is left open."""
    if file.fault:
        raise UnreadableFile(file.name, file.fault, "Check the path.")
    try:
        if isinstance(file.source, Path):
            with file.source.open("rb") as raw:
                yield raw
        else:
            if file.source.seekable():
                file.source.seek(0)
            yield file.source
    except OSError as error:
        raise UnreadableFile(file.name, f"cannot be read ({error.strerror or error})", "Check the path.") from error


def _open_zstandard(stream: Any) -> Any:
    import pyarrow  # It is slow to import, and most corpora do not need it.

    return pyarrow.CompressedInputStream(stream, "zstd")


class _Compression(NamedTuple):
    name: str
    signature: bytes  # A pattern for the first bytes of a file.
    suffix: str
    open: Callable[[Any], Any]


_COMPRESSIONS = (
    _Compression("gzip", rb"\x1f\x8b", ".gz", gzip.open),
    _Compression("Zstandard", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", ".zst", _open_zstandard),
    _Compression("xz", rb"\xfd7zXZ\x00", ".xz", lzma.open),
    _Compression("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P)", ".bz2", bz2.open),
)


class CountingReader(io.RawIOBase):
    """Counts the bytes that pass. Closing it leaves the stream under it open."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self.count += size
        return size


class _Unpacker(CountingReader):
    """Unpacks a compressed stream, and refuses one that is damaged or grows past the limit."""

    def __init__(self, file: str, compression: _Compression, packed: Any, stored: CountingReader) -> None:
        super().__init__(compression.open(packed))
        self._file = file
        self._compression = compression
        self._stored = stored

    def readinto(self, buffer: Any) -> int:
        try:
            size = super().readinto(buffer)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if "too much memory" in str(error):
                reason = "was packed with a larger Zstandard window than is supported"
                raise UnreadableFile(self._file, reason, "Unpack it first, with `zstd -d --long=31`.") from error
            reason = f"is a damaged or incomplete {self._compression.name} file ({error})"
            raise UnreadableFile(self._file, reason, "Fetch it again, or unpack it first.") from error
        check_expansion(self._file, self._stored.count, self.count)
        return size


class OpenFile:
    """`stream` gives the contents, unpacked and without a byte-order mark. `head` is their start."""

    def __init__(self, name: str, raw: BinaryIO) -> None:
        self.name = name
        self.raw = raw
        self._start()

    def _start(self) -> None:
        stored = CountingReader(self.raw)
        self._stored = stored
        self.stream: Any = io.BufferedReader(stored, HEAD_BYTES)
        first_bytes = self.stream.peek()
        compression = next((each for each in _COMPRESSIONS if re.match(each.signature, first_bytes)), None)
        self.is_compressed = compression is not None
        if compression:
            self.stream = io.BufferedReader(_Unpacker(self.name, compression, self.stream, stored), HEAD_BYTES)
        self.head: bytes = self.stream.peek()
        if self.head.startswith(codecs.BOM_UTF8):
            self.stream.read(len(codecs.BOM_UTF8))
            self.head = self.head.removeprefix(codecs.BOM_UTF8)

    def rewind(self) -> None:
        """Starts again from the first byte. A pipe cannot."""
        self.raw.seek(0)
        self._start()

    @contextmanager
    def temporary_copy(self) -> Iterator[BinaryIO]:
        """The contents in a file that can be rewound and read out of order, as a pipe or a packed file cannot."""
        with tempfile.SpooledTemporaryFile(_COPIED_IN_MEMORY) as copy:
            while part := self.stream.read(HEAD_BYTES):
                if copy.tell() + len(part) > limits.MAX_TEXT_BYTES:
                    reason = f"needs a temporary copy, and has more than {limits.MAX_TEXT_BYTES:,} bytes"
                    raise UnreadableFile(self.name, reason, "Unpack it to a file first.")
                copy.write(part)
            copy.seek(0)
            yield cast(BinaryIO, copy)

    def seekable_contents(self) -> AbstractContextManager[BinaryIO]:
        """The file itself if it is stored unpacked, and otherwise a `temporary_copy`."""
        return nullcontext(self.raw) if self.raw.seekable() and not self.is_compressed else self.temporary_copy()

    @property
    def position(self) -> int:
        """How far reading has come in the file as it is stored."""
        return self.raw.tell() if self.raw.seekable() else self._stored.count

    @property
    def suffix(self) -> str:
        """The extension of the contents: `.jsonl` for `A.JSONL.gz`."""
        name = self.name.lower()
        for compression in _COMPRESSIONS:
            name = name.removesuffix(compression.suffix)
        return os.path.splitext(name)[1]

    def lines(self) -> Iterator[bytes]:
        """Each line with its end, which is LF, CRLF or CR."""
        while start := self.stream.read(HEAD_BYTES):
            rest = self.stream.readline(limits.MAX_ROW_BYTES + 1)
            if len(rest) > limits.MAX_ROW_BYTES:
                reason = f"has a line of more than {limits.MAX_ROW_BYTES:,} bytes"
                advice = "Split the line, or read the file whole with the format 'text'."
                raise UnreadableFile(self.name, reason, advice)
            yield from (start + rest).splitlines(keepends=True)


def check_expansion(name: str, stored: int, unpacked: int) -> None:
    if unpacked > max(limits.FREE_UNPACKED_BYTES, stored * limits.MAX_UNPACKED_RATIO):
        raise MergescopeError(
            f"{name} unpacks to more than {limits.MAX_UNPACKED_RATIO} times its size, which real text does not. "
            "If you trust it, unpack it to text or JSON Lines first."
        )
