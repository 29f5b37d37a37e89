"""The ways in which files spell a token's bytes, converted for a whole vocabulary at once."""

from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.parsing import respell
from mergescope.kernels.tables.index import Index, packed, replace_all
from mergescope.spec import Pattern, Replace
from mergescope.strings import SINGLE_BYTES, Strings
from mergescope.unicode.database import BYTE_ALPHABET

METASPACE = "▁"
ESCAPE_SPACES = Replace(Pattern(" ", "literal"), METASPACE)

# Lookup tables for the kernels, with -1 where there is no entry.
_CODE_POINT_OF_BYTE = np.array([ord(letter) for letter in BYTE_ALPHABET], np.int64)
_BYTE_OF_CODE_POINT = np.full(0x800, -1, np.int64)
_BYTE_OF_CODE_POINT[_CODE_POINT_OF_BYTE] = np.arange(256)
_BASE64_VALUES = np.full(256, -1, np.int64)
_BASE64_VALUES[list(f"{ascii_uppercase}{ascii_lowercase}{digits}+/".encode())] = np.arange(64)

BYTE_NAMES = Strings.of(b"<0x%02X>" % byte for byte in range(256))


def spell(contents: Strings) -> Strings:
    """Return tokens spelled in GPT-2's alphabet: ` the` -> `Ġthe`."""
    return _converted(respell.to_alphabet, contents, _CODE_POINT_OF_BYTE, growth=2)


def unspell(spellings: Strings) -> Strings:
    """Return the bytes that spellings stand for: `Ġthe` -> ` the`. One outside GPT-2's alphabet comes out empty."""
    return _converted(respell.from_alphabet, spellings, _BYTE_OF_CODE_POINT)


def unescape(spellings: Strings) -> Strings:
    r"""RWKV's `a\x20\n` -> `a`, a space and a newline."""
    return _converted(respell.unescape, spellings)


def from_base64(texts: Strings) -> Strings:
    """`IHRoZQ==` -> ` the`. What is not base64 comes out empty."""
    return _converted(respell.from_base64, texts, _BASE64_VALUES)


def with_spaces(spellings: Strings) -> Strings:
    """Return spellings with a space for each metaspace: `▁the` -> ` the`."""
    return replace_all(spellings, METASPACE.encode(), b" ")


def byte_token_ids(spellings: Index) -> NDArray[np.int32]:
    """The ids of `<0x00>` to `<0xFF>`, with -1 for each that is absent."""
    return spellings.find(BYTE_NAMES)


def with_bytes(contents: Strings, byte_ids: NDArray[np.int32]) -> Strings:
    """The same list, with each byte token standing for its byte."""
    present = byte_ids >= 0
    return contents.replaced(byte_ids[present], SINGLE_BYTES.take(present))


def where(mask: NDArray[np.bool_], chosen: Strings, others: Strings) -> Strings:
    """`chosen` where the mask is set, and `others` elsewhere."""
    if not mask.any():
        return others
    return others.replaced(np.flatnonzero(mask), packed(chosen.take(mask)))


def first_place(strings: Strings, byte: bytes, skip: int = 0) -> NDArray[np.int64]:
    """Return where in `strings.data` each string first holds `byte`, or the string's end if it does not.

    The first `skip` bytes of each string are not searched.
    """
    places = np.empty(len(strings), np.int64)
    respell.first_places(*_read_only_arrays(strings), ord(byte), skip, places)
    return places


def _converted(convert: Callable[..., None], strings: Strings, *tables: NDArray[np.int64], growth: int = 1) -> Strings:
    """Run a kernel over all the strings. `growth` is the most bytes that it writes for each byte that it reads."""
    out = np.empty(growth * int(strings.lengths.sum()), np.uint8)
    bounds = np.zeros(len(strings) + 1, np.int64)
    convert(*_read_only_arrays(strings), *tables, out, bounds[1:])
    return Strings(out[: bounds[-1]], bounds[:-1], bounds[1:])


def _read_only_arrays(strings: Strings) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]:
    """Read-only views, since Numba compiles a kernel again for each mix of writable and read-only arguments."""
    data = strings.data.view()
    starts = strings.starts.view()
    ends = strings.ends.view()
    for array in data, starts, ends:
        array.flags.writeable = False
    return data, starts, ends
