"""Tar and zip archives, which are read as folders are. No member is ever written under its own name."""

import lzma
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, BinaryIO, cast

from mergescope.corpus.blocks import UnreadableFile
from mergescope.corpus.files import HEAD_BYTES, CorpusFile, OpenFile, check_expansion

_HELD_IN_MEMORY = 8 << 20  # A larger copy goes to a temporary file.
_TAR_SIGNATURE_AT = 257
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_NOT_A_FILE = "is a link or a device, not an ordinary file"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, ValueError)

_Member = tuple[str, IO[bytes] | str]  # A name, and its contents or the reason why there are none.


def is_archive(file: OpenFile) -> bool:
    return _is_zip(file) or file.head.startswith((b"ustar\x00", b"ustar  \x00"), _TAR_SIGNATURE_AT)


def archive_files(archive: OpenFile) -> Iterator[CorpusFile]:
    """The members in the archive's order, without hidden ones. Each can be read only until the next is asked for."""
    unpacked = 0
    try:
        for path, contents in _zip_members(archive) if _is_zip(archive) else _tar_members(archive):
            name = f"{archive.name}/{path}"
            # Each member is copied out, since Parquet and the check for UTF-8 need a file that can be rewound.
            with _temporary_file() as copy:
                if isinstance(contents, str):
                    yield CorpusFile(name, copy, 0, in_folder=True, fault=contents)
                    continue
                while part := contents.read(HEAD_BYTES):
                    unpacked += len(part)
                    check_expansion(archive.name, archive.position, unpacked)
                    copy.write(part)
                yield CorpusFile(name, copy, copy.tell(), in_folder=True)
    except _DAMAGE as error:
        reason = f"is a damaged or incomplete archive ({error})"
        raise UnreadableFile(archive.name, reason, "Fetch it again, or unpack it first.") from error


@contextmanager
def seekable(file: OpenFile) -> Iterator[BinaryIO]:
    """The contents, for a format that is read out of order. A pipe or a compressed file is copied first."""
    if file.raw.seekable() and not file.is_compressed:
        yield file.raw
        return
    with _temporary_file() as copy:
        while part := file.stream.read(HEAD_BYTES):
            copy.write(part)
        yield copy


@contextmanager
def _temporary_file() -> Iterator[BinaryIO]:
    with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as file:
        yield cast(BinaryIO, file)


def _is_zip(file: OpenFile) -> bool:
    return file.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the end of the archive, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from error


def _tar_members(archive: OpenFile) -> Iterator[_Member]:
    with tarfile.open(fileobj=archive.stream, mode="r|", tarinfo=_StrictHeader, errors="replace") as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if member.isdir() or _is_hidden(path):
                continue
            contents = tar.extractfile(member) if member.isfile() else None
            yield str(path), contents or _NOT_A_FILE


def _zip_members(archive: OpenFile) -> Iterator[_Member]:
    with seekable(archive) as raw, zipfile.ZipFile(raw) as zipped:
        if _OFFICE_MEMBERS & set(zipped.namelist()):
            raise UnreadableFile(archive.name, "is a spreadsheet or a document", "Save it as CSV or as plain text.")
        for member in zipped.infolist():
            path = PurePosixPath(member.filename)
            if member.is_dir() or _is_hidden(path):
                continue
            if stat.S_ISLNK(member.external_attr >> 16):
                yield str(path), _NOT_A_FILE
            elif member.flag_bits & 1:
                yield str(path), "is encrypted"
            else:
                with zipped.open(member) as contents:
                    yield str(path), contents
