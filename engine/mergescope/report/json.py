"""Turns results into JSON that the strictest parser accepts."""

import dataclasses
import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

SURROGATE = re.compile("[\ud800-\udfff]")


class _Converted(dict[Any, Any]):
    """An object that is already plain, so that one which is used many times is walked only once."""


def json_line(value: object) -> str:
    """One line of ASCII, which is safe on a terminal. Arrays, dataclasses and named tuples may be in the value."""
    return json.dumps(plain(value), allow_nan=False) + "\n"


def plain(value: Any) -> Any:
    """The value in the types that JSON has. A dataclass loses the fields that its repr leaves out.

    NaN and the infinities become None. A byte that is not UTF-8 becomes four characters, such as `\\xE4`.
    """
    if isinstance(value, (int, _Converted)) or value is None:
        return value
    if isinstance(value, str):
        return value if value.isascii() else SURROGATE.sub(_escape, value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return plain(value.decode("utf-8", "surrogateescape"))
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value))
    if hasattr(value, "tolist"):
        return value.tolist() if value.dtype.kind in "biu" else plain(value.tolist())
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return _Converted({plain(key): plain(item) for key, item in value.items()})
    return [plain(item) for item in value]


def _escape(surrogate: re.Match[str]) -> str:
    code = ord(surrogate[0])
    # This range is how Python's `surrogateescape` holds a stray byte.
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02X}"
    return f"\\u{code:04X}"
