"""Sets some of a corpus aside as it streams by, to measure on text that training did not see."""

from collections.abc import Iterable, Iterator

from mergescope.kernels.tables.index import Index, packed
from mergescope.pipeline.counting import CountedChunks
from mergescope.training.texts import Document

_MOST_HELD_OUT_BYTES = 8 << 20
_HELD_OUT_EVERY = 10
_SHORTEST_PASSAGE = 200
_LONGEST_PASSAGE = 1 << 15


class Sampler:
    """Keeps a copy of every tenth passage of the documents that go by. Passages grow with the corpus."""

    def __init__(self) -> None:
        self.passages: list[bytes] = []
        self._seen_bytes = 0
        self._kept_bytes = 0
        self._next_start = (_HELD_OUT_EVERY - 1) * _SHORTEST_PASSAGE
        self._still_to_keep = _SHORTEST_PASSAGE  # Of the current passage, which may take in several short documents.

    def watch(self, document: Document) -> Document:
        if isinstance(document, str):
            return self._sample(document.encode("utf-8", "surrogatepass"))
        return self._sample(document) if isinstance(document, bytes) else map(self._sample, document)

    def _sample(self, text: bytes) -> bytes:
        while self._kept_bytes < _MOST_HELD_OUT_BYTES and self._next_start < self._seen_bytes + len(text):
            start = _next_break(text, self._next_start - self._seen_bytes)
            end = _next_break(text, start + self._still_to_keep)
            if end > start:
                self.passages.append(text[start:end])
            self._kept_bytes += end - start
            self._still_to_keep -= end - start
            self._next_start = self._seen_bytes + end
            if self._still_to_keep <= 0:
                self._still_to_keep = min(max(self._next_start // 100, _SHORTEST_PASSAGE), _LONGEST_PASSAGE)
                self._next_start += (_HELD_OUT_EVERY - 1) * self._still_to_keep
        self._seen_bytes += len(text)
        return text


def _next_break(text: bytes, place: int) -> int:
    """The first place from here on that is a document's start or end, or else a space or a character's start."""
    if place <= 0 or place >= len(text):
        return min(max(place, 0), len(text))
    space = text.find(b" ", place, place + _SHORTEST_PASSAGE)
    if space >= 0:
        return space
    while place < len(text) and text[place] & 0xC0 == 0x80:
        place += 1
    return place


def start_of(documents: Iterable[Document]) -> Iterator[bytes]:
    """As much of some documents as is needed to measure on."""
    room = _MOST_HELD_OUT_BYTES
    for document in documents:
        text = b""
        for block in [document] if isinstance(document, str | bytes) else document:
            text += block.encode("utf-8", "surrogatepass") if isinstance(block, str) else block
            if len(text) >= room:
                yield text[: _next_break(text, room)]
                return
        room -= len(text)
        yield text


def without(chunks: CountedChunks, part: CountedChunks) -> CountedChunks:
    """The chunks of a text, less those of a part of it."""
    places = Index.of(chunks.texts).find(part.texts)
    weights = chunks.weights.copy()
    weights[places[places >= 0]] -= part.weights[places >= 0]
    return CountedChunks(packed(chunks.texts.take(weights > 0)), weights[weights > 0])
