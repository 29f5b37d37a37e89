"""A document that arrives in parts: cutting it where that changes no id, and adding up the parts' counts."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.compare.counting.batches import Batch
from mergescope.pipeline.decoder import Decoder
from mergescope.pipeline.stream import StreamEncoder
from mergescope.pipeline.tokenizer import Tokenizer

_BYTES_TO_FIND_A_CUT = 8 << 20  # A stream encoder is slower, so a cut is looked for in several blocks first.
_SLACK = 4096  # How far decoded text may run ahead of, or behind, a text that it equals in the end.


class Counted(NamedTuple):
    """What one tokenizer made of one batch."""

    batch: Batch
    ids: NDArray[np.int32]
    documents: NDArray[np.void]  # A `DocumentTally` for each document.
    missing: NDArray[np.int64]  # The `missing_characters` of each.


class Part(NamedTuple):
    """A stretch of a long document whose ids do not depend on what follows it."""

    # Views, since copies of every size, made on the reading thread, would fragment its heap as the corpus goes by.
    views: list[memoryview]
    continued: bool  # Whether it follows another part.
    ids: NDArray[np.int32] | None = None  # Set if it has been encoded already.


class Cutter:
    """Takes a long document's text as it arrives, and gives it back in parts.

    A part between two safe cuts can be encoded on any thread. Some texts have no such cut, as Chinese without spaces
    has none for a Unigram model. The rest of such a document is encoded here, in order, by a stream encoder.
    """

    def __init__(self, tokenizer: Tokenizer, parse_special: bool, max_text_bytes: int) -> None:
        self._tokenizer = tokenizer
        self._parse_special = parse_special
        self._bytes_to_find_a_cut = min(_BYTES_TO_FIND_A_CUT, max_text_bytes // 2)
        self._held: list[memoryview] = []  # The text since the last cut.
        self._continued = False
        self._stream: StreamEncoder | None = None

    @property
    def held_bytes(self) -> int:
        return sum(map(len, self._held))

    def take(self, text: bytes, is_last: bool) -> Part | None:
        """The next part, or None if more text is needed first."""
        ids = None
        size = 0
        if self._stream is None:
            cut = len(text) if is_last else self._tokenizer.safe_cut(text, self._held)
            size = self.held_bytes + cut if cut else 0
        if self._stream or (not size and self.held_bytes + len(text) > self._bytes_to_find_a_cut):
            ids, size = self._streamed(text, is_last)
        self._held.append(memoryview(text))
        if not size:
            return None
        part = Part(self._release(size), self._continued, ids)
        self._continued = not is_last
        return part

    def _streamed(self, text: bytes, is_last: bool) -> tuple[NDArray[np.int32], int]:
        """The ids that are now certain, and how many bytes they stand for."""
        unread = [text]
        if self._stream is None:
            self._stream = self._tokenizer.stream_encoder(False, self._parse_special, continued=self._continued)
            unread = [*map(bytes, self._held), text]
        encoded = [self._stream.feed(block) for block in unread]
        if is_last:
            encoded.append(self._stream.finish())
            self._stream = None
        return np.concatenate([ids for ids, _ in encoded]), sum(size for _, size in encoded)

    def _release(self, size: int) -> list[memoryview]:
        """Removes this many bytes from the start of the held text, and returns them."""
        released = []
        while size:
            view = self._held.pop(0)
            if len(view) > size:
                self._held.insert(0, view[size:])
                view = view[:size]
            released.append(view)
            size -= len(view)
        return released


class LongDocument:
    """Adds up the parts of a document, and compares its text with its decoded tokens as both arrive."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._awaits_dummy_space = decoder.rules.strip_first_space
        self._total: Counted | None = None
        # One of these is empty. The other holds the bytes that the first has not reached.
        self._text = b""
        self._decoded = b""
        self._last_decoded_byte = b""
        self._differs = False

    def add(self, counted: Counted) -> None:
        if not self._differs:
            self._compare(counted)
        if self._total is not None:
            for column in counted.documents.dtype.names or ():
                counted.documents[column] += self._total.documents[column]
            counted.missing[:] += self._total.missing
        self._total = counted

    def total(self) -> Counted:
        """The counts of the whole document, once its last part has been added."""
        assert self._total is not None
        ends_with_stripped_space = self._decoder.rules.strip_last_space and self._last_decoded_byte == b" "
        expected_rest = b" " if ends_with_stripped_space else b""
        self._total.documents["fails_round_trip"] = self._differs or bool(self._text) or self._decoded != expected_rest
        return self._total

    def _compare(self, counted: Counted) -> None:
        [text] = counted.batch.texts
        decoded = self._decoder.join(counted.ids, False) if counted.documents["fails_round_trip"][0] else text
        if self._awaits_dummy_space:
            leading_ids = takewhile(lambda token: self._decoder.leads(token, False), counted.ids)
            leading = len(self._decoder.join(np.fromiter(leading_ids, np.int32), False))
            if leading < len(decoded):
                decoded = decoded[:leading] + decoded[leading:].removeprefix(b" ")
                self._awaits_dummy_space = False
        text = self._text + text
        decoded = self._decoded + decoded
        shared = min(len(text), len(decoded))
        self._text = text[shared:]
        self._decoded = decoded[shared:]
        self._differs = text[:shared] != decoded[:shared] or len(self._text + self._decoded) > _SLACK
        self._last_decoded_byte = decoded[-1:] or self._last_decoded_byte
