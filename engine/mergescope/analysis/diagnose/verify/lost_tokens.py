"""Guesses at why a target never builds some tokens: a rule that covers them if there is one, or else a list."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.diagnose.mistakes.merging import LOST_MERGES, LOST_TOKENS, with_merges
from mergescope.analysis.diagnose.mistakes.variant import Change, Mistake, setting_spec
from mergescope.analysis.inputs import as_text
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import Bpe, Vocabulary

Mask = NDArray[np.bool_]

_LOST_MERGES = replace(LOST_MERGES, group="never-built")
_LEAST_FOR_A_RULE = 3
_MOST_LISTED = 12


def lost_token_mistakes(tokenizer: Tokenizer, never_built: list[int]) -> Iterator[Mistake]:
    """From the widest rule to the plain list."""
    vocabulary = tokenizer.spec.vocabulary
    model = tokenizer.spec.model
    missing = np.isin(np.arange(len(vocabulary)), never_built)
    if isinstance(model, Bpe):
        missing &= _is_merged(tokenizer)
    if not missing.any():
        return
    kind = _LOST_MERGES if isinstance(model, Bpe) else LOST_TOKENS
    if missing.sum() >= _LEAST_FOR_A_RULE:
        if isinstance(model, Bpe) and model.merges is not None:
            yield from _lost_ranks(model.merges, missing)
        for name, lost in _rules(vocabulary, missing):
            yield kind(f"never built {name}", _losing(tokenizer, lost))
    if isinstance(model, Bpe):
        yield from _listed_merges(tokenizer, missing)
    elif missing.sum() <= _MOST_LISTED:
        yield kind(
            f"never gave {token_names(tokenizer, np.flatnonzero(missing).tolist())}", _losing(tokenizer, missing)
        )


def _lost_ranks(merges: NDArray[np.int32], missing: Mask) -> Iterator[Mistake]:
    first = int(np.isin(merges[:, 2], np.flatnonzero(missing)).argmax())
    power_of_two = 1 << max(first.bit_length() - 1, 0)
    for cutoff in dict.fromkeys((first, first // 1000 * 1000, power_of_two)):
        yield _LOST_MERGES(f"lost the merges from rank {cutoff:,} on, of {len(merges):,}", with_merges(merges[:cutoff]))


def _rules(vocabulary: Vocabulary, missing: Mask) -> Iterator[tuple[str, Mask]]:
    ids = np.flatnonzero(missing)
    yield f"the tokens from id {ids[0]:,} on", np.arange(len(vocabulary)) >= ids[0]
    lengths = {
        "bytes": vocabulary.pieces.lengths,
        "characters": np.array([len(as_text(spelling)) for spelling in vocabulary.spellings]),
        "bytes, as the file spells them": vocabulary.spellings.lengths,
    }
    for unit, column in lengths.items():
        # A token may be missing only because its neighbour is, so the very shortest need not mark the limit.
        for least in np.unique(column[missing])[:2].tolist():
            yield f"the tokens of more than {least - 1} {unit}", column >= least

    contents = list(vocabulary.contents)
    is_partial = [content.decode(errors="ignore").encode() != content for content in contents]
    yield "the tokens that are not whole UTF-8 characters", np.array(is_partial)
    yield "the tokens that are not ASCII", np.array([not content.isascii() for content in contents])
    in_common = set.intersection(*(set(contents[i]) for i in ids[:: max(len(ids) // 6, 1)]))
    for byte in sorted(in_common)[:3]:
        yield f"the tokens that hold {quoted(bytes([byte]))}", np.array([byte in content for content in contents])


def _listed_merges(tokenizer: Tokenizer, missing: Mask) -> Iterator[Mistake]:
    """Most missing tokens are missing because a part of them is. The others are the ones whose merges were lost."""
    merges = tokenizer.merges()
    is_missing = np.isin(merges, np.flatnonzero(missing))
    has_missing_part = merges[is_missing[:, 0] | is_missing[:, 1], 2]
    ranks = np.flatnonzero(is_missing[:, 2] & ~np.isin(merges[:, 2], has_missing_part))
    first_lost = list(dict.fromkeys(merges[ranks, 2].tolist()))
    if not first_lost:
        return
    clause = f"lost the {'merges that make' if len(first_lost) > 1 else 'merge that makes'} "
    clause += token_names(tokenizer, first_lost)
    if getattr(tokenizer.spec.model, "merges", None) is not None:
        clause += f", of rank {listed((f'{rank:,}' for rank in ranks[:4]), 4, len(ranks))}"
    for lost in np.isin(np.arange(len(missing)), first_lost), missing:
        yield _LOST_MERGES(clause, _losing(tokenizer, lost))


def _is_merged(tokenizer: Tokenizer) -> Mask:
    return np.isin(np.arange(tokenizer.vocab_size), tokenizer.merges()[:, 2])


def _losing(tokenizer: Tokenizer, lost: Mask) -> Change:
    """The change after which these tokens are never built. BPE keeps the characters that it starts from."""
    vocabulary = tokenizer.spec.vocabulary
    model = tokenizer.spec.model
    if isinstance(model, Bpe) and model.merges is not None:
        return with_merges(model.merges[~np.isin(model.merges[:, 2], np.flatnonzero(lost))])
    if isinstance(model, Bpe):
        lost = lost & _is_merged(tokenizer)
    return setting_spec(vocabulary=replace(vocabulary, pieces=vocabulary.pieces.blanked(lost)))
