"""The sizes of a corpus's text, which are the same for every tokenizer."""

import numpy as np

from mergescope.analysis.compare.counting.batches import Batch, GroupTotals
from mergescope.analysis.compare.loss import count_characters
from mergescope.analysis.compare.statistics import SIZE_COLUMNS
from mergescope.analysis.compare.words import WordCounter
from mergescope.kernels.counting.words import LONGEST_WORD, LOOKAHEAD
from mergescope.kernels.tables.index import Texts


class TextCounter:
    def __init__(self, keep_words: bool) -> None:
        self.totals = GroupTotals(SIZE_COLUMNS)
        self.words = WordCounter(LONGEST_WORD if keep_words else 0)
        self._held = b""  # Of a long document: the last byte that was counted, and those that wait for more text.
        self._in_line = False  # Whether the part before ended inside a line.

    def add(self, batch: Batch) -> None:
        texts = self._part(batch) if batch.is_part else batch.laid_out
        sizes = self.words.count(texts)
        kinds = count_characters(texts)
        columns = {
            "documents": np.full(len(batch.texts), 0 if batch.continued else 1),
            "bytes": batch.lengths,
            "characters": sizes["characters"],
            "words": sizes["words"],
            "decomposed_characters": kinds["visible"] + kinds["spaces"],
            "unspaced_characters": kinds["unspaced"],
            "segments": self._segments(batch),
        }
        self.totals.add(batch.groups, columns)

    def _part(self, batch: Batch) -> Texts:
        """The end of an unfinished part is held back, since its last word may go on."""
        before = self._held if batch.continued else b"\n"
        data = b"".join([before, *batch.texts, bytes(LOOKAHEAD)])
        size = len(data) - LOOKAHEAD
        end = max(size - LOOKAHEAD, 1) if batch.unfinished else size
        self._held = data[end - 1 : size]
        return Texts(data=np.frombuffer(data, np.uint8), starts=[1], ends=[end])

    def _segments(self, batch: Batch) -> list[int]:
        """A row that has text is one segment. A whole file that is a group has one for each line that is not empty."""
        segments = []
        for block in batch.blocks:
            if block.lines[0] is None and block.groups[0]:
                segments.append(self._count_lines(block.texts[0], block.continued))
            else:
                segments += [1 if text and not block.continued else 0 for text in block.texts]
        return segments

    def _count_lines(self, text: bytes, continued: bool) -> int:
        data = np.frombuffer(text, np.uint8)
        in_line = np.append(continued and self._in_line, (data != ord("\n")) & (data != ord("\r")))
        self._in_line = bool(in_line[-1])
        return int(np.count_nonzero(in_line[1:] & ~in_line[:-1]))
