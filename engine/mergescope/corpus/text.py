"""Plain text: a file is one document, exactly as it is stored, or else each line is one."""

import codecs
from collections.abc import Iterator

import numpy as np

from mergescope.corpus.blocks import Block, Malformed, Row
from mergescope.corpus.files import OpenFile
from mergescope.errors import MergescopeError

NOT_UTF8 = "is not UTF-8"
HALF_SURROGATE = "holds half of a surrogate pair"
_SLICE_BYTES = 1 << 14


def is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def is_binary(head: bytes) -> bool:
    """Text may hold a stray NUL. UTF-16 and archives hold many, or hold them among bytes that are not UTF-8."""
    start = head[:8000]
    return b"\0" in start and (start.count(0) * 4 > len(start) or utf8_fault(start) is not None)


def utf8_fault(head: bytes) -> str | None:
    """Why a file that starts so is not UTF-8 text, or None."""
    try:
        codecs.utf_8_decode(head, "strict", False)
    except UnicodeDecodeError as error:
        line = head.count(b"\n", 0, error.start) + 1
        return f"{NOT_UTF8} at line {line}"
    return None


def whole_text(file: OpenFile, group: str, block_bytes: int) -> Iterator[Block]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    part, continued, line = file.stream.read(block_bytes), False, 1
    while part:
        following = file.stream.read(block_bytes)
        try:
            # In slices, since large strings of every size would fragment the heap as the file goes by.
            for start in range(0, len(part), _SLICE_BYTES):
                decoder.decode(part[start : start + _SLICE_BYTES], not following and start + _SLICE_BYTES >= len(part))
        except UnicodeDecodeError as error:
            line += part.count(b"\n", 0, start) + error.object.count(b"\n", 0, error.start)
            raise MergescopeError(
                f"{file.name} {NOT_UTF8} at line {line}. Save it as UTF-8, or read it by lines to leave such lines out."
            ) from error
        yield Block(file.name, [part], [None], [group], continued, bool(following))
        line += int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord("\n")))  # Far faster than `bytes.count`.
        part, continued = following, True


def line_rows(file: OpenFile, malformed: Malformed) -> Iterator[Row]:
    """Each line that is not empty, without its end."""
    for number, line in enumerate(file.lines(), 1):
        if text := line.rstrip(b"\r\n"):
            if is_utf8(text):
                yield number, text, ""
            else:
                malformed.add(file.name, number, NOT_UTF8)
