"""Mistakes with too many forms to list, such as which merges were lost. Their details are read off the answers.

They are only guesses. Like any other mistake, one is named only if it then reproduces every answer.
"""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose.mistakes.chunk_encoders import Cutters
from mergescope.analysis.diagnose.mistakes.merging import LENGTH_LIMIT, LOST_MERGES, with_merges
from mergescope.analysis.diagnose.mistakes.special import AS_TEXT, extra_token_mistake, without_tokens
from mergescope.analysis.diagnose.mistakes.splitting import OLDER_UNICODE, without_letters
from mergescope.analysis.diagnose.mistakes.text import DROPPED_TEXT
from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    Mistake,
    MistakeKind,
    as_data,
    editing_ids,
    editing_text,
    setting,
    setting_spec,
)
from mergescope.analysis.diagnose.verify.differences import Differences
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.display import counted
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted
from mergescope.spec import Bpe
from mergescope.unicode.charset import CharSet
from mergescope.unicode.database import assigned

_TRUNCATED_INPUT = MistakeKind("truncated", "normalize", "Read the whole text, however long it is.", "input")
_BLOCKS = MistakeKind("length-limit", "split", "Cut a long text only where the split would cut it anyway.", "input")
_REPLACED = MistakeKind("normalizer", "normalize", "Leave that character as the reference does.", "replaced")
_WRONG_IDS = MistakeKind("wrong-ids", "merge", "Check how these tokens are read from the file, and numbered.")

_SHORTEST_LIMIT = 8
_MOST_LISTED = 12
_FEW_CHARACTERS = 4


def learned_mistakes(differences: Differences, witness: str) -> Iterator[Mistake]:
    """`witness` is a text that the target gets wrong, shrunk as far as it goes."""
    tokenizer = differences.variant.tokenizer
    yield from _unmatched_added_tokens(tokenizer, differences.never_built)
    if witness.startswith(("<", "[")) and (token_id := tokenizer.token_to_id(witness)) is not None:
        yield extra_token_mistake(token_id, witness)
    yield from _newer_characters(differences)
    yield from _length_limits(tokenizer, witness)
    yield from _changed_characters(tokenizer, witness, differences.answers[witness])
    yield from _dropped_characters(differences)
    yield from _lost_tokens(tokenizer, differences.never_built)
    yield from _wrong_ids(tokenizer, differences.renumbered or {})


def _names(tokenizer: Tokenizer, ids: list[int]) -> str:
    return listed((name_of(tokenizer, i) for i in ids[:4]), 4, len(ids))


def _unmatched_added_tokens(tokenizer: Tokenizer, never_built: list[int]) -> Iterator[Mistake]:
    added = {token.id for token in tokenizer.spec.special.tokens}
    if ids := sorted(added.intersection(never_built)):
        yield AS_TEXT(f"read {_names(tokenizer, ids)} as ordinary text", without_tokens(ids))


def _newer_characters(differences: Differences) -> Iterator[Mistake]:
    """For the versions of Unicode that we have no tables for, the characters that went wrong stand in."""
    wrong = {
        character for text, span in differences.spans for character in text[max(span.start - 1, 0) : span.stop + 1]
    }
    letters = {character for character in wrong if not character.isascii()}
    for version in "9.0", "8.0", "3.2":
        if version == "3.2":
            newer = [each for each in letters if unicodedata.ucd_3_2_0.category(each) == "Cn"]
        else:
            known = assigned(version)  # type: ignore[arg-type]
            newer = [each for each in letters if each not in known]
        if len(newer) > 1:
            example = f"U+{ord(min(newer)):04X}"
            clause = f"did not know some letters and digits that Unicode added after {version}, such as {example}"
            yield OLDER_UNICODE(clause, without_letters(CharSet.of("".join(newer))))


def _length_limits(tokenizer: Tokenizer, witness: str) -> Iterator[Mistake]:
    """The shortest text that fails is just over the limit, or over it by less than a token."""
    size = len(witness.encode())
    if size <= _SHORTEST_LIMIT:
        return
    cutters = Cutters(tokenizer)
    for unit, length in ("bytes", size), ("characters", len(witness)):
        power = 1 << (length.bit_length() - 1)
        round_number = 10 ** (len(str(length)) - 1)
        guesses = (length - 1, power, power - 1, length // round_number * round_number, length - 2, length, length - 3)
        for limit in dict.fromkeys(guess for guess in guesses if guess >= _SHORTEST_LIMIT):
            amount = f"{limit:,} {unit}"
            # A cut inside a character leaves stray bytes, which a program may keep, drop or replace.
            for errors in ("ignore", "surrogateescape", "replace") if unit == "bytes" else (None,):
                cut = partial(_in_blocks, size=limit, errors=errors)
                yield _TRUNCATED_INPUT(f"read only the first {amount} of the text", editing_text(partial(_first, cut)))
                yield _BLOCKS(f"encoded the text in blocks of {amount}", setting(cut_text=cut))
            cut = partial(_in_blocks, size=limit, errors="surrogateescape" if unit == "bytes" else None)
            yield from _chunk_limits(cutters, cut, amount)


def _in_blocks(text: str, size: int, errors: str | None) -> list[str]:
    """Blocks of characters or, with `errors`, of bytes."""
    if errors is None:
        return [text[at : at + size] for at in range(0, len(text) or 1, size)]
    data = as_data(text)
    return [data[at : at + size].decode(errors=errors) for at in range(0, len(data) or 1, size)]


def _first(cut: Callable[[str], list[str]], text: str) -> str:
    return cut(text)[0]


def _chunk_limits(cutters: Cutters, cut: Callable[[str], list[str]], amount: str) -> Iterator[Mistake]:
    def in_parts(chunk: bytes) -> list[int]:
        return [i for part in cut(as_text(chunk)) for i in cutters.rightly(as_data(part))]

    def shortened(chunk: bytes) -> list[int]:
        return cutters.rightly(as_data(cut(as_text(chunk))[0]))

    def unmerged(chunk: bytes) -> list[int]:
        parts = [chunk] if len(cut(as_text(chunk))) == 1 else cutters.units(chunk)
        return [i for part in parts for i in cutters.rightly(part)]

    yield LENGTH_LIMIT(f"merged each chunk in parts of {amount}", setting(encode_chunk=in_parts))
    yield LENGTH_LIMIT(f"kept only the first {amount} of each chunk", setting(encode_chunk=shortened))
    yield LENGTH_LIMIT(f"did not merge chunks of more than {amount}", setting(encode_chunk=unmerged))


def _dropped_characters(differences: Differences) -> Iterator[Mistake]:
    if lost := differences.never_spelled:
        names = listed((f"{quoted(each)} (U+{ord(each):04X})" for each in lost[:3]), 3, len(lost))
        table = dict.fromkeys(map(ord, lost))
        yield DROPPED_TEXT(f"dropped {names}", editing_text(lambda text: text.translate(table)))


def _changed_characters(tokenizer: Tokenizer, witness: str, given: list[int]) -> Iterator[Mistake]:
    if len(witness) > _FEW_CHARACTERS:
        return
    for character in dict.fromkeys(witness):
        category = unicodedata.category(character)
        for prefix in category, category[0]:
            clause = f"dropped the characters of Unicode's category {prefix}, such as {quoted(character)}"
            yield DROPPED_TEXT(clause, editing_text(partial(_without_category, prefix)))
    if all(0 <= i < tokenizer.vocab_size for i in given):
        ours = tokenizer.decode(ids_of(tokenizer, witness) or [], skip_special=True)
        theirs = tokenizer.decode(given, skip_special=True)
        our_part, their_part = parting(ours, theirs)
        old = ours[our_part.start : our_part.stop]
        new = theirs[their_part.start : their_part.stop]
        if old and new:
            yield _REPLACED(f"replaced each {quoted(old)} with {quoted(new)}", _replacing(old, new))


def _replacing(old: str, new: str) -> Change:
    return editing_text(lambda text: text.replace(old, new))


def _without_category(prefix: str, text: str) -> str:
    return text.translate({ord(each): None for each in set(text) if unicodedata.category(each).startswith(prefix)})


def _lost_tokens(tokenizer: Tokenizer, never_built: list[int]) -> Iterator[Mistake]:
    """Rules that cover the tokens which the target never built, from the widest to a plain list."""
    vocabulary = tokenizer.spec.vocabulary
    ids = np.arange(tokenizer.vocab_size)
    missing = np.array([i for i in never_built if 0 <= i < len(ids) and vocabulary.pieces.lengths[i] > 1], np.int64)
    if not len(missing):
        return
    is_bpe = isinstance(tokenizer.spec.model, Bpe)
    kind = LOST_MERGES if is_bpe else replace(LOST_MERGES, code="lost-tokens", advice="Load every token of the file.")
    kind = replace(kind, group="learned-tokens")

    rules: dict[str, NDArray[np.bool_]] = {}
    if len(missing) > 2:
        rules[f"the tokens from id {missing.min():,} on"] = ids >= missing.min()
        lengths = {"bytes": vocabulary.pieces.lengths, "bytes, as the file spells them": vocabulary.spellings.lengths}
        lengths["characters"] = np.array([len(as_text(spelling)) for spelling in vocabulary.spellings])
        for unit, column in lengths.items():
            # A token may also be missing because its neighbour is, so the very shortest need not mark the limit.
            for least in np.unique(column[missing])[:3].tolist():
                rules[f"the tokens of more than {least - 1} {unit}"] = column >= least
        rules["the tokens that are not whole UTF-8 characters"] = _where(tokenizer, _is_partial)
        rules["the tokens that are not ASCII"] = _where(tokenizer, lambda content: not content.isascii())
    shared = set.intersection(*(set(vocabulary.contents[i]) for i in missing[:: max(len(missing) // 6, 1)]))
    for byte in sorted(shared)[:3] if len(missing) > 2 else ():
        part = bytes([byte])
        rules[f"the tokens that hold {quoted(part)}"] = np.array([part in content for content in vocabulary.contents])
    if isinstance(tokenizer.spec.model, Bpe) and tokenizer.spec.model.merges is not None:
        yield from _lost_ranks(tokenizer, missing, kind)
    for name, lost in rules.items():
        yield kind(f"never built {name}", _losing(tokenizer, lost))
    if roots := _first_lost(tokenizer, missing.tolist()):
        clause = f"never built {_names(tokenizer, roots)}"
        yield kind(clause + _ranks_of(tokenizer, roots), _losing(tokenizer, np.isin(ids, roots)))


def _lost_ranks(tokenizer: Tokenizer, missing: NDArray[np.int64], kind: MistakeKind) -> Iterator[Mistake]:
    merges = tokenizer.merges()
    ranks = np.flatnonzero(np.isin(merges[:, 2], missing))
    if len(ranks) > 1:
        first = int(ranks[0])
        for cutoff in dict.fromkeys((first, first // 1000 * 1000, 1 << max(first.bit_length() - 1, 0))):
            clause = f"lost the merges from rank {cutoff:,} on, of {len(merges):,}"
            yield kind(clause, with_merges(merges[:cutoff]))
    for count in 2, 3, 4:
        yield kind(f"lost the first {counted(count, 'merge')}", with_merges(merges[count:]))


def _ranks_of(tokenizer: Tokenizer, tokens: list[int]) -> str:
    model = tokenizer.spec.model
    if not isinstance(model, Bpe) or model.merges is None:
        return ""
    ranks = np.flatnonzero(np.isin(model.merges[:, 2], tokens)).tolist()
    return f", having lost the merge{'s' if ranks[1:] else ''} of rank {listed(f'{rank:,}' for rank in ranks)}"


def _first_lost(tokenizer: Tokenizer, missing: list[int]) -> list[int]:
    """The few tokens whose loss would keep all the missing ones from being built. Empty if it takes more."""
    pieces = tokenizer.spec.vocabulary.pieces
    if not isinstance(tokenizer.spec.model, Bpe):
        return missing if len(missing) <= _MOST_LISTED else []
    roots: list[int] = []
    remaining = sorted(missing, key=lambda token: (len(pieces[token]), token))
    while remaining and len(roots) < _MOST_LISTED:
        roots.append(remaining.pop(0))
        remaining = [token for token in remaining if pieces[roots[-1]] not in pieces[token]]
    return [] if remaining else roots


def _where(tokenizer: Tokenizer, test: Callable[[bytes], bool]) -> NDArray[np.bool_]:
    return np.array([test(content) for content in tokenizer.spec.vocabulary.contents])


def _is_partial(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() != content


def _losing(tokenizer: Tokenizer, lost: NDArray[np.bool_]) -> Change:
    """The change after which these tokens are never built. BPE keeps the characters that it starts from."""
    vocabulary = tokenizer.spec.vocabulary
    model = tokenizer.spec.model
    if isinstance(model, Bpe) and model.merges is not None:
        return with_merges(model.merges[~np.isin(model.merges[:, 2], np.flatnonzero(lost))])
    if isinstance(model, Bpe):
        lost = lost & np.isin(np.arange(len(lost)), tokenizer.merges()[:, 2])
    return setting_spec(vocabulary=replace(vocabulary, pieces=vocabulary.pieces.blanked(lost)))


def _wrong_ids(tokenizer: Tokenizer, numbers: dict[int, int]) -> Iterator[Mistake]:
    offsets = {theirs - ours for ours, theirs in numbers.items()}
    if not numbers or (len(numbers) > _MOST_LISTED and len(offsets) > 1):
        return
    ids = sorted(numbers)
    if len(ids) > 2 and len(offsets) == 1:
        offset = offsets.pop()
        clause = f"gave ids that are {abs(offset):,} too {'high' if offset > 0 else 'low'} for {_names(tokenizer, ids)}"
    else:
        clause = "gave " + listed(f"{numbers[i]} for {name_of(tokenizer, i)}" for i in ids)
    yield _WRONG_IDS(clause, editing_ids(lambda ours: [numbers.get(i, i) for i in ours]))
