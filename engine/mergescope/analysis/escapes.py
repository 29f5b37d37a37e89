"""A way to type bytes that a text box cannot hold, such as a carriage return or invalid UTF-8."""

import re

# A string in single or double quotes, as Python, JSON and Jinja write it.
QUOTED_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""

_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}
_ESCAPE = re.compile(rb"\\(?:([nrt0\\])|x([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}))")
_LLAMA_CPP_ESCAPE = re.compile(rb"""\\(?:([nrt'"\\])|x([0-9a-fA-F]{2}))""")
_UNTYPABLE = re.compile("[\0\r\udc80-\udcff]")


def unescape(typed: bytes) -> bytes:
    r"""Reads `\n`, `\r`, `\t`, `\0`, `\\`, `\xFF` (a byte), `\u00E9` and `\U0001F600`. Any other backslash stays."""
    return _ESCAPE.sub(_meaning, typed)


def unescape_as_llama_cpp(typed: bytes) -> bytes:
    r"""Reads escapes as llama.cpp's `-p` does. It also knows `\"` and `\'`, and leaves `\0` and `\u00E9` alone."""
    return _LLAMA_CPP_ESCAPE.sub(_meaning, typed)


def _meaning(match: re.Match[bytes]) -> bytes:
    if letter := match[1]:
        return _LETTERS.get(letter, letter)
    if byte := match[2]:
        return bytes([int(byte, 16)])
    return chr(int(match[3][1:], 16)).encode("utf-8", "surrogatepass")


def needs_escapes(data: bytes) -> bool:
    """Whether the text holds a NUL, a carriage return or invalid UTF-8."""
    return bool(_UNTYPABLE.search(data.decode("utf-8", "surrogateescape")))


def escape(data: bytes) -> str:
    r"""A text from which `unescape` gives these bytes back: `b"a\r\xff"` -> `a\r\xFF`."""
    text = data.decode("utf-8", "surrogateescape").replace("\\", "\\\\")
    return _UNTYPABLE.sub(lambda match: r"\r" if match[0] == "\r" else rf"\x{ord(match[0]) & 0xFF:02X}", text)
