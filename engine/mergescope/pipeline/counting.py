"""Count the distinct chunks of a corpus, as the pipeline cuts them. A trainer starts from these."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.counting.chunks import tally_chunks
from mergescope.kernels.counting.table import CountTable
from mergescope.kernels.runtime.structs import address_of
from mergescope.pipeline.bulk import blocks_of
from mergescope.pipeline.compile.program import link
from mergescope.pipeline.cutting import safe_cuts
from mergescope.pipeline.encoder import Encoder, Text, check_size
from mergescope.spec import Bpe, Spec
from mergescope.strings import Strings

# A model that looks whole chunks up, so that a long text is cut only where a chunk ends anyway.
_WHOLE_CHUNKS = Bpe(np.empty((0, 3), np.int32), "byte", whole_chunks="always")


class CountedChunks(NamedTuple):
    """The distinct chunks of a text, in order of first appearance. Their bytes lie end to end."""

    texts: Strings
    weights: NDArray[np.int64]  # How often each occurs.


def count_chunks(spec: Spec, documents: Iterable[Text | Iterator[bytes]]) -> CountedChunks:
    """The chunks that the spec's first stages make of the documents. Added tokens are left out.

    A document may be an iterator over its bytes, in blocks that end anywhere. It is then not held whole.
    """
    encoder = Encoder(replace(spec, model=_WHOLE_CHUNKS))
    counts = CountTable.empty()
    program = link(encoder.stages(True), address_of(tally_chunks), counts, ((), ()), valid_utf8=False)
    for is_text, group in groupby(documents, lambda document: isinstance(document, str | bytes)):
        if is_text:
            for block in blocks_of(group):  # type: ignore[arg-type]
                encoder.run(program, block)
        else:
            for stream in group:
                for number, part in enumerate(_parts(encoder, stream)):  # type: ignore[arg-type]
                    encoder.run(program, [part], continued=number > 0)
    return CountedChunks(*counts.result())


def _parts(encoder: Encoder, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only at places where that changes no chunk."""
    held = bytearray()
    for block in blocks:
        held += block
        check_size(len(held))
        for cut in list(safe_cuts(encoder, held, [len(held)], complete=False)):
            yield bytes(held[:cut])
            del held[:cut]
    yield bytes(held)
