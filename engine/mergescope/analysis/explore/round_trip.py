"""Whether decoding a text's ids gives the text back, and if not, where and why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.explore.runtime_decoding import decode_as_runtime
from mergescope.analysis.explore.windows import character_start
from mergescope.display import visible
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.merge_steps import Matching
from mergescope.pipeline.trace.result import Cause, Pieces, Trace
from mergescope.spec import LongestMatch

_SPACE_MARK = "▁".encode()
_LONGEST_QUOTED = 40


class Loss(NamedTuple):
    start: int  # The first byte of the first character that differs, in the text and in `decoded` alike.
    decoded: bytes
    reason: str


def first_loss(tokenizer: Tokenizer, trace: Trace) -> Loss | None:
    """Return where the runtime's decoding first departs from the text, or None if it gives it back byte for byte.

    BOS, EOS and the like are left out.
    """
    text = trace.data
    ids = trace.ids[trace.causes != Cause.WRAP]
    decoded = decode_as_runtime(tokenizer, ids)
    if decoded == text:
        return None
    place = _first_difference(text, decoded)
    # `<` and `<unk>` begin alike, so an unknown token may have parted from the text a little earlier.
    unknown = np.flatnonzero((trace.causes == Cause.UNKNOWN) & (trace.byte_offsets[:, 0] < place))
    if len(unknown):
        start, end = trace.byte_offsets[unknown[-1]].tolist()
        if text[start:end] != tokenizer.token_bytes(trace.ids[unknown[-1]]):
            place = start
    start = character_start(text, place)
    if _is_tidied_away(text, decoded, place) and decoded != tokenizer.decode_bytes(ids):
        return Loss(start, decoded, "decoding tidies away the space before punctuation and contractions")
    return Loss(start, decoded, _reason(trace, decoded, start, place))


def text_behind(tokenizer: Tokenizer, ids: Sequence[int]) -> bytes:
    """Return the text to type for these ids: without the BOS and EOS that encoding it would add again."""
    wrap = tokenizer.spec.wrap
    inner = list(ids)
    if wrap.before and tuple(inner[: len(wrap.before)]) == tuple(wrap.before):
        del inner[: len(wrap.before)]
    if wrap.after and tuple(inner[-len(wrap.after) :]) == tuple(wrap.after):
        del inner[-len(wrap.after) :]
    return tokenizer.decode_bytes(inner)


def _is_tidied_away(text: bytes, decoded: bytes, place: int) -> bool:
    """Whether the text has a space there, beside punctuation, that the decoded text lacks."""
    is_missing = text[place : place + 1] == b" " and decoded[place : place + 1] == text[place + 1 : place + 2]
    return is_missing and text.startswith((b".", b",", b"?", b"!", b"'", b"n't"), place + 1)


def _first_difference(a: bytes, b: bytes) -> int:
    shared = min(len(a), len(b))
    differing = np.frombuffer(a, np.uint8, shared) != np.frombuffer(b, np.uint8, shared)
    return int(differing.argmax()) if differing.any() else shared


def _reason(trace: Trace, decoded: bytes, start: int, place: int) -> str:
    """`place` is the first byte that differs, and `start` the first byte of its character."""

    def covering(spans: NDArray[np.int64]) -> NDArray[np.bool_]:
        spans = spans.reshape(-1, 2)
        return (spans[:, 0] <= place) & (spans[:, 1] > start)

    if covering(trace.dropped).any():
        return "it has no token, and the runtime drops it silently"
    unknown = np.flatnonzero(covering(trace.byte_offsets) & (trace.causes == Cause.UNKNOWN))
    if len(unknown):
        return _why_unknown(trace, int(trace.token_chunks[unknown[0]]))
    if trace.data.startswith(_SPACE_MARK, start):
        return "the tokenizer writes spaces as ▁, so a typed ▁ is read as a space"
    original = trace.data[place : place + 1]
    if original and original not in _bytes_from(trace.fragments, place):
        return "an added token beside it takes the whitespace away"
    normalized = _bytes_from(trace.normalized, place).replace(_SPACE_MARK, b" ")
    if original and not _bytes_from(trace.chunks, place) and normalized:
        return "the text is split there, and the separator is thrown away"
    if original and not _keeps(normalized, trace.data, start, place):
        return "the normalizer changes it" if normalized else "the normalizer removes it"
    if decoded.startswith(b" ", start):
        return "the tokens record a word boundary there, and decoding turns it into a space"
    return "the tokens there stand for other bytes"


def _why_unknown(trace: Trace, chunk: int) -> str:
    """WordPiece gives up a whole word for one character, so the first character of the loss may be blameless."""
    model = trace.spec.model
    steps = trace.steps(chunk) if isinstance(model, LongestMatch) and model.unknown == "chunk" else None
    if isinstance(steps, Matching):
        word = steps.chunk.decode("utf-8", "surrogateescape").removeprefix("▁")
        quoted = visible(word[:_LONGEST_QUOTED]) + ("…" if len(word) > _LONGEST_QUOTED else "")
        if not steps.attempts:
            return f"the word “{quoted}” is longer than this tokenizer will try, and becomes the unknown token"
        rest = steps.chunk[steps.attempts[-1].start :].decode("utf-8", "surrogateescape").removeprefix("▁")
        if len(word) > 1:
            return f"no token fits at “{visible(rest[:1])}”, so the whole word “{quoted}” becomes the unknown token"
    return "it has no token, and becomes the unknown token"


def _keeps(normalized: bytes, text: bytes, start: int, place: int) -> bool:
    """Whether what the normalizer made of the byte at `place` is the text that stands there."""
    return bool(normalized) and (text.startswith(normalized, start) or text.startswith(normalized, place))


def _bytes_from(pieces: Pieces, place: int) -> bytes:
    """What one byte of the input has become at this stage."""
    texts = pieces.texts
    found = b""
    for piece in np.flatnonzero((pieces.spans[:, 0] <= place) & (pieces.spans[:, 1] > place)):
        inside = slice(texts.starts[piece], texts.ends[piece])
        origins = pieces.byte_spans[inside]
        found += texts.data[inside][(origins[:, 0] <= place) & (origins[:, 1] > place)].tobytes()
    return found
