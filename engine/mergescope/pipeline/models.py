"""Build the merge stage's tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels import bpe, joins, matching, merge, output, unigram
from mergescope.kernels.bpe_rules import Rules, list_byte_rules, list_splits, mark_characters
from mergescope.kernels.cache import SHORT, Cache
from mergescope.kernels.index import Index, Texts, packed
from mergescope.kernels.pairs import PairTable
from mergescope.kernels.queue import NEVER
from mergescope.kernels.structs import Struct, address_of
from mergescope.kernels.trie import Trie
from mergescope.kernels.work import PADDING, TEXT, Pieces, Work
from mergescope.limits import MAX_MERGES, MAX_TOKENS
from mergescope.pipeline.shortcuts import space_alias
from mergescope.spec import Bpe, Fallback, LongestMatch, Lookup, Spec, Unigram
from mergescope.strings import SINGLE_BYTES, Strings
from mergescope.unicode.charset import CODE_POINTS

UNLIMITED = 1 << 62
_LARGE_VOCABULARY, _SEEDS = 30_000, 65_536
_OTHERWISE = {"drop": output.DROP, "drop-bytes": output.DROP_BYTES, "error": output.ERROR}
_CHARACTER_UNITS = {"byte": bpe.BY_CHARACTER, "lead": bpe.BY_LEAD, "continuation": bpe.BY_CONTINUATION}
_LOOKUPS = {"never": merge.NO_CHUNKS, "always": merge.ALL_CHUNKS, "newlines": merge.NEWLINE_CHUNKS}
_UTF8_BYTES = np.r_[0:0xC0, 0xC2:0xF5]


@dataclass(eq=False)
class ModelTables:
    merger: merge.Merger
    rules: NDArray[np.int32] | None = None  # BPE's (left, right, result) rows, best first.

    def renew_cache(self) -> None:
        """Swap a full cache for an empty one. Threads that still use the old merger keep it alive."""
        if self.merger.cache.full:
            self.merger = self.merger.replaced(cache=Cache.empty())


def model_tables(spec: Spec) -> ModelTables:
    model, pieces, fallback = spec.model, spec.vocabulary.pieces, _fallback_rule(spec.fallback)
    if isinstance(model, Bpe):
        return _bpe(spec, model, fallback)
    if isinstance(model, Unigram):
        return _unigram(spec, model, fallback)
    tables = matching.MatchModel(trie=Trie.of(pieces), most_characters=UNLIMITED, fallback=fallback)
    match model:
        case LongestMatch(unknown, prefix, most):
            tables.unit = matching.CHUNK if unknown == "chunk" else matching.BYTE
            tables.prefix = np.frombuffer(prefix, np.uint8)
            tables.most_characters = UNLIMITED if most is None else min(most, UNLIMITED)
        case Lookup(unit):
            tables.unit, tables.exact = matching.CHUNK if unit == "chunk" else matching.CHARACTER, True
    junctions = joins.Joins()
    if tables.unit != matching.CHUNK and not len(tables.prefix) and tables.most_characters == UNLIMITED:
        junctions = _no_joins(UNLIMITED, _characters(pieces)[1])
        joins.add_pieces(junctions, Texts.of(pieces))
    return ModelTables(_merger(address_of(matching.match_from_left), tables, junctions))


def _merger(run: int, model: Struct, junctions: joins.Joins) -> merge.Merger:
    return merge.Merger(
        run=run,
        model=model,
        joins=junctions,
        cuts_first=junctions.longest > 1 << 20,
        cache=Cache.empty(),
        look_up_chunks=address_of(merge.look_up_chunks),
    )


def _fallback_rule(fallback: Fallback) -> output.FallbackRule:
    return output.FallbackRule(
        byte_ids=fallback.byte_ids or np.full(256, -1),
        unknown=-1 if fallback.unknown_id is None else fallback.unknown_id,
        fuses=fallback.fuse_unknown,
        otherwise=_OTHERWISE[fallback.otherwise],
    )


def _characters(pieces: Strings) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    inside, symbols = np.zeros(CODE_POINTS, np.uint8), np.zeros(CODE_POINTS, np.int32)
    mark_characters(Texts.of(pieces), inside, symbols)
    return inside, symbols


def _no_joins(longest: int, known: NDArray[np.int32] | None) -> joins.Joins:
    """A table in which nothing joins yet, except that a character that is not `known` joins with everything."""
    byte_pairs = np.zeros((256, 256), np.uint8)
    if known is not None:
        unknown = np.flatnonzero(known[:128] == 0)
        byte_pairs[unknown, :] = byte_pairs[:, unknown] = joins.JOINED
    junctions = joins.Joins(
        space_alias=0x20, byte_pairs=byte_pairs, filter=np.zeros(1 << joins.FILTER_BITS - 3, np.uint8), longest=longest
    )
    if known is not None:
        junctions.known = known
    return junctions


def _rules_by_score(spec: Spec, index: Index, unit: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The rows, and their priorities: rules with equal scores share one, so that the leftmost wins."""
    pieces, scores = spec.vocabulary.pieces, spec.vocabulary.scores
    assert scores is not None
    used = np.flatnonzero(index.find(pieces) == np.arange(len(pieces)))
    found = Rules()
    list_splits(index, used[np.argsort(-scores[used], kind="stable")], unit, found)
    if found.count > MAX_MERGES:
        raise MergescopeError(f"its tokens can be made by {found.count:,} merges; the limit is {MAX_MERGES:,}")
    rules = found.rows[: 3 * found.count].reshape(-1, 3).copy()
    ordered = scores[rules[:, 2]]
    return rules, np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))[: len(rules)]


def _bpe(spec: Spec, model: Bpe, fallback: output.FallbackRule) -> ModelTables:
    pieces, count = spec.vocabulary.pieces, len(spec.vocabulary)
    symbols, unit = pieces + model.symbols, bpe.BY_BYTE if model.unit == "byte" else _CHARACTER_UNITS[model.broken_utf8]
    tables = bpe.BpeModel(
        token_count=count, unit=unit, fallback=fallback, falls_back_first=spec.fallback.before_merging
    )
    tables.prefix = np.frombuffer(model.continuing_prefix, np.uint8)
    tables.suffix = np.frombuffer(model.final_suffix, np.uint8)

    # Where scores decide, a unit that is not a token can still merge into one, so it needs a symbol.
    known = None
    if unit != bpe.BY_BYTE:
        inside, characters = _characters(symbols)
        if model.merges is None:
            codes = np.flatnonzero(inside.view(np.bool_))
            codes = codes[characters[codes] == 0]
            characters[codes] = len(symbols) + 1 + np.arange(len(codes))
            symbols += Strings.of(chr(code).encode("utf-8", "surrogatepass") for code in codes.tolist())
        characters[0x20] = characters[space_alias(spec) or 0x20]
        tables.character_symbols = characters
        if spec.fallback.before_merging or spec.fallback.fuse_unknown:
            known = characters if len(symbols) == count else np.where(characters <= count, characters, 0)
    index = tables.symbols = Index.of(symbols)
    if unit == bpe.BY_BYTE and model.merges is None and (missing := index.find(SINGLE_BYTES) < 0).any():
        symbols += SINGLE_BYTES.take(missing)
        index = tables.symbols = Index.of(symbols)
    byte_symbols = tables.byte_symbols = index.find(SINGLE_BYTES)
    if len(symbols) > MAX_TOKENS:
        raise MergescopeError(f"its merges use {len(symbols):,} symbols; the limit is {MAX_TOKENS:,}")

    rules, priorities = _rules_by_score(spec, index, unit) if model.merges is None else (model.merges, None)
    tables.pairs = PairTable.of(rules, last_wins=model.repeated_pair == "last")
    affixed = model.continuing_prefix or model.final_suffix
    if (
        unit == bpe.BY_BYTE
        and not affixed
        and (spec.fallback == Fallback(before_merging=True) or not spec.fallback.before_merging)
    ):
        tables.byte_rules = np.empty(1 << 16, np.int32)
        list_byte_rules(tables.pairs, byte_symbols, tables.byte_rules)
    tables.results = rules[:, 2]
    if priorities is not None:
        tables.priorities = np.append(priorities, NEVER)

    junctions = _no_joins(UNLIMITED, known)
    junctions.space_alias = space_alias(spec) or 0x20
    junctions.checks_neighbours = unit in (bpe.BY_LEAD, bpe.BY_CONTINUATION)
    if model.whole_chunks == "newlines":
        # So that a part of only newlines is always a whole chunk.
        junctions.byte_pairs[0x0A, :] = junctions.byte_pairs[:, 0x0A] = joins.JOINED
    # Cutting is also wrong where a chunk's ends are marked, or where a lost byte lets its neighbours meet.
    loses_bytes = unit == bpe.BY_BYTE and not ((byte_symbols >= 0) & (byte_symbols < count))[_UTF8_BYTES].all()
    if (
        affixed
        or (loses_bytes and (spec.fallback.before_merging or spec.fallback.fuse_unknown))
        or not joins.add_merges(junctions, index.texts, np.ascontiguousarray(rules, np.int32))
    ):
        junctions.longest = 0

    merger = _merger(address_of(bpe.merge_pairs), tables, junctions)
    merger.looks_up, merger.tokens, merger.token_count = _LOOKUPS[model.whole_chunks], index, count
    merger.cuts_first = model.whole_chunks != "always" and (unit != bpe.BY_BYTE or not spec.split)
    if unit == bpe.BY_BYTE and count > _LARGE_VOCABULARY and spec.fallback.otherwise != "error":
        _seed_cache(merger, pieces.take(slice(_SEEDS)))
    return ModelTables(merger, rules)


def _seed_cache(merger: merge.Merger, pieces: Strings) -> None:
    """The first tokens are the commonest chunks. In bulk they cost less, and they get the cache's first slots."""
    seeds, work = packed(pieces.take(pieces.lengths <= SHORT)), Work.empty()
    work.text.data = np.pad(seeds.data, (0, PADDING))
    chunks = Pieces(starts=seeds.starts, ends=seeds.ends, tokens=np.full(len(seeds), TEXT), count=len(seeds))
    merge.merge_chunks(merger, work, chunks)


def _exact_terms(scores: NDArray[np.float64]) -> int:
    """How many of these can be added with no rounding in f64, so that the order of adding cannot matter."""
    fractions, exponents = np.frexp(scores[scores != 0])
    if not len(fractions) or not np.isfinite(fractions).all():
        return 0
    digits = np.ldexp(np.abs(fractions), 53).astype(np.int64)
    finest = (exponents - 53 + np.frexp(digits & -digits)[1] - 1).min()
    return 1 << max(int(53 + finest - exponents.max()), 0)


def _unigram(spec: Spec, model: Unigram, fallback: output.FallbackRule) -> ModelTables:
    pieces, single = spec.vocabulary.pieces, model.precision == "f32"
    assert spec.vocabulary.scores is not None
    scores = np.append(spec.vocabulary.scores, model.unknown_score)
    tables = unigram.UnigramModel(trie=Trie.of(pieces), scores=scores, single_precision=single, fallback=fallback)
    known = _characters(pieces)[1]
    # Unknown tokens fuse, so there is no cut next to anything that could be one.
    if spec.fallback.unknown_id is not None:
        spelled = pieces[spec.fallback.unknown_id].decode("utf-8", "replace")
        known[list(map(ord, spelled[:1] + spelled[-1:]))] = 0
    junctions = _no_joins(0 if single else _exact_terms(scores), known)
    joins.add_pieces(junctions, Texts.of(pieces))
    return ModelTables(_merger(address_of(unigram.best_paths), tables, junctions))
