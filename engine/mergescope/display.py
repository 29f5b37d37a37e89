"""Shows bytes from a file or a user so that every one can be seen, and none can act on a terminal or reorder a line."""

import re
import unicodedata

_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"}
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Co", "Cs", "Zl", "Zp", "Zs"}
# Letters and marks that draw nothing, and U+FFFD, which would pass for a decoding fault of ours.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc-\uffff\U000e0000-\U000e0fff]"
)
_LOOKS_ESCAPED = re.compile("‹(?=[0-9A-F]{2}›|U\\+[0-9A-F]+›)")


def _escape(character: str) -> str:
    code = ord(character)
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # The second range is how `surrogateescape` holds a stray byte.
        return f"‹{code & 0xFF:02X}›"
    return f"‹U+{code:04X}›"


class _Table(dict[int, str]):
    """For `str.translate`: some fixed entries, and an escape for any other character that cannot be seen."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character)
        shown = _escape(character) if hidden else character
        if code < 0x10000:  # Bounds the table.
            self[code] = shown
        return shown


_VISIBLE = _Table(str.maketrans(_SIGNS | {sign: _escape(sign) for sign in _SIGNS.values()}))
_SAFE = _Table(str.maketrans({kept: kept for kept in " \n\t"}))


def _text(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode("utf-8", "surrogateescape")


def visible(data: bytes | str) -> str:
    """A token, chunk or short text on one line, with a sign for each character that would not show.

    >>> visible(b" caf\\xc3\\n"), visible("\\x1b[2J\\u200b")
    ('␣caf‹C3›↵', '‹1B›[2J‹U+200B›')
    """
    text = _text(data)
    if "‹" in text:
        shown = _escape("‹").join(part.translate(_VISIBLE) for part in _LOOKS_ESCAPED.split(text))
    else:
        shown = text.translate(_VISIBLE)
    # A mark at the start would attach itself to whatever stands before the token.
    return f"◌{shown}" if shown and unicodedata.category(shown[0])[0] == "M" else shown


def safe(data: bytes | str) -> str:
    """Running text, such as a message or a template: as `visible`, but spaces, tabs and newlines stay as they are."""
    return _text(data).translate(_SAFE)


def counted(number: int, noun: str) -> str:
    """`1 token`, `1,024 tokens`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
