"""Encode one text that arrives in blocks, holding only a part of it at a time."""

from typing import NamedTuple

import numpy as np

from mergescope.kernels.encode import Program
from mergescope.kernels.runtime.work import CONTINUES_CHUNK, CONTINUES_INPUT, STARTS_INPUT, Work
from mergescope.pipeline.cutting import CutKind, stream_cut
from mergescope.pipeline.encoder import Encoder, Ids, Text, Wrapping, as_bytes, check_size, encode_one
from mergescope.pipeline.settings import wrapping_of_part

PART_SIZE = 1 << 20  # A long text is encoded in parts of about this size. Finding a cut takes too long for less.

_CONTINUATIONS = {
    None: STARTS_INPUT,
    CutKind.INDEPENDENT: CONTINUES_INPUT,
    CutKind.IN_CHUNK: CONTINUES_CHUNK,
    CutKind.IN_UNKNOWN_TOKEN: CONTINUES_CHUNK,
}


class EncodedPart(NamedTuple):
    ids: Ids
    size: int  # How many more bytes of the text are now encoded.


class StreamEncoder:
    """The ids that `feed` returns, and then `finish`, add up to `encode` of the whole text. It is for one thread."""

    def __init__(self, encoder: Encoder, parse_special: bool, wrapping: Wrapping, continued: bool = False) -> None:
        self._encoder = encoder
        self._parse_special = parse_special
        self._wrapping = wrapping
        self._held = bytearray()
        self._next_try = PART_SIZE  # No cut is looked for until this much is held.
        self._last_cut = CutKind.INDEPENDENT if continued else None
        self._sum = 0.0  # Unigram's sum of scores at the last cut.

    def feed(self, block: Text) -> EncodedPart:
        """Take the next block, which may end anywhere. Returns the ids that are now certain, which are often none."""
        self._held += as_bytes(block)
        check_size(len(self._held))
        part = EncodedPart(np.empty(0, np.int32), 0)
        if len(self._held) >= self._next_try:
            if cut := stream_cut(self._encoder, self._held):
                part = self._encode(cut.position, is_last=False)
                self._last_cut = cut.kind
            self._next_try = max(PART_SIZE, len(self._held) * 5 // 4)
        return part

    def finish(self) -> EncodedPart:
        """The ids of all the text that is still held, and EOS if one is added."""
        return self._encode(len(self._held), is_last=True)

    def _encode(self, size: int, is_last: bool) -> EncodedPart:
        self._encoder.renew_full_cache()
        wrapping = wrapping_of_part(self._wrapping, is_first=self._last_cut is None, is_last=is_last)
        program = self._encoder.program(self._parse_special, wrapping, "stream")
        ids, self._sum = self._encoder.with_work(size, self._encode_with_sum, program, bytes(self._held[:size]))
        del self._held[:size]
        if self._last_cut is CutKind.IN_UNKNOWN_TOKEN:
            ids = ids[1:]  # The part before has given that token already.
        return EncodedPart(ids, size)

    def _encode_with_sum(self, work: Work, program: Program, data: bytes) -> tuple[Ids, float]:
        work.carried_sum[0] = self._sum
        ids = encode_one(work, program, data, _CONTINUATIONS[self._last_cut])
        return ids, float(work.carried_sum[0])
