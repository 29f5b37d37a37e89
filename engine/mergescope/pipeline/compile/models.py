"""Build the merge stage's tables."""

import numpy as np
from numpy.typing import NDArray

from mergescope.kernels.models import joins, matching, unigram
from mergescope.kernels.tables.index import Texts
from mergescope.kernels.tables.trie import Trie
from mergescope.pipeline.compile.bpe_tables import bpe_tables
from mergescope.pipeline.compile.merger import (
    UNLIMITED,
    ModelTables,
    character_tables,
    fallback_rule,
    new_merger,
    no_joins,
)
from mergescope.spec import Bpe, LongestMatch, Lookup, Spec, Unigram


def model_tables(spec: Spec) -> ModelTables:
    match spec.model:
        case Bpe() as model:
            return bpe_tables(spec, model)
        case Unigram() as model:
            return _unigram_tables(spec, model)
        case model:
            return _matching_tables(spec, model)


def _matching_tables(spec: Spec, model: LongestMatch | Lookup) -> ModelTables:
    pieces, junctions = spec.vocabulary.pieces, joins.Joins()
    tables = matching.MatchModel(trie=Trie.of(pieces), most_characters=UNLIMITED, fallback=fallback_rule(spec.fallback))
    match model:
        case LongestMatch(unknown, prefix, most):
            tables.unit = matching.CHUNK if unknown == "chunk" else matching.BYTE
            tables.prefix = np.frombuffer(prefix, np.uint8)
            tables.most_characters = UNLIMITED if most is None else min(most, UNLIMITED)
        case Lookup(unit):
            tables.unit, tables.exact = matching.CHUNK if unit == "chunk" else matching.CHARACTER, True
    if tables.unit != matching.CHUNK and not len(tables.prefix) and tables.most_characters == UNLIMITED:
        junctions = no_joins(UNLIMITED, character_tables(pieces)[1])
        joins.add_pieces(junctions, Texts.of(pieces))
    return ModelTables(new_merger(matching.match_from_left, tables, junctions))


def _exact_terms(scores: NDArray[np.float64]) -> int:
    """How many of these can be added with no rounding in f64, so that the order of adding cannot matter."""
    fractions, exponents = np.frexp(scores[scores != 0])
    if not len(fractions) or not np.isfinite(fractions).all():
        return 0
    digits = np.ldexp(np.abs(fractions), 53).astype(np.int64)
    finest = (exponents - 53 + np.frexp(digits & -digits)[1] - 1).min()
    return min(1 << max(int(53 + finest - exponents.max()), 0), UNLIMITED)


def _unigram_tables(spec: Spec, model: Unigram) -> ModelTables:
    pieces, single = spec.vocabulary.pieces, model.precision == "f32"
    assert spec.vocabulary.scores is not None
    scores = np.append(spec.vocabulary.scores, model.unknown_score)
    tables = unigram.UnigramModel(
        trie=Trie.of(pieces), scores=scores, single_precision=single, fallback=fallback_rule(spec.fallback)
    )
    known = character_tables(pieces)[1]
    # Unknown tokens fuse, so there is no cut next to anything that could be one.
    if spec.fallback.unknown_id is not None:
        spelled = pieces[spec.fallback.unknown_id].decode("utf-8", "replace")
        known[list(map(ord, spelled[:1] + spelled[-1:]))] = 0
    junctions = no_joins(0 if single else _exact_terms(scores), known)
    joins.add_pieces(junctions, Texts.of(pieces))
    return ModelTables(new_merger(unigram.best_paths, tables, junctions))
