"""Build the merge stage's tables."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models import matching, unigram
from mergescope.kernels.models.joins import Joins, add_pieces
from mergescope.kernels.models.running_sum import RunningMerger
from mergescope.kernels.tables.cache import Cache
from mergescope.kernels.tables.index import Index, Texts
from mergescope.kernels.tables.trie import Trie
from mergescope.pipeline.compile.bpe_tables import bpe_tables
from mergescope.pipeline.compile.merger import (
    UNLIMITED,
    ModelTables,
    character_tables,
    empty_joins,
    fallback_rule,
    new_merger,
)
from mergescope.spec import Bpe, LongestMatch, Lookup, Spec, Unigram

_F64_DIGITS = 53
_LARGEST_F64_SUM = 1 << 44  # Below this, f64 rounds by less than `running_sum.ROUNDING_ERROR`.


def model_tables(spec: Spec) -> ModelTables:
    match spec.model:
        case Bpe() as model:
            return bpe_tables(spec, model)
        case Unigram() as model:
            return _unigram_tables(spec, model)
        case model:
            return _matching_tables(spec, model)


def _matching_tables(spec: Spec, model: LongestMatch | Lookup) -> ModelTables:
    pieces = spec.vocabulary.pieces
    tables = matching.MatchModel(trie=Trie.of(pieces), most_characters=UNLIMITED, fallback=fallback_rule(spec.fallback))
    match model:
        case LongestMatch(unknown, prefix, most):
            tables.unit = matching.CHUNK if unknown == "chunk" else matching.BYTE
            tables.prefix = np.frombuffer(prefix, np.uint8)
            tables.most_characters = UNLIMITED if most is None else min(most, UNLIMITED)
        case Lookup(unit):
            tables.unit = matching.CHUNK if unit == "chunk" else matching.CHARACTER
            tables.exact = True
    # A chunk may be cut only if nothing depends on where it starts, or on all of it.
    joins = Joins()
    if tables.unit != matching.CHUNK and not len(tables.prefix) and tables.most_characters == UNLIMITED:
        joins = empty_joins(UNLIMITED, known=character_tables(pieces)[1])
        add_pieces(joins, Texts.of(pieces))
    return ModelTables(new_merger(matching.match_from_left, tables, joins))


def _unigram_tables(spec: Spec, model: Unigram) -> ModelTables:
    assert spec.vocabulary.scores is not None
    pieces = spec.vocabulary.pieces + model.unknown_pieces
    scores = np.concatenate([spec.vocabulary.scores, model.unknown_piece_scores, [model.unknown_score]])
    # Where even an unknown character scores -inf, a token with that score is no worse, and competes after all.
    never_competes = np.isneginf(scores) & np.isfinite(model.unknown_score)
    scores[never_competes] = 0.0
    competing = pieces.blanked(never_competes[:-1])
    trie = Trie.of(competing)
    is_just_the_vocabulary = not len(model.unknown_pieces) and not never_competes.any()
    single_precision = model.precision == "f32"
    tables = unigram.UnigramModel(
        trie=trie,
        vocabulary=trie if is_just_the_vocabulary else Trie.of(spec.vocabulary.pieces),
        id_count=len(spec.vocabulary),
        scores=scores,
        single_precision=single_precision,
        fallback=fallback_rule(spec.fallback),
    )
    occurs, known = character_tables(pieces)
    if never_competes.any():
        known = character_tables(competing)[1]
    # Unknown tokens fuse, so there is no cut next to anything that could be one.
    if spec.fallback.unknown_id is not None:
        spelled = pieces[spec.fallback.unknown_id].decode("utf-8", "replace")
        known[list(map(ord, spelled[:1] + spelled[-1:]))] = 0
    joins = empty_joins(UNLIMITED, known)
    add_pieces(joins, Texts.of(pieces))
    running_merger = RunningMerger(
        model=tables,
        joins=joins,
        cache=Cache.empty(),
        tokens=Index(),
        largest_score=np.ceil(min(np.abs(scores).max(), UNLIMITED)),
        largest_sum=unigram.RESET_SUM if single_precision else _LARGEST_F64_SUM,
    )
    # Without the running sum, parts can be merged alone only while no sum is rounded.
    exact_joins = joins.replaced(longest=0 if single_precision else _exact_terms(scores))
    merger = new_merger(unigram.best_paths, tables, exact_joins)
    return ModelTables(merger, running_merger=running_merger, characters_in_tokens=occurs)


def _exact_terms(scores: NDArray[np.float64]) -> int:
    """How many of these can be added with no rounding in f64, so that the order of adding cannot matter."""
    fractions, exponents = np.frexp(scores[scores != 0])
    if not len(fractions) or not np.isfinite(fractions).all():
        return 0
    digits = np.ldexp(np.abs(fractions), _F64_DIGITS).astype(np.int64)
    trailing_zeros = np.frexp(digits & -digits)[1] - 1
    # Every score is a multiple of 2 ** finest_bit, and is below 2 ** exponents.max().
    finest_bit = (exponents - _F64_DIGITS + trailing_zeros).min()
    spare_bits = int(_F64_DIGITS + finest_bit - exponents.max())
    return min(1 << max(spare_bits, 0), UNLIMITED)
