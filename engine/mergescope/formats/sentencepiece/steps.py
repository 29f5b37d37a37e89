"""SentencePiece's normalizer, as the spec's steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mergescope.formats.spelling import METASPACE
from mergescope.spec import CharsMap, Pattern, Prepend, Replace, Step

_MOST_PATHS = 1000  # Real maps turn some thirty characters into a space.


def normalizer_steps(settings: Any, as_suffix: bool, protected: tuple[bytes, ...]) -> Iterator[Step]:
    data = settings.precompiled_charsmap
    squeeze = settings.remove_extra_whitespaces
    dummy = settings.add_dummy_prefix
    mark = METASPACE if settings.escape_whitespaces else " "
    chars_map = CharsMap(data, "longest", protected if data or squeeze else (), squeeze)
    if dummy and as_suffix:
        # Any text but a blank one gets the suffix, even if the map deletes it all. No map touches the NUL that holds
        # its place.
        if squeeze:
            yield Replace(_blank_text(_blanks(data), protected), "")
        yield Replace(_regex(r"\z"), "\0")
        yield chars_map
        yield Replace(_regex(rf"[ {mark}]*\x00\z" if squeeze else r"\x00\z"), mark)
    else:
        yield chars_map
        if squeeze:
            yield Replace(_regex(rf"[ {mark}]+\z"), "", "squeeze-spaces")
        if dummy:
            yield Prepend(mark, "empty" if squeeze else "never")
    if mark != " ":
        yield Replace(Pattern(" ", "literal"), mark)


def is_well_formed(data: bytes) -> bool:
    """A character map is empty, or has a size, a trie of that size, and replacements that end with a NUL."""
    size = int.from_bytes(data[:4], "little")
    return not data or (0 < size < len(data) - 4 and size % 1024 == 0 and data.endswith(b"\0"))


def _regex(source: str) -> Pattern:
    return Pattern(source, "oniguruma")


def _blank_text(blanks: str, protected: tuple[bytes, ...]) -> Pattern:
    symbols = [text.decode(errors="replace") for text in protected if text != b" "]
    unless = "".join(f"(?!{_escaped(symbol)})" for symbol in symbols if not symbol.strip(blanks))
    return _regex(rf"\A(?:{unless}[{_escaped(blanks)}])+\z")


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(character):X}}}" for character in text)


def _blanks(data: bytes) -> str:
    """The characters that come out as one space, found by climbing the map's trie from those leaves."""
    if not data or not is_well_formed(data):
        return " "
    size = int.from_bytes(data[:4], "little")
    units = np.frombuffer(data, "<u4", size // 4, 4).astype(np.int64)
    pool = data[4 + size :]
    bases = np.where(units >> 31, -1, np.arange(len(units)) ^ (units >> 10 << (units >> 6 & 8)))
    leaves = np.flatnonzero((units & 0x100 > 0) & (bases >= 0) & (bases < len(units)))
    places = (units[bases[leaves]] & 0x7FFFFFFF).tolist()
    paths = [(node, b"") for node, place in zip(leaves, places, strict=True) if pool.startswith(b" \0", place)]
    keys = {b" "}
    for _ in range(4):
        steps = [(node ^ units[node] & 0xFF, bytes([units[node] & 0xFF]) + tail) for node, tail in paths[:_MOST_PATHS]]
        keys |= {key for base, key in steps if base == bases[0]}
        paths = [(node, key) for base, key in steps for node in np.flatnonzero(bases == base)[:_MOST_PATHS] if node]
    texts = (key.decode(errors="surrogateescape") for key in keys)
    return "".join(sorted(text for text in texts if len(text) == 1))
