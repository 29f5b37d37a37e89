"""The symbols that training starts from, and the chunks of the text spelled in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.strings import Strings

_COVERAGE = 0.9995  # SentencePiece's default. Rarer characters are left to byte fallback.


class Spelled(NamedTuple):
    alphabet: list[bytes]
    symbols: NDArray[np.int32]  # Places in the alphabet, or -1 for a character that it lacks.
    ends: NDArray[np.int64]  # Where each chunk's symbols end.


BYTES = [bytes([byte]) for byte in range(256)]


def in_bytes(chunks: Strings) -> Spelled:
    """`chunks` are packed."""
    return Spelled(BYTES, chunks.data.astype(np.int32), chunks.ends.copy())


def in_characters(chunks: Strings, weights: NDArray[np.int64], room: int, *, always: str = "") -> Spelled:
    """The alphabet is the commonest characters that fit in `room`, in code point order.

    Given a character to keep `always`, it is one for byte fallback, which leaves out the rarest and control characters.
    """
    text = chunks.data.tobytes().decode("utf-8", "surrogateescape")
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")
    stray = (codes >= 0xDC80) & (codes <= 0xDCFF)
    sizes = np.where(stray, 1, 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, "right"))
    ends = np.searchsorted(np.cumsum(sizes), chunks.ends, "right")

    counts = np.bincount(codes, np.repeat(weights, np.diff(ends, prepend=0)), max(map(ord, always + "\x7f")) + 1)
    counts[0xDC80:0xDD00] = 0
    if always:
        counts[:0x20] = counts[0x7F] = 0
        counts[ord(always)] = counts.max() + 1
    seen = np.flatnonzero(counts)
    ranked = seen[np.argsort(-counts[seen], kind="stable")]
    if always:
        room = min(room, int(np.searchsorted(np.cumsum(counts[ranked]), _COVERAGE * counts.sum())) + 1)
    kept = np.sort(ranked[:room])
    places = np.full(len(counts), -1, np.int32)
    places[kept] = np.arange(len(kept))
    return Spelled([chr(code).encode() for code in kept], places[codes], ends)
