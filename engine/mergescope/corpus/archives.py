"""Tar and zip archives, which are read as folders are. No member is ever written under its own name."""

import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, BinaryIO, cast

from mergescope.corpus.blocks import UnreadableFile
from mergescope.corpus.files import HEAD_BYTES, CorpusFile, CountingReader, OpenFile, check_expansion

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
    with _reporting_damage(archive.name):
        for path, contents in _zip_members(archive) if _is_zip(archive) else _tar_members(archive):
            name = f"{archive.name}/{path}"
            if isinstance(contents, str):
                yield CorpusFile(name, io.BytesIO(), None, in_folder=True, fault=contents)
                continue
            reader = _MemberReader(name, contents, archive, unpacked)
            yield CorpusFile(name, cast(BinaryIO, reader), None, in_folder=True)
            unpacked += reader.count


class _MemberReader(CountingReader):
    """Refuses a member that is damaged, or with which the archive grows past the limit."""

    def __init__(self, name: str, contents: IO[bytes], archive: OpenFile, unpacked_before: int) -> None:
        super().__init__(contents)
        self._name = name
        self._archive = archive
        self._unpacked_before = unpacked_before

    def readinto(self, buffer: Any) -> int:
        with _reporting_damage(self._name):
            size = super().readinto(buffer)
        check_expansion(self._archive.name, self._archive.position, self._unpacked_before + self.count)
        return size


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = f"is damaged or incomplete ({error})"
        raise UnreadableFile(name, reason, "Fetch it again, or unpack it first.") from error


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
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would remember millions of members.
            path = PurePosixPath(member.name)
            if member.isdir() or _is_hidden(path):
                continue
            contents = tar.extractfile(member) if member.isfile() else None
            yield str(path), contents or _NOT_A_FILE
    # A compressed file's checksum comes after the archive's end.
    while archive.stream.read(HEAD_BYTES):
        pass


def _zip_members(archive: OpenFile) -> Iterator[_Member]:
    with archive.seekable_contents() as raw, zipfile.ZipFile(raw) as zipped:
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
