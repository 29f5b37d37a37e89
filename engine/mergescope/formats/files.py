"""A named file that is read by ranges, so that a path, bytes in memory, a browser's file and a URL all look alike."""

import codecs
import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Protocol

import orjson

from mergescope import limits
from mergescope.errors import MergescopeError

_LARGEST_KEPT_BYTES = 2 << 20
GZIP_MAGIC = b"\x1f\x8b\x08"
_USUAL_STEMS = {
    "tokenizer",
    "tekken",
    "vocab",
    "merges",
    "encoder",
    "spiece",
    "sentencepiece",
    "sentencepiece.bpe",
    "spm",
    "source",
}


class File(Protocol):
    """What readers need of a file.

    `read` may raise to say that a range has not arrived yet. Readers let that pass, and ask for the same ranges when
    they are run again.
    """

    @property
    def name(self) -> str:
        """The name without any folder."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> bytes:
        """Exactly that range, cut short only by the end of the file."""


class LocalFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Links are not followed: in a model cache, the link has the name and the neighbours.
        self.path = os.path.abspath(path)
        self.name = os.path.basename(self.path)
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise MergescopeError(f"{path}: {error.strerror}.") from None
        if not stat.S_ISREG(status.st_mode):
            raise MergescopeError(f"{path} is not an ordinary file. Save the tokenizer to a file and open that.")
        self.size = status.st_size

    def read(self, offset: int, length: int) -> bytes:
        try:
            with open(self.path, "rb") as stream:
                stream.seek(offset)
                return stream.read(max(0, min(length, self.size - offset)))
        except OSError as error:
            raise MergescopeError(f"{self.path}: {error.strerror}.") from None


@dataclass(frozen=True, eq=False)
class MemoryFile:
    name: str
    data: bytes = field(repr=False)
    path: str | None = None  # Where the bytes came from, if from this computer.

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


def path_of(file: File) -> str | None:
    """Where a file is on this computer, if it is."""
    return getattr(file, "path", None)


def for_keeping(file: File) -> File:
    """The same file in a form that a spec can hold: in memory, unless it is large and on this computer."""
    path = path_of(file)
    if path and file.size > _LARGEST_KEPT_BYTES and os.path.isfile(path) and os.path.getsize(path) == file.size:
        return file if isinstance(file, LocalFile) else LocalFile(path)
    return file if isinstance(file, MemoryFile) else MemoryFile(file.name, read_all(file), path)


def has_usual_name(file: File) -> bool:
    """Whether a file is called as tokenizer files are in a model's folder, and so is not named after its model."""
    return PurePath(file.name).stem.lower() in _USUAL_STEMS


def title_of(file: File) -> str:
    """What to call a tokenizer: `llama3` for llama3.gguf, and for llama3/tokenizer.json."""
    path = path_of(file)
    if not (path and has_usual_name(file)):
        return PurePath(file.name).stem
    # In the Hugging Face cache, the folder is named after a commit.
    cached = re.search(r"/models--([^/]+)/snapshots/[^/]+/[^/]+$", Path(path).as_posix())
    return cached[1].replace("--", "/") if cached else Path(path).parent.name or file.name


def read_all(file: File) -> bytes:
    """A file's bytes, if it is small enough to be a tokenizer file."""
    if file.size > limits.MAX_FILE_BYTES:
        raise MergescopeError(
            f"{file.name} has {file.size:,} bytes, and the limit for a tokenizer file is {limits.MAX_FILE_BYTES:,}. "
            "If it holds a model's weights, open the tokenizer file that came with it."
        )
    return file.read(0, file.size)


def as_utf8(data: bytes) -> bytes:
    """Text as UTF-8 without a byte order mark. Windows tools may save it as UTF-16 with one."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def read_utf8(file: File) -> bytes:
    """A text file's bytes, not yet validated."""
    return as_utf8(read_all(file))


def read_text(file: File) -> str:
    """A text file's content, with its line ends left as they are."""
    data = read_utf8(file)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MergescopeError(
            f"{file.name} is not UTF-8 at line {line:,}. Save it as UTF-8, or get it again."
        ) from None


def read_json(file: File) -> Any:
    """A JSON file's content. An error says where the fault is."""
    try:
        return orjson.loads(read_utf8(file))
    except orjson.JSONDecodeError as error:
        text = read_text(file)
        if not text.strip():
            raise MergescopeError(f"{file.name} is empty. Download or copy it again.") from None
        if error.pos >= len(text.rstrip()) or "end of data" in error.msg:
            raise truncated(file, "its JSON") from None
        where = f"line {error.lineno:,}, column {error.colno:,}"
        raise MergescopeError(f"{file.name} is not valid JSON: {error.msg} at {where}. Get it again.") from None


def truncated(file: File, part: str) -> MergescopeError:
    return MergescopeError(
        f"{file.name} is truncated: it ends after {file.size:,} bytes, in the middle of {part}. Download it again."
    )


def damaged(file: File, cause: str) -> MergescopeError:
    return MergescopeError(f"{file.name} is damaged: {cause}. Download or convert it again.")


def check_limit(file: File, what: str, count: int, limit: int) -> None:
    if count > limit:
        raise MergescopeError(f"{file.name} has {count:,} {what}, and the limit is {limit:,}. It may be damaged.")
