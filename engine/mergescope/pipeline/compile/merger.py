"""What the merge stage needs, whatever the model: a cache, a fallback rule, and a table of junctions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models import joins, output
from mergescope.kernels.models.bpe_rules import mark_characters
from mergescope.kernels.models.merge import Merger, look_up_chunks
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.tables.cache import Cache
from mergescope.kernels.tables.index import Texts
from mergescope.spec import Fallback
from mergescope.strings import Strings
from mergescope.unicode.charset import CODE_POINTS

UNLIMITED = 1 << 62
_LONG_CHUNK = 1 << 20
_OTHERWISE = {"drop": output.DROP, "drop-bytes": output.DROP_BYTES, "error": output.ERROR}


@dataclass(eq=False)
class ModelTables:
    merger: Merger
    rules: NDArray[np.int32] | None = None  # BPE's (left, right, result) rows, best first.

    def renew_cache(self) -> None:
        """Swap a full cache for an empty one. Threads that still use the old merger keep it alive."""
        if self.merger.cache.full:
            self.merger = self.merger.replaced(cache=Cache.empty())


def new_merger(kernel: Any, model: Struct, junctions: joins.Joins) -> Merger:
    return Merger(
        run=address_of(kernel),
        model=model,
        joins=junctions,
        cuts_first=junctions.longest > _LONG_CHUNK,
        cache=Cache.empty(),
        look_up_chunks=address_of(look_up_chunks),
    )


def fallback_rule(fallback: Fallback) -> output.FallbackRule:
    return output.FallbackRule(
        byte_ids=fallback.byte_ids or np.full(256, -1),
        unknown=-1 if fallback.unknown_id is None else fallback.unknown_id,
        fuses=fallback.fuse_unknown,
        otherwise=_OTHERWISE[fallback.otherwise],
    )


def character_tables(pieces: Strings) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """By code point: whether some piece holds it, and the piece that is just it, plus one."""
    inside, symbols = np.zeros(CODE_POINTS, np.uint8), np.zeros(CODE_POINTS, np.int32)
    mark_characters(Texts.of(pieces), inside, symbols)
    return inside, symbols


def no_joins(longest: int, known: NDArray[np.int32] | None) -> joins.Joins:
    """A table in which nothing joins yet, except that a character that is not `known` joins with everything."""
    byte_pairs, bits = np.zeros((256, 256), np.uint8), np.zeros(1 << joins.FILTER_BITS - 3, np.uint8)
    junctions = joins.Joins(byte_pairs=byte_pairs, filter=bits, space_alias=0x20, longest=longest)
    if known is not None:
        junctions.known, unknown = known, np.flatnonzero(known[:128] == 0)
        byte_pairs[unknown, :] = byte_pairs[:, unknown] = joins.JOINED
    return junctions
