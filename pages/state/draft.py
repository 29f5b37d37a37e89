"""What a text box holds."""

import sys
from typing import Any
from uuid import uuid4

from mergescope import MergescopeError, limits
from mergescope.analysis.escapes import escape, needs_escapes, unescape
from pages.server import hosting


def max_bytes() -> int:
    return min(hosting.max_text_bytes(), limits.MAX_PAGE_TEXT_BYTES)


class Draft:
    """The server's copy of a box. The browser numbers its edits, and sends the last again until this has it."""

    def __init__(self, example: str | bytes, escapes_allowed: bool = True) -> None:
        self.escapes_allowed = escapes_allowed
        self.set(example)
        self.is_example = True  # Nothing has been typed or set since.

    @property
    def size(self) -> int:
        """Its memory in bytes. It holds the text twice: as bytes, and as the box shows it."""
        return len(self.data) + sys.getsizeof(self._typed)

    def set(self, text: str | bytes) -> None:
        """Replace what is in the box."""
        self.data = _checked(as_bytes(text))
        self.is_example = False
        # The box has a sign of its own for a carriage return.
        self._escapes = self.escapes_allowed and needs_escapes(self.data.replace(b"\r", b" "))
        self._typed = escape(self.data) if self._escapes else self.data.decode("utf-8", "replace")
        self._revision = uuid4().hex
        self._edit = 0
        self._just_typed = False

    def type(self, typed: str, escapes: bool, revision: str, edit: int) -> None:
        """Take what the box reports, unless it is older than what is here."""
        if revision != self._revision or edit <= self._edit:
            return
        data = _checked(as_bytes(typed))
        self.data = unescape(data) if escapes else data
        self.is_example = False
        self._escapes = escapes
        self._typed = data.decode("utf-8", "replace")
        self._edit = edit
        self._just_typed = True

    def for_box(self) -> dict[str, Any]:
        """What text_box.js needs. The text is not sent back to the box that it just came from."""
        text = None if self._just_typed else self._typed
        self._just_typed = False
        return {
            "text": text,
            "escapes": self._escapes,
            "revision": self._revision,
            "edit": self._edit,
            "isExample": self.is_example,
        }


def as_bytes(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text


def _checked(data: bytes) -> bytes:
    if len(data) > max_bytes():
        raise MergescopeError(
            f"The text has {len(data):,} bytes, and a page takes {max_bytes():,}. Use Compare for a whole corpus."
        )
    return data
