"""A matrix that stays in its file. Only the rows that are asked for are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from numpy.typing import NDArray

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, truncated

Rows = NDArray[np.float32]

_READ_BYTES = 16 << 20  # Large, since a read may be a request over the network.
_VALUES_AT_ONCE = 1 << 18  # Small enough that a block stays in the processor's cache.
_NEAR_BYTES = 1 << 18  # Rows that lie this close together are fetched in one read.


@dataclass(frozen=True)
class StoredMatrix:
    name: str
    file: File
    start: int  # Where its first row is in the file.
    rows: int
    width: int
    type_name: str  # As GGUF and safetensors write it, such as "BF16" or "Q4_0".

    def check_readable(self) -> None:
        """Raise if its type is unknown, or the file does not hold all of it."""
        if self.type_name not in GGMLQuantizationType.__members__:
            raise self._unknown_type()
        check_limit(self.file, f"columns in {self.name}", self.width, limits.MAX_EMBEDDING_WIDTH)
        check_limit(self.file, f"rows in {self.name}", self.rows, limits.MAX_TOKENS)
        values_in_block, _ = GGML_QUANT_SIZES[self._type]
        if not self.width or self.width % values_in_block:
            raise damaged(self.file, f"the rows of {self.name} do not hold whole blocks of {self.type_name}")
        if self.start + self.rows * self._row_bytes > self.file.size:
            raise truncated(self.file, f"the tensor {self.name}")

    def blocks(self, stop: int) -> Iterator[tuple[int, Rows]]:
        """The rows before `stop`, a block at a time, each block with the number of its first row."""
        rows_in_read = max(1, _READ_BYTES // self._row_bytes)
        rows_in_block = max(1, _VALUES_AT_ONCE // self.width)
        for first in range(0, stop, rows_in_read):
            stored = self._read(first, min(rows_in_read, stop - first))
            for offset in range(0, len(stored), rows_in_block):
                yield first + offset, self._dequantized(stored[offset : offset + rows_in_block])

    def take(self, numbers: Sequence[int] | NDArray[np.int64]) -> Rows:
        """The rows with these numbers, which must be in ascending order."""
        wanted = np.asarray(numbers)
        gaps = np.flatnonzero(np.diff(wanted) * self._row_bytes > _NEAR_BYTES)
        runs = np.split(wanted, gaps + 1)
        stored = [self._read(int(run[0]), int(run[-1] - run[0]) + 1)[run - run[0]] for run in runs]
        return self._dequantized(np.concatenate(stored))

    @property
    def _type(self) -> GGMLQuantizationType:
        return GGMLQuantizationType[self.type_name]

    @property
    def _row_bytes(self) -> int:
        values_in_block, bytes_in_block = GGML_QUANT_SIZES[self._type]
        return int(self.width // values_in_block * bytes_in_block)

    def _read(self, first: int, count: int) -> NDArray[np.uint8]:
        data = self.file.read(self.start + first * self._row_bytes, count * self._row_bytes)
        if len(data) < count * self._row_bytes:
            raise truncated(self.file, f"the tensor {self.name}")
        return np.frombuffer(data, np.uint8).reshape(count, self._row_bytes)

    def _dequantized(self, stored: NDArray[np.uint8]) -> Rows:
        try:
            return dequantize(stored, self._type)
        except NotImplementedError:
            raise self._unknown_type() from None

    def _unknown_type(self) -> MergescopeError:
        return MergescopeError(
            f"{self.file.name} stores {self.name} as type {self.type_name[:20]}, which mergescope cannot turn into "
            "numbers. Open a copy of the model in BF16, F16 or one of llama.cpp's usual types, such as Q8_0."
        )
