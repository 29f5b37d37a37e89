"""RWKV's vocabulary text. Each line has an id, the token as a Python literal, and its length in bytes: `300 ' A' 2`."""

import ast
import re
import warnings
from collections.abc import Mapping

import numpy as np

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, path_of, read_text, title_of, truncated
from mergescope.spec import About, Fallback, Kind, LongestMatch, Spec, Vocabulary
from mergescope.strings import Strings

_LINE = re.compile(r"""\s*(\d{1,9})\s+(b?)('[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")\s+(\d{1,9})\s*""")


def read(file: File, beside: Mapping[str, File]) -> Spec:
    by_id = _tokens(file)
    check_limit(file, "tokens", max(by_id) + 1, limits.MAX_TOKENS)
    tokens = Strings.of(by_id.get(token_id, b"") for token_id in range(max(by_id) + 1))
    kinds = np.where(tokens.lengths == 0, Kind.UNUSED, Kind.NORMAL).astype(np.uint8)
    # The file leaves id 0 free, and the models write it to end a text.
    roles = {} if 0 in by_id else {"eos": 0}
    about = About(
        title_of(file), "rwkv", "rwkv", "Longest match", (file.name,), path_of(file), stop_ids=tuple(roles.values())
    )
    vocabulary = Vocabulary(tokens, tokens, tokens, kinds)
    return Spec(about, vocabulary, LongestMatch("byte"), fallback=Fallback(otherwise="error"), roles=roles)


def _tokens(file: File) -> dict[int, bytes]:
    text = read_text(file)
    check_limit(file, "line ends", text.count("\n") + text.count("\r"), 4 * limits.MAX_TOKENS)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    by_id: dict[int, bytes] = {}
    with warnings.catch_warnings(action="ignore"):  # Python warns of an escape that it does not know, and keeps it.
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            match = _LINE.fullmatch(line)
            token = _value(match[2], match[3]) if match else None
            if not match or token is None or len(token) != int(match[4]):
                raise _bad_line(file, number, is_last=number == len(lines))
            if by_id.setdefault(int(match[1]), token) != token:
                raise damaged(file, f"two tokens have the id {match[1]}")
    return by_id


def _value(prefix: str, quoted: str) -> bytes | None:
    """The bytes of a literal, or None if it is not valid. RWKV's own reader runs it as code, and this does not."""
    if "\\" not in quoted and not prefix:
        return quoted[1:-1].encode()
    try:
        value = ast.literal_eval(prefix + quoted)
        return value if prefix else value.encode()
    except (SyntaxError, ValueError):
        return None


def _bad_line(file: File, number: int, *, is_last: bool) -> MergescopeError:
    if is_last and number > 1:
        return truncated(file, "a line")
    return MergescopeError(
        f"{file.name}: line {number:,} is not an id, a token in quotes and its length in bytes. Mend or remove it."
    )
