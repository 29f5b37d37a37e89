"""Build the BPE kernel's tables."""

import numpy as np
from numpy.typing import NDArray

from mergescope.errors import MergescopeError
from mergescope.kernels.models import misses
from mergescope.kernels.models.bpe import merge_pairs
from mergescope.kernels.models.bpe_rules import RuleList, list_byte_rules, list_splits
from mergescope.kernels.models.bpe_symbols import BY_BYTE, BY_CHARACTER, BY_CONTINUATION, BY_LEAD, BpeModel
from mergescope.kernels.models.joins import JOINED, Joins, add_merges
from mergescope.kernels.tables.index import Index
from mergescope.kernels.tables.pairs import NO_SYMBOL, PairTable
from mergescope.kernels.tables.queue import NEVER
from mergescope.limits import MAX_MERGES, MAX_TOKENS
from mergescope.pipeline.compile.merger import (
    UNLIMITED,
    ModelTables,
    character_tables,
    empty_joins,
    fallback_rule,
    new_merger,
)
from mergescope.pipeline.compile.shortcuts import space_alias
from mergescope.spec import Bpe, Fallback, Spec
from mergescope.strings import SINGLE_BYTES, Strings

Rules = NDArray[np.int32]  # A (left, right, result) row for each.

_CHARACTER_UNITS = {"byte": BY_CHARACTER, "lead": BY_LEAD, "continuation": BY_CONTINUATION}
_LOOKUPS = {"never": misses.NO_CHUNKS, "always": misses.ALL_CHUNKS, "newlines": misses.NEWLINE_CHUNKS}
_UTF8_BYTES = np.r_[0:0xC0, 0xC2:0xF5]  # Those that valid text can hold.
_SPACE = ord(" ")
_NEWLINE = ord("\n")
_LARGE_VOCABULARY = 30_000
_SEEDED_TOKENS = 65_536


def bpe_tables(spec: Spec, model: Bpe) -> ModelTables:
    count = len(spec.vocabulary)
    by_byte = model.unit == "byte"
    tables = BpeModel(
        token_count=count,
        unit=BY_BYTE if by_byte else _CHARACTER_UNITS[model.broken_utf8],
        prefix=np.frombuffer(model.continuing_prefix, np.uint8),
        suffix=np.frombuffer(model.final_suffix, np.uint8),
        fallback=fallback_rule(spec.fallback),
        falls_back_first=spec.fallback.before_merging,
    )
    _add_symbols(tables, spec, model)
    rules = _rules_by_score(tables, spec) if model.merges is None else np.ascontiguousarray(model.merges, np.int32)
    tables.pairs = PairTable.of(rules, last_wins=model.repeated_pair == "last")
    tables.results = np.append(rules[:, 2], np.int32(NO_SYMBOL))
    if _starts_from_plain_bytes(spec, model):
        tables.byte_rules = np.empty(1 << 16, np.int32)
        list_byte_rules(tables.pairs, tables.byte_symbols, tables.byte_rules)
    tables.has_short_path = not (len(model.symbols) or model.continuing_prefix or model.final_suffix)

    merger = new_merger(merge_pairs, tables, _joins(tables, spec, model, rules))
    merger.looks_up = _LOOKUPS[model.whole_chunks]
    merger.tokens = tables.symbols
    merger.token_count = count
    if model.whole_chunks == "always" or (by_byte and spec.split):
        merger.cuts_first = False
    compiled = ModelTables(merger, rules)
    if by_byte and count > _LARGE_VOCABULARY and spec.fallback.otherwise != "error":
        # Tokens that are looked up whole need no merging, so all of them are cheap to cache.
        seed_count = count if model.whole_chunks == "always" else _SEEDED_TOKENS
        compiled.seed_cache(spec.vocabulary.pieces.take(slice(seed_count)))
    return compiled


def _starts_from_plain_bytes(spec: Spec, model: Bpe) -> bool:
    if model.unit != "byte" or model.continuing_prefix or model.final_suffix:
        return False
    # Early fallback that only drops bytes leaves the others as they are.
    return not spec.fallback.before_merging or spec.fallback == Fallback(before_merging=True)


def _add_symbols(tables: BpeModel, spec: Spec, model: Bpe) -> None:
    """Where scores decide, a unit that is not a token can still merge into one, so it needs a symbol too."""
    symbols = spec.vocabulary.pieces + model.symbols
    by_score = model.merges is None
    if model.unit == "character":
        occurs, characters = character_tables(symbols)
        if by_score:
            codes = np.flatnonzero(occurs.view(np.bool_))
            codes = codes[characters[codes] == 0]
            characters[codes] = len(symbols) + 1 + np.arange(len(codes))
            symbols += Strings.of(chr(code).encode("utf-8", "surrogatepass") for code in codes.tolist())
        characters[_SPACE] = characters[space_alias(spec) or _SPACE]
        tables.character_symbols = characters
    index = Index.of(symbols)
    missing_bytes = index.find(SINGLE_BYTES) < 0
    if model.unit == "byte" and by_score and missing_bytes.any():
        symbols += SINGLE_BYTES.take(missing_bytes)
        index = Index.of(symbols)
    if len(symbols) > MAX_TOKENS:
        raise MergescopeError(f"its merges use {len(symbols):,} symbols; the limit is {MAX_TOKENS:,}")
    tables.symbols = index
    tables.byte_symbols = index.find(SINGLE_BYTES)


def _rules_by_score(tables: BpeModel, spec: Spec) -> Rules:
    """Every pair that spells a token, the best score first. This also sets `tables.priorities`."""
    pieces = spec.vocabulary.pieces
    scores = spec.vocabulary.scores
    assert scores is not None
    used_tokens = np.flatnonzero(tables.symbols.find(pieces) == np.arange(len(pieces)))
    best_first = used_tokens[np.argsort(-scores[used_tokens], kind="stable")]
    found = RuleList()
    list_splits(tables.symbols, best_first, tables.unit, found)
    if found.count > MAX_MERGES:
        raise MergescopeError(f"its tokens can be made by {found.count:,} merges; the limit is {MAX_MERGES:,}")
    rules = found.rules[: found.count].view(np.int32).reshape(-1, 3).copy()
    # Rules with equal scores share a priority, so that the leftmost of them wins.
    rule_scores = scores[rules[:, 2]]
    priorities = np.cumsum(np.append(False, rule_scores[1:] != rule_scores[:-1]))[: len(rules)]
    tables.priorities = np.append(priorities, NEVER)
    return rules


def _fallback_reaches_neighbours(spec: Spec, symbol_count: int, rules: Rules) -> bool:
    """Whether text with no token can affect what stands beside it: by vanishing, fusing or merging."""
    fallback = spec.fallback
    if fallback.byte_ids is None or min(fallback.byte_ids) < 0:
        return fallback.before_merging or fallback.fuse_unknown
    is_byte_token = np.zeros(symbol_count, np.bool_)
    is_byte_token[list(fallback.byte_ids)] = True
    return fallback.before_merging and bool(is_byte_token[rules[:, :2]].any())


def _joins(tables: BpeModel, spec: Spec, model: Bpe, rules: Rules) -> Joins:
    """Where a chunk may be cut. A bare `Joins()` allows no cut."""
    if model.continuing_prefix or model.final_suffix:
        return Joins()  # Each part would get the marks of a chunk's two ends.
    count = len(spec.vocabulary)
    symbols = tables.symbols.texts
    known = None
    if _fallback_reaches_neighbours(spec, len(symbols.starts), rules):
        if model.unit == "character":
            known = np.where(tables.character_symbols <= count, tables.character_symbols, 0)
        elif not ((tables.byte_symbols >= 0) & (tables.byte_symbols < count))[_UTF8_BYTES].all():
            return Joins()
    joins = empty_joins(UNLIMITED, known)
    joins.space_alias = space_alias(spec) or _SPACE
    joins.needs_valid_text = tables.unit in (BY_LEAD, BY_CONTINUATION)
    if model.whole_chunks == "newlines":  # So that a part of only newlines is always a whole chunk.
        joins.byte_pairs[_NEWLINE, :] = JOINED
        joins.byte_pairs[:, _NEWLINE] = JOINED
    return joins if add_merges(joins, symbols, rules) else Joins()
