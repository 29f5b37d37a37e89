"""Mistakes with too many forms to list, such as which merges were lost. Their details are read off the answers.

They are only guesses. Like any other mistake, one is named only if it then reproduces every answer.
"""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial

from mergescope.analysis.diagnose.mistakes.chunk_encoders import Cutters
from mergescope.analysis.diagnose.mistakes.evidence import character_names, token_names
from mergescope.analysis.diagnose.mistakes.merging import LENGTH_LIMIT, WRONG_IDS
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
)
from mergescope.analysis.diagnose.verify.affected import locate
from mergescope.analysis.diagnose.verify.differences import Differences
from mergescope.analysis.diagnose.verify.lost_tokens import lost_token_mistakes
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted
from mergescope.unicode.charset import CharSet
from mergescope.unicode.database import assigned

_TRUNCATED_INPUT = MistakeKind("truncated", "normalize", "Read the whole text, however long it is.", "input")
_BLOCKS = MistakeKind("length-limit", "split", "Cut a long text only where the split would cut it anyway.", "input")
_REPLACED = MistakeKind("normalizer", "normalize", "Leave that character as the reference does.", "replaced")

_SHORTEST_LIMIT = 8
_MOST_LISTED = 12
_FEW_CHARACTERS = 4


def learned_mistakes(differences: Differences, witness: str) -> Iterator[Mistake]:
    """`witness` is a text that the target gets wrong, shrunk as far as it goes."""
    tokenizer = differences.tokenizer
    yield from _unmatched_added_tokens(tokenizer, differences.never_built)
    if witness.startswith(("<", "[")) and (token_id := tokenizer.token_to_id(witness)) is not None:
        yield extra_token_mistake(token_id, witness)
    yield from _newer_characters(differences)
    yield from _length_limits(tokenizer, witness)
    yield from _changed_characters(tokenizer, witness, differences.answers[witness])
    yield from _dropped_characters(differences)
    # Ending a chunk between two kinds of character looks just like losing every token that joins them.
    is_wrong = ids_of(tokenizer, witness, add_special=True) not in (None, differences.answers[witness])
    if not is_wrong or locate(tokenizer, [witness], differences)[0].stage != "split":
        yield from lost_token_mistakes(tokenizer, differences.never_built)
    yield from _wrong_ids(tokenizer, differences.renumbered or {})


def _unmatched_added_tokens(tokenizer: Tokenizer, never_built: list[int]) -> Iterator[Mistake]:
    added = {token.id for token in tokenizer.spec.special.tokens}
    if ids := sorted(added.intersection(never_built)):
        yield AS_TEXT(f"read {token_names(tokenizer, ids)} as ordinary text", without_tokens(ids))


def _newer_characters(differences: Differences) -> Iterator[Mistake]:
    """For the versions of Unicode that we have no tables for, the characters that went wrong stand in."""
    wrong = {
        character for text, span in differences.spans for character in text[max(span.start - 1, 0) : span.stop + 1]
    }
    letters = {character for character in wrong if not character.isascii()}
    in_version_9 = assigned("9.0")
    unknown_in = {
        "9.0": [each for each in letters if each not in in_version_9],
        "3.2": [each for each in letters if unicodedata.ucd_3_2_0.category(each) == "Cn"],
    }
    for version, newer in unknown_in.items():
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
        table = dict.fromkeys(map(ord, lost))
        yield DROPPED_TEXT(f"dropped {character_names(lost)}", editing_text(lambda text: text.translate(table)))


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


def _wrong_ids(tokenizer: Tokenizer, numbers: dict[int, int]) -> Iterator[Mistake]:
    offsets = {theirs - ours for ours, theirs in numbers.items()}
    if not numbers or (len(numbers) > _MOST_LISTED and len(offsets) > 1):
        return
    ids = sorted(numbers)
    if len(ids) > 2 and len(offsets) == 1:
        offset = offsets.pop()
        clause = (
            f"gave ids that are {abs(offset):,} too {'high' if offset > 0 else 'low'} for {token_names(tokenizer, ids)}"
        )
    else:
        clause = "gave " + listed(f"{numbers[i]} for {name_of(tokenizer, i)}" for i in ids)
    yield WRONG_IDS(clause, editing_ids(lambda ours: [numbers.get(i, i) for i in ours]))
