"""What a text box holds."""

from typing import Any
from uuid import uuid4

from mergescope import MergescopeError, limits
from mergescope.analysis.escapes import escape, needs_escapes, unescape
from pages.server import hosting


def max_bytes() -> int:
    return min(hosting.max_text_bytes(), limits.MAX_PAGE_TEXT_BYTES)


class Draft:
    def __init__(self, text: str | bytes) -> None:
        self.set(text)
        self.is_example = True

    def set(self, text: str | bytes) -> None:
        """Replace what is in the box."""
        data = _checked(as_bytes(text))
        self.is_example = False
        self.data, self._escapes = data, needs_escapes(data)
        self._typed = escape(data) if self._escapes else data.decode()
        self._revision = uuid4().hex
        self._just_typed = False

    def type(self, typed: str, escapes: bool) -> None:
        """Take what the box reports. It sends nothing past the limit, and says so itself."""
        data = _checked(as_bytes(typed))
        self.is_example = False
        self.data, self._escapes = unescape(data) if escapes else data, escapes
        self._typed = data.decode("utf-8", "replace")
        self._just_typed = True

    def for_box(self) -> dict[str, Any]:
        """The text is not sent back to the box that it just came from."""
        text, self._just_typed = None if self._just_typed else self._typed, False
        return {"text": text, "escapes": self._escapes, "revision": self._revision}


def as_bytes(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text


def _checked(data: bytes) -> bytes:
    if len(data) > max_bytes():
        raise MergescopeError(
            f"The text has {len(data):,} bytes, and a page takes {max_bytes():,}. Use Compare for a whole corpus."
        )
    return data
