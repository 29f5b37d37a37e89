"""Plain text: a file is one document, exactly as it is stored, or else each line is one."""

import codecs
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from mergescope.corpus.blocks import NOT_UTF8, Block, Document, Malformed, UnreadableFile
from mergescope.corpus.files import HEAD_BYTES, OpenFile

# Text is checked in slices of this size, since large strings of every size would fragment the heap.
_SLICE_BYTES = 1 << 14


def is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def starts_as_utf8(start: bytes) -> bool:
    """Like `is_utf8`, but the last character may be cut short."""
    try:
        codecs.utf_8_decode(start, "strict", False)
    except UnicodeDecodeError:
        return False
    return True


def whole_text(file: OpenFile, block_bytes: int, check_first: bool) -> Iterator[Block]:
    """The file as one document, in parts. With `check_first`, a fault anywhere in it is raised before any part."""
    is_one_part = len(file.head) < min(block_bytes, HEAD_BYTES // 2)
    if is_one_part or not check_first:
        yield from _blocks(file.name, _checked_parts(file.name, file.stream, block_bytes))
    elif file.raw.seekable():
        _check(file.name, file.stream)
        file.rewind()
        yield from _blocks(file.name, _parts(file.stream, block_bytes))
    else:
        with file.temporary_copy() as copy:
            _check(file.name, copy)
            copy.seek(0)
            yield from _blocks(file.name, _parts(copy, block_bytes))


def line_documents(file: OpenFile, malformed: Malformed) -> Iterator[Document]:
    """Each line that is not empty, without its end."""
    for number, line in enumerate(file.lines(), 1):
        if text := line.rstrip(b"\r\n"):
            if is_utf8(text):
                yield number, text, ""
            else:
                malformed.add(file.name, number, NOT_UTF8)


def _count_line_ends(text: bytes) -> int:
    """The same as `text.count(b"\\n")`, and far faster on a long text."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _blocks(file: str, parts: Iterable[tuple[bytes, bool]]) -> Iterator[Block]:
    for number, (part, is_last) in enumerate(parts):
        yield Block(file, [part], [None], [""], continued=number > 0, unfinished=not is_last)


def _check(file: str, stream: BinaryIO) -> None:
    for _ in _checked_parts(file, stream, HEAD_BYTES):
        pass


def _parts(stream: BinaryIO, block_bytes: int) -> Iterator[tuple[bytes, bool]]:
    """Each part of the file, and whether it is the last."""
    part = stream.read(block_bytes)
    while part:
        following = stream.read(block_bytes)
        yield part, not following
        part = following


def _checked_parts(file: str, stream: BinaryIO, block_bytes: int) -> Iterator[tuple[bytes, bool]]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    line = 1
    for part, is_last in _parts(stream, block_bytes):
        for start in range(0, len(part), _SLICE_BYTES):
            end = start + _SLICE_BYTES
            try:
                decoder.decode(part[start:end], final=is_last and end >= len(part))
            except UnicodeDecodeError as error:
                line += part.count(b"\n", 0, start) + error.object.count(b"\n", 0, error.start)
                advice = "Save it as UTF-8, or read it by lines to leave such lines out."
                raise UnreadableFile(file, f"{NOT_UTF8} at line {line}", advice) from error
        yield part, is_last
        line += _count_line_ends(part)
