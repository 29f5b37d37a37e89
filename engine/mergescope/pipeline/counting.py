"""Count the distinct chunks of a corpus, as the pipeline cuts them. A trainer starts from these."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.counting.chunks import ChunkCounts, tally_chunks
from mergescope.kernels.runtime.structs import address_of
from mergescope.pipeline.bulk import blocks_of
from mergescope.pipeline.compile.program import link
from mergescope.pipeline.encoder import Encoder, Text
from mergescope.spec import Spec
from mergescope.strings import Strings


def count_chunks(spec: Spec, texts: Iterable[Text]) -> tuple[Strings, NDArray[np.int64]]:
    """In order of first appearance. Added tokens are left out."""
    encoder, counts = Encoder(spec), ChunkCounts.empty()
    program = link(encoder.stages(True), address_of(tally_chunks), counts, ((), ()), valid_utf8=False)
    for block in blocks_of(texts):
        encoder.run(program, block)
    return counts.result()
