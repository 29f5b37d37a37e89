"""Mistakes that change the text before the tokenizer sees it."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial

from mergescope.analysis.diagnose.mistakes.variant import Mistake, MistakeKind, TextEdit, as_data, editing_text, setting
from mergescope.analysis.escapes import unescape, unescape_as_llama_cpp
from mergescope.analysis.inputs import as_text

OTHER_TEXT = MistakeKind("other-text", "normalize", "Pass the text to the tokenizer byte for byte.")
DROPPED_TEXT = MistakeKind("dropped-text", "normalize", "Keep every character of the text, as UTF-8.")
IN_PARTS = MistakeKind("in-parts", "split", "Encode the whole text in one call.")
_ENCODING = MistakeKind("text-encoding", "normalize", "Read the text as UTF-8, and encode whole code points.")

# What consoles and files use in place of UTF-8.
CHARSETS = {"Latin-1": "latin-1", "Windows-1252": "cp1252", "GBK": "gbk", "code page 437": "cp437"}

_NOT_ASCII = "[^\0-\x7f]"
_BEYOND_16_BITS = "[\U00010000-\U0010ffff]"
_LATIN = map(chr, [*range(0xC0, 0x250), *range(0x1E00, 0x1F00)])
_ACCENTED = "".join(letter for letter in _LATIN if not unicodedata.is_normalized("NFD", letter))
_DROPPED = {
    "every character above U+FFFF, such as emoji": _BEYOND_16_BITS,
    "every character that is not ASCII": _NOT_ASCII,
    "accented letters whole, and not only their accents": f"[{_ACCENTED}]",
    "NUL characters": "\0",
    "carriage returns": "\r",
    "newlines": "\n",
    "line ends": "[\r\n]",
    "tabs": "\t",
    "the spaces": " ",
    "all whitespace": r"\s",
    "digits": r"\d",
    "punctuation and symbols": r"[^\w\s]|_",
    "ASCII control characters other than tabs and line ends": "[\0-\x08\x0b\x0c\x0e-\x1f\x7f]",
    "ASCII control characters, tabs and line ends": "[\0-\x1f\x7f]",
    "a byte-order mark at the start": "\\A\ufeff",
    "everything from the first NUL on, as a C string does": "(?s)\0.*",
    "everything after the first line": "(?s)\n.*",
    "the last character": r"(?s).\Z",
}
_SURROGATE = "\udced[\udca0-\udcbf][\udc80-\udcbf]"  # Its three bytes, each of which is escaped.
_ASCII_WHITESPACE = " \t\n\r\v\f"


def text_mistakes() -> Iterator[Mistake]:
    """The mistakes that come from how a text is typed, piped or read."""
    edits: dict[str, TextEdit] = {
        "got the text with a newline at its end, as from `echo` or a file": lambda text: text + "\n",
        "got the text without the whitespace at its ends": str.strip,
        "got the text without the whitespace at its end": str.rstrip,
        "got the text without the whitespace at its start": str.lstrip,
        "got the text without the ASCII whitespace at its ends": lambda text: text.strip(_ASCII_WHITESPACE),
        "got the text without the spaces at its ends": lambda text: text.strip(" "),
        "got the text without its last newline": lambda text: text.removesuffix("\n"),
        "got the text without the newlines at its end": lambda text: text.rstrip("\n"),
        "got the text with Windows line ends": lambda text: text.replace("\n", "\r\n"),
        "got the text with each CRLF turned into a newline": lambda text: text.replace("\r\n", "\n"),
        "got the text with all line ends turned into newlines, as text mode does": _replacing("\r\n?", "\n"),
        "read escapes such as `\\n` in the text, as llama.cpp does without `--no-escape`": _on_bytes(
            unescape_as_llama_cpp
        ),
        "read escapes such as `\\n` and `\\u00E9` in the text": _on_bytes(unescape),
        "got `\\n` as two characters in place of a newline": lambda text: text.replace("\n", "\\n"),
        "got the text with JSON's escapes still in it": lambda text: json.dumps(text)[1:-1],
        "got the text with HTML's escapes, such as `&lt;`": html.escape,
        "read HTML's escapes, such as `&lt;`, in the text": html.unescape,
        "got the text with a byte-order mark before it": lambda text: "\ufeff" + text,
    }
    for clause, edit in edits.items():
        yield OTHER_TEXT(clause, editing_text(edit))


def piecewise_mistakes() -> Iterator[Mistake]:
    """The mistakes of a caller that encodes a text in parts, each of which may get a dummy space of its own."""
    cuts: dict[str, Callable[[str], list[str]]] = {
        "encoded each word by itself, without the spaces between": str.split,
        "encoded each word by itself, with a space before it": lambda text: [f" {word}" for word in text.split()],
        "encoded each line by itself": lambda text: text.splitlines(keepends=True),
        "encoded each line by itself, without its line end": str.splitlines,
        "encoded each character by itself": list,
    }
    for clause, cut in cuts.items():
        yield IN_PARTS(clause, setting(cut_text=cut))


def damage_mistakes() -> Iterator[Mistake]:
    """The mistakes that lose or garble some class of characters."""
    for name, pattern in _DROPPED.items():
        yield DROPPED_TEXT(f"dropped {name}", editing_text(_replacing(pattern, "")))
    clause = "encoded each half of a UTF-16 surrogate pair by itself, as Java's modified UTF-8 does"
    yield _ENCODING(clause, editing_text(partial(re.compile(_BEYOND_16_BITS).sub, _as_surrogates)))
    advice = "Nothing is wrong with that. Repair the text, which is not valid Unicode."
    yield _ENCODING(
        "replaced each lone surrogate with U+FFFD", editing_text(_replacing(_SURROGATE, "\ufffd")), advice=advice
    )
    clause = "took the text's length in characters for its length in bytes, and so lost its end"
    shortening = editing_text(lambda text: as_text(as_data(text)[: len(text)]))
    yield _ENCODING(clause, shortening, advice="Pass the length of the text's UTF-8 bytes.")
    for name, charset in CHARSETS.items():
        yield _ENCODING(f"read the text's UTF-8 bytes as {name}", editing_text(partial(_misread, charset)))
        for errors in "surrogateescape", "replace":
            edit = partial(_miswritten, charset, errors)
            yield _ENCODING(f"got the text in {name}, and not in UTF-8", editing_text(edit))
    for mark in "?", "\ufffd":
        shown = "`?`" if mark == "?" else "U+FFFD"
        clause = f"turned every character that is not ASCII into {shown}"
        yield _ENCODING(clause, editing_text(_replacing(_NOT_ASCII, mark)))
        clause = f"turned every character above U+FFFF into {shown}"
        yield _ENCODING(clause, editing_text(_replacing(_BEYOND_16_BITS, mark)))
        clause = f"encoded each half of a UTF-16 surrogate pair by itself, which gave {shown} twice"
        yield _ENCODING(clause, editing_text(_replacing(_BEYOND_16_BITS, mark * 2)))


def _replacing(pattern: str, new: str) -> TextEdit:
    return partial(re.compile(pattern).sub, new)


def _on_bytes(edit: Callable[[bytes], bytes]) -> TextEdit:
    return lambda text: as_text(edit(as_data(text)))


def _as_surrogates(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be")
    halves = [chr(int.from_bytes(units[start : start + 2])) for start in (0, 2)]
    return as_text(b"".join(half.encode("utf-8", "surrogatepass") for half in halves))


def _misread(charset: str, text: str) -> str:
    return as_data(text).decode(charset, "replace")


def _miswritten(charset: str, errors: str, text: str) -> str:
    return text.encode(charset, "replace").decode("utf-8", errors)
