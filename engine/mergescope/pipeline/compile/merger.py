"""What the merge stage needs, whatever the model: a cache, a fallback rule, and a table of junctions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models import output
from mergescope.kernels.models.bpe_rules import mark_characters
from mergescope.kernels.models.joins import FILTER_BITS, JOINED, Joins
from mergescope.kernels.models.merge import look_up_chunks, merge_chunks
from mergescope.kernels.models.misses import Merger
from mergescope.kernels.models.running_sum import RunningMerger
from mergescope.kernels.runtime.structs import Struct, address_of
from mergescope.kernels.runtime.work import PADDING, TEXT, PieceList, Work
from mergescope.kernels.tables.cache import Cache
from mergescope.kernels.tables.cache_keys import SHORT
from mergescope.kernels.tables.index import Index, Texts, packed
from mergescope.spec import Fallback
from mergescope.strings import Strings
from mergescope.unicode.charset import CODE_POINTS

UNLIMITED = 1 << 62
_LONG_CHUNK = 1 << 20
_MOST_SEEDS = 1 << 18  # These take over a third of a cache.
_OTHERWISE = {"drop": output.DROP, "drop-bytes": output.DROP_BYTES, "error": output.ERROR}


@dataclass(eq=False)
class ModelTables:
    merger: Merger
    rules: NDArray[np.int32] | None = None  # Only for BPE: its (left, right, result) rows, best first.
    seeds: Strings | None = None  # The tokens that each new cache starts with.
    # Only for Unigram.
    running_merger: RunningMerger | None = None
    characters_in_tokens: NDArray[np.uint8] | None = None  # By code point.

    def seed_cache(self, tokens: Strings) -> None:
        """Cache some tokens, the commonest first. In bulk they cost less than they would one by one."""
        self.seeds = tokens
        _seed(self.merger, tokens)

    def renew_full_caches(self) -> None:
        """Swap each full cache for a new one. Threads that still use the old merger keep it alive."""
        if self.merger.cache.full:
            merger = self.merger.replaced(cache=Cache.empty())
            if self.seeds is not None:
                _seed(merger, self.seeds)
            self.merger = merger
        if self.running_merger is not None and self.running_merger.cache.full:
            self.running_merger = self.running_merger.replaced(cache=Cache.empty())

    def lattice_scores(self) -> NDArray[np.float64]:
        """Unigram's score for each token that its kernel logs."""
        assert self.running_merger is not None
        return self.running_merger.model.scores


def _seed(merger: Merger, tokens: Strings) -> None:
    first_tokens = tokens.take(slice(_MOST_SEEDS))
    seeds = packed(first_tokens.take(first_tokens.lengths <= SHORT))
    work = Work.empty()
    work.text.data = np.pad(seeds.data, (0, PADDING))
    chunks = PieceList(starts=seeds.starts, ends=seeds.ends, tokens=np.full(len(seeds), TEXT), count=len(seeds))
    merge_chunks(merger, work, chunks)
    merger.cache.has_short_tokens = len(first_tokens) == merger.token_count and not merger.cache.full


def new_merger(kernel: Any, model: Struct, joins: Joins) -> Merger:
    """A merger that runs this kernel on this model, and looks up no whole chunks."""
    return Merger(
        run_model=address_of(kernel),
        model=model,
        tokens=Index(),
        joins=joins,
        cuts_first=joins.longest > _LONG_CHUNK,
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
    """Two tables by code point: whether some piece holds it; and the piece that is just it, plus one."""
    occurs = np.zeros(CODE_POINTS, np.uint8)
    symbols = np.zeros(CODE_POINTS, np.int32)
    mark_characters(Texts.of(pieces), occurs, symbols)
    return occurs, symbols


def empty_joins(longest: int, known: NDArray[np.int32] | None) -> Joins:
    """A table in which nothing joins yet, except that a character that is not `known` joins with everything."""
    byte_pairs = np.zeros((256, 256), np.uint8)
    bits = np.zeros((1 << FILTER_BITS) // 8, np.uint8)
    joins = Joins(byte_pairs=byte_pairs, filter=bits, space_alias=ord(" "), longest=longest)
    if known is not None:
        joins.known = known
        unknown_ascii = np.flatnonzero(known[:128] == 0)
        byte_pairs[unknown_ascii, :] = JOINED
        byte_pairs[:, unknown_ascii] = JOINED
    return joins
