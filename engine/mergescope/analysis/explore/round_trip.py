"""Whether decoding a text's ids gives the text back, and if not, where and why."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Pieces, Trace


class Loss(NamedTuple):
    start: int  # The first byte of the first character that differs, in the text and in `decoded` alike.
    decoded: bytes
    reason: str


def first_loss(tokenizer: Tokenizer, trace: Trace) -> Loss | None:
    """None if the text comes back byte for byte. BOS, EOS and the like are left out."""
    text, decoded = trace.data, tokenizer.decode_bytes(trace.ids[trace.causes != Cause.WRAP])
    if decoded == text:
        return None
    shared = min(len(text), len(decoded))
    differing = np.frombuffer(text, np.uint8, shared) != np.frombuffer(decoded, np.uint8, shared)
    place = int(differing.argmax()) if differing.any() else shared
    # `<` and `<unk>` begin alike, so an unknown token may have parted from the text a little earlier.
    unknown = np.flatnonzero((trace.causes == Cause.UNKNOWN) & (trace.byte_offsets[:, 0] < place))
    if len(unknown):
        start, end = trace.byte_offsets[unknown[-1]].tolist()
        place = place if text[start:end] == tokenizer.token_bytes(trace.ids[unknown[-1]]) else start
    firsts = (at for at in range(place, max(place - 4, -1), -1) if at == len(text) or text[at] & 0xC0 != 0x80)
    start = next(firsts, place)
    return Loss(start, decoded, _reason(trace, decoded, start, place))


def _reason(trace: Trace, decoded: bytes, start: int, place: int) -> str:
    def covers(spans: NDArray[np.int64]) -> bool:
        spans = spans.reshape(-1, 2)
        return bool(((spans[:, 0] <= place) & (spans[:, 1] > start)).any())

    if covers(trace.dropped):
        return "it has no token, and the runtime drops it silently"
    if covers(trace.byte_offsets[trace.causes == Cause.UNKNOWN]):
        return "it has no token, and becomes the unknown token"
    if trace.data.startswith("▁".encode(), start):
        return "the tokenizer writes spaces as ▁, so a typed ▁ is read as a space"
    original = trace.data[place : place + 1]
    if original and original not in _bytes_from(trace.fragments, place):
        return "an added token beside it takes the whitespace away"
    normalized = _bytes_from(trace.normalized, place).replace("▁".encode(), b" ")
    if original and not _bytes_from(trace.chunks, place) and normalized:
        return "the text is split there, and the separator is thrown away"
    if original and not _keeps(normalized, trace.data, start, place):
        return "the normalizer changes it" if normalized else "the normalizer removes it"
    if decoded.startswith(b" ", start):
        return "the tokens record a word boundary there, and decoding turns it into a space"
    return "the tokens there stand for other bytes"


def _keeps(normalized: bytes, text: bytes, start: int, place: int) -> bool:
    """Whether what the normalizer made of the byte at `place` is the text that stands there."""
    return bool(normalized) and (text.startswith(normalized, start) or text.startswith(normalized, place))


def _bytes_from(pieces: Pieces, place: int) -> bytes:
    """What one byte of the input has become at this stage."""
    texts, found = pieces.texts, b""
    for piece in np.flatnonzero((pieces.spans[:, 0] <= place) & (pieces.spans[:, 1] > place)):
        inside = slice(texts.starts[piece], texts.ends[piece])
        origins = pieces.byte_spans[inside]
        found += texts.data[inside][(origins[:, 0] <= place) & (origins[:, 1] > place)].tobytes()
    return found
