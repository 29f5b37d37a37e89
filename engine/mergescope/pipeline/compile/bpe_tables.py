"""Build the BPE kernel's tables."""

import numpy as np
from numpy.typing import NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.models import bpe, joins, merge
from mergescope.kernels.models.bpe_rules import Rules, list_byte_rules, list_splits
from mergescope.kernels.runtime.work import PADDING, TEXT, Pieces, Work
from mergescope.kernels.tables.cache import SHORT
from mergescope.kernels.tables.index import Index, packed
from mergescope.kernels.tables.pairs import PairTable
from mergescope.kernels.tables.queue import NEVER
from mergescope.limits import MAX_MERGES, MAX_TOKENS
from mergescope.pipeline.compile.merger import (
    UNLIMITED,
    ModelTables,
    character_tables,
    fallback_rule,
    new_merger,
    no_joins,
)
from mergescope.pipeline.compile.shortcuts import space_alias
from mergescope.spec import Bpe, Fallback, Spec
from mergescope.strings import SINGLE_BYTES, Strings

Rows = NDArray[np.int32]

_CHARACTER_UNITS = {"byte": bpe.BY_CHARACTER, "lead": bpe.BY_LEAD, "continuation": bpe.BY_CONTINUATION}
_LOOKUPS = {"never": merge.NO_CHUNKS, "always": merge.ALL_CHUNKS, "newlines": merge.NEWLINE_CHUNKS}
_UTF8_BYTES = np.r_[0:0xC0, 0xC2:0xF5]
_LARGE_VOCABULARY, _SEEDS = 30_000, 65_536


def bpe_tables(spec: Spec, model: Bpe) -> ModelTables:
    count, by_byte, fallback = len(spec.vocabulary), model.unit == "byte", spec.fallback
    tables = bpe.BpeModel(
        token_count=count,
        unit=bpe.BY_BYTE if by_byte else _CHARACTER_UNITS[model.broken_utf8],
        prefix=np.frombuffer(model.continuing_prefix, np.uint8),
        suffix=np.frombuffer(model.final_suffix, np.uint8),
        fallback=fallback_rule(fallback),
        falls_back_first=fallback.before_merging,
    )
    _add_symbols(tables, spec, model)
    rules = _rules_by_score(tables, spec) if model.merges is None else np.ascontiguousarray(model.merges, np.int32)
    tables.pairs, tables.results = PairTable.of(rules, last_wins=model.repeated_pair == "last"), rules[:, 2]
    # Early fallback that only drops bytes leaves every first symbol a plain byte.
    plain_symbols = not fallback.before_merging or fallback == Fallback(before_merging=True)
    if by_byte and plain_symbols and not (model.continuing_prefix or model.final_suffix):
        tables.byte_rules = np.empty(1 << 16, np.int32)
        list_byte_rules(tables.pairs, tables.byte_symbols, tables.byte_rules)

    merger = new_merger(bpe.merge_pairs, tables, _junctions(tables, spec, model, rules))
    merger.looks_up, merger.tokens, merger.token_count = _LOOKUPS[model.whole_chunks], tables.symbols, count
    merger.cuts_first = merger.cuts_first and model.whole_chunks != "always" and not (by_byte and spec.split)
    if by_byte and count > _LARGE_VOCABULARY and fallback.otherwise != "error":
        _seed_cache(merger, spec.vocabulary.pieces.take(slice(_SEEDS)))
    return ModelTables(merger, rules)


def _add_symbols(tables: bpe.BpeModel, spec: Spec, model: Bpe) -> None:
    """Where scores decide, a unit that is not a token can still merge into one, so it needs a symbol too."""
    symbols, by_score = spec.vocabulary.pieces + model.symbols, model.merges is None
    if model.unit == "character":
        inside, characters = character_tables(symbols)
        if by_score:
            codes = np.flatnonzero(inside.view(np.bool_))
            codes = codes[characters[codes] == 0]
            characters[codes] = len(symbols) + 1 + np.arange(len(codes))
            symbols += Strings.of(chr(code).encode("utf-8", "surrogatepass") for code in codes.tolist())
        characters[0x20] = characters[space_alias(spec) or 0x20]
        tables.character_symbols = characters
    index = Index.of(symbols)
    if model.unit == "byte" and by_score and (missing := index.find(SINGLE_BYTES) < 0).any():
        symbols += SINGLE_BYTES.take(missing)
        index = Index.of(symbols)
    if len(symbols) > MAX_TOKENS:
        raise MergescopeError(f"its merges use {len(symbols):,} symbols; the limit is {MAX_TOKENS:,}")
    tables.symbols, tables.byte_symbols = index, index.find(SINGLE_BYTES)


def _rules_by_score(tables: bpe.BpeModel, spec: Spec) -> Rows:
    """Also sets their priorities: rules with equal scores share one, so that the leftmost wins."""
    pieces, scores, found = spec.vocabulary.pieces, spec.vocabulary.scores, Rules()
    assert scores is not None
    used = np.flatnonzero(tables.symbols.find(pieces) == np.arange(len(pieces)))
    list_splits(tables.symbols, used[np.argsort(-scores[used], kind="stable")], tables.unit, found)
    if found.count > MAX_MERGES:
        raise MergescopeError(f"its tokens can be made by {found.count:,} merges; the limit is {MAX_MERGES:,}")
    rules = found.rows[: 3 * found.count].reshape(-1, 3).copy()
    ordered = scores[rules[:, 2]]
    tables.priorities = np.append(np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))[: len(rules)], NEVER)
    return rules


def _fallback_reaches_neighbours(spec: Spec, symbol_count: int, rules: Rows) -> bool:
    """Whether text with no token can affect what stands beside it: by vanishing, fusing or merging."""
    fallback = spec.fallback
    if fallback.byte_ids is None or min(fallback.byte_ids) < 0:
        return fallback.before_merging or fallback.fuse_unknown
    is_byte_token = np.zeros(symbol_count, np.bool_)
    is_byte_token[list(fallback.byte_ids)] = True
    return fallback.before_merging and bool(is_byte_token[rules[:, :2]].any())


def _junctions(tables: bpe.BpeModel, spec: Spec, model: Bpe, rules: Rows) -> joins.Joins:
    count, symbols, known = len(spec.vocabulary), tables.symbols.texts, None
    if model.continuing_prefix or model.final_suffix:
        return joins.Joins()  # A chunk's ends are marked, so it cannot be cut.
    if _fallback_reaches_neighbours(spec, len(symbols.starts), rules):
        if model.unit == "character":
            known = np.where(tables.character_symbols <= count, tables.character_symbols, 0)
        elif not ((tables.byte_symbols >= 0) & (tables.byte_symbols < count))[_UTF8_BYTES].all():
            return joins.Joins()
    junctions = no_joins(UNLIMITED, known)
    junctions.space_alias = space_alias(spec) or 0x20
    junctions.checks_neighbours = tables.unit in (bpe.BY_LEAD, bpe.BY_CONTINUATION)
    if model.whole_chunks == "newlines":  # So that a part of only newlines is always a whole chunk.
        junctions.byte_pairs[0x0A, :] = junctions.byte_pairs[:, 0x0A] = joins.JOINED
    return junctions if joins.add_merges(junctions, symbols, rules) else joins.Joins()


def _seed_cache(merger: merge.Merger, pieces: Strings) -> None:
    """The first tokens are the commonest chunks. In bulk they cost less, and they get the cache's first slots."""
    seeds, work = packed(pieces.take(pieces.lengths <= SHORT)), Work.empty()
    work.text.data = np.pad(seeds.data, (0, PADDING))
    chunks = Pieces(starts=seeds.starts, ends=seeds.ends, tokens=np.full(len(seeds), TEXT), count=len(seeds))
    merge.merge_chunks(merger, work, chunks)
