"""Mistakes with too many forms to list, such as which character was lost. Their details are read off the ids.

Like any other mistake, a guess is named only if making it gives exactly those ids.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from mergescope import limits
from mergescope.analysis.diagnose.explain.other_text import without_ends
from mergescope.analysis.diagnose.mistakes.ends import OFFSET
from mergescope.analysis.diagnose.mistakes.evidence import token_names
from mergescope.analysis.diagnose.mistakes.merging import LOST_TOKENS, WRONG_IDS
from mergescope.analysis.diagnose.mistakes.shrinking import mismatches
from mergescope.analysis.diagnose.mistakes.special import (
    AS_TEXT,
    PARSED,
    extra_token_mistake,
    with_tokens,
    without_tokens,
)
from mergescope.analysis.diagnose.mistakes.variant import (
    Change,
    Mistake,
    MistakeKind,
    Variant,
    as_data,
    editing_body,
    renumbering,
    setting,
    setting_spec,
)
from mergescope.analysis.ids import NO_ID
from mergescope.analysis.inputs import as_text, name_of
from mergescope.analysis.vocabulary import is_marker
from mergescope.errors import MergescopeError
from mergescope.loading import runtimes, with_runtime
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, quoted
from mergescope.spec import AddedToken, Bpe

_RUNTIME = MistakeKind(
    "other-runtime", "normalize", "`mergescope diff` with `--runtime` twice lists all that differs between the two."
)
_RUNTIME_NAMES = {
    "transformers-4": "transformers 4",
    "transformers-5": "transformers 5",
    "tokenizers": "the `tokenizers` library",
    "sentencepiece": "SentencePiece",
}

# Later vocabularies start with the tokens of these, so a program with the older one gets most ids right.
_OLDER_VOCABULARIES = {100_256: "cl100k_base", 50_256: "GPT-2", 32_000: "Llama 2"}
_MARKER = re.compile(r"<[^<>\s]{1,40}>|\[[^\[\]\s]{1,40}\]")
_MOST_MARKERS = 12
_NEIGHBOURS = 2
_MOST_RENUMBERED = 12
_MOST_SHIFTED_BY = 20


def added_token_guesses(tokenizer: Tokenizer, text: str, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the program has fewer added tokens than the reference, or more. `body` is the right ids without the ends."""
    added = {token.id for token in tokenizer.spec.special.tokens}
    if unmatched := sorted(added.intersection(body).difference(given)):
        clause = f"read {token_names(tokenizer, unmatched)} as ordinary text, and not as a special token"
        yield AS_TEXT(clause, _in_turn(without_tokens(unmatched), _without_pieces(tokenizer, unmatched)))

    # A config can make any token special by giving it a role, as when `!`, whose id is 0, is named as PAD.
    for token_id in sorted(set(given) - added - set(body)):
        content = as_text(tokenizer.token_bytes(token_id)) if 0 <= token_id < tokenizer.vocab_size else ""
        if content and content in text and (token_id == 0 or _MARKER.fullmatch(content)):
            yield extra_token_mistake(token_id, content)

    strange = list(dict.fromkeys(i for i in given if _may_be_added(tokenizer, i)))
    if 0 < len(strange) <= _MOST_MARKERS:
        markers = [each for each in dict.fromkeys(_MARKER.findall(text)) if tokenizer.token_to_id(each) is None]
        if len(markers) != len(strange):
            markers = [_text_at(tokenizer, text, given, given.index(i)) for i in strange]
        if all(marker and tokenizer.token_to_id(marker) not in added for marker in markers):
            yield _unknown_added_tokens(tokenizer, dict(zip(markers, strange, strict=True)), {*body, *given})


def vocabulary_guesses(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the program numbers its tokens in another way."""
    as_bytes = _in_turn(setting_spec(normalize=(), split=()), setting(encode_chunk=list))
    advice = "Look the text's tokens up in the vocabulary. An id is not the number of a byte."
    yield WRONG_IDS("gave the value of each byte as its id", as_bytes, advice=advice)
    yield from _older_vocabularies(tokenizer, body, given)
    yield from _shifted_ids(tokenizer, body, given)
    yield from _canonical_twins(tokenizer, body, without_ends(tokenizer, given))
    yield from _failed_lookups(tokenizer, body, given)


def other_runtimes(tokenizer: Tokenizer) -> Iterator[Mistake]:
    """One for each other program that reads the same Hugging Face files."""
    for runtime in runtimes(tokenizer):
        if runtime in _RUNTIME_NAMES and runtime != tokenizer.spec.about.runtime:
            try:
                other = with_runtime(tokenizer, runtime)
            except MergescopeError:
                continue
            clause = f"read these files as {_RUNTIME_NAMES[runtime]} does"
            yield _RUNTIME(clause, _becoming(other))


def _may_be_added(tokenizer: Tokenizer, token_id: int) -> bool:
    """Whether an id has no token here. A huge one is no added token, but -1 in an unsigned number."""
    is_gap = 0 <= token_id < tokenizer.vocab_size and not tokenizer.id_to_token(token_id)
    return is_gap or tokenizer.vocab_size <= token_id < limits.MAX_TOKENS


def _becoming(other: Tokenizer) -> Change:
    return setting(tokenizer=other, before=other.spec.wrap.before, after=other.spec.wrap.after)


def _in_turn(first: Change, second: Change) -> Change:
    return lambda variant: second(first(variant))


def _without_pieces(tokenizer: Tokenizer, ids: list[int] | range) -> Change:
    """The change after which the merge stage lacks these tokens."""
    vocabulary = tokenizer.spec.vocabulary
    model = tokenizer.spec.model
    lost = np.isin(np.arange(len(vocabulary)), ids)

    def apply(variant: Variant) -> Variant:
        kept = model
        if isinstance(model, Bpe) and model.merges is not None:
            kept = replace(model, merges=model.merges[~np.isin(model.merges, ids).any(axis=1)])
        return variant.with_spec(model=kept, vocabulary=replace(vocabulary, pieces=vocabulary.pieces.blanked(lost)))

    return apply


def _text_at(tokenizer: Tokenizer, text: str, given: list[int], place: int) -> str:
    """The part of the text between what the ids before one place spell, and what those after it do."""
    sides = given[max(place - _NEIGHBOURS, 0) : place], given[place + 1 : place + 1 + _NEIGHBOURS]
    known = ([i for i in side if 0 <= i < tokenizer.vocab_size] for side in sides)
    before, after = (re.escape(tokenizer.decode(ids, skip_special=True).strip()) for ids in known)
    found = re.search(rf"{before or '^'}\s?(\S.{{0,60}}?)\s?{after or '$'}", text, re.IGNORECASE)
    return found[1] if found else ""


def _unknown_added_tokens(tokenizer: Tokenizer, ids_by_text: dict[str, int], in_use: set[int]) -> Mistake:
    """A tokenizer gives only its own ids, so some that this text does not use stand in until the end."""
    spare = (i for i in reversed(range(tokenizer.vocab_size)) if i not in in_use)
    stand_ins = dict(zip(ids_by_text, spare, strict=False))
    matching = with_tokens(AddedToken(stand_in, as_data(text)) for text, stand_in in stand_ins.items())
    numbers = {stand_in: ids_by_text[text] for text, stand_in in stand_ins.items()}
    names = listed(f"{quoted(text)} ({token_id})" for text, token_id in ids_by_text.items())
    advice = "Compare with the files that the program loads. It should match only what the model was trained with."
    change = _in_turn(matching, renumbering(numbers))
    kind = "an added token" if len(ids_by_text) == 1 else "added tokens"
    return PARSED(f"matched {names} as {kind}, which this tokenizer lacks", change, advice=advice)


def _older_vocabularies(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    ordinary = np.flatnonzero(~is_marker(tokenizer.spec.vocabulary))
    highest_given, highest_right = (np.intersect1d(ordinary, ids).max(initial=0) for ids in (given, body))
    for size, name in _OLDER_VOCABULARIES.items():
        if highest_given < size <= highest_right:
            clause = f"used a smaller vocabulary with only the first {size:,} tokens, which is the size of {name}'s"
            change = _without_pieces(tokenizer, range(size, tokenizer.vocab_size))
            yield LOST_TOKENS(clause, change, advice="Load this model's own vocabulary, and all of it.")


def _shifted_ids(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the program skipped or added lines in reading the vocabulary, which shifts every id after them."""
    start = len(tokenizer.spec.wrap.before) if len(given) > len(body) else 0
    if len(given) < start + len(body):
        return
    numbers = dict(sorted(zip(body, given[start:], strict=False)))
    shifts = {ours: theirs - ours for ours, theirs in numbers.items() if theirs != ours}
    sizes = [abs(theirs - ours) for ours, theirs in numbers.items()]
    has_one_direction = len({shift > 0 for shift in shifts.values()}) == 1
    if not has_one_direction or sizes != sorted(sizes) or sizes[-1] > _MOST_SHIFTED_BY or len(shifts) < 2:
        return
    first = min(shifts)
    least = abs(shifts[first])
    amount = str(least) if least == sizes[-1] else f"{least} to {sizes[-1]}"
    direction, slip = ("high", "counts a line twice") if shifts[first] > 0 else ("low", "skips a line")
    clause = f"gave ids that are {amount} too {direction} from {name_of(tokenizer, first)} up, as when it {slip} "
    clause += "of the vocabulary"
    advice = "Give every entry its id, even a blank or repeated one, and end lines only at `\\n`."
    if any(token.id == first for token in tokenizer.spec.special.tokens):
        advice = "Look these tokens up by name. Another version of the model may have one more or fewer before them."
    yield OFFSET(clause, renumbering(numbers), advice=advice)


def _canonical_twins(tokenizer: Tokenizer, body: list[int], theirs: list[int]) -> Iterator[Mistake]:
    """That the program keeps tokens in a table for which `é` and `e` with an accent are one key."""
    if len(theirs) != len(body) or not all(0 <= i < tokenizer.vocab_size for i in theirs):
        return
    numbers = {our: their for our, their in zip(body, theirs, strict=True) if our != their}

    def composed(token_id: int) -> str:
        return unicodedata.normalize("NFC", as_text(tokenizer.token_bytes(token_id)))

    are_twins = all(composed(our) == composed(their) and not composed(our).isascii() for our, their in numbers.items())
    if numbers and are_twins:
        clause = f"took {token_names(tokenizer, list(numbers))} for a token that looks alike in other code points"
        advice = "Key the vocabulary by bytes, since Swift's strings compare by their composed form. If the program "
        advice += "does so, it got the text in those other code points."
        yield WRONG_IDS(clause, renumbering(numbers), advice=advice)


def _failed_lookups(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the program cut the text rightly, and then gave no id, the unknown one or a special one for some tokens."""
    spec = tokenizer.spec
    stand_ins = {NO_ID, spec.fallback.unknown_id, spec.roles.get("unk")}
    added = {token.id for token in spec.special.tokens}
    replaced: dict[tuple[int, ...], int] = {}
    has_ends = given[:1] == list(spec.wrap.before[:1]) or given[-1:] == list(spec.wrap.after[-1:])
    right = [*spec.wrap.before, *body, *spec.wrap.after] if has_ends else body
    for mismatch in mismatches(right, given):
        ours = right[mismatch.ours.start : mismatch.ours.stop]
        theirs = given[mismatch.theirs.start : mismatch.theirs.stop]
        if len(theirs) == 1 and ours:
            replaced[tuple(ours)] = theirs[0]
        elif len(theirs) == len(ours):
            replaced |= {(our,): their for our, their in zip(ours, theirs, strict=True) if our != their}

    def is_a_lookup(ours: tuple[int, ...], their_id: int) -> bool:
        is_strange = not 0 <= their_id < tokenizer.vocab_size
        return is_strange or their_id in stand_ins or their_id in added or added.issuperset(ours)

    replaced = {ours: their_id for ours, their_id in replaced.items() if is_a_lookup(ours, their_id)}
    is_partly_right = not {*right, *stand_ins}.isdisjoint(given)
    if not is_partly_right or not 0 < len(replaced) <= _MOST_RENUMBERED:
        return
    clauses = []
    for their_id, group in groupby(sorted(replaced, key=replaced.__getitem__), replaced.__getitem__):
        names = token_names(tokenizer, [i for ours in group for i in ours])
        gave = "found no id" if their_id == NO_ID else f"gave {name_of(tokenizer, their_id)}"
        clauses.append(f"{gave} for {names}")
    advice = WRONG_IDS.advice
    if any(not tokenizer.decode_bytes(ours).isascii() for ours in replaced):
        advice += " A look-up also fails if the text is cut inside a character, so step by whole UTF-8 characters."
    yield WRONG_IDS(listed(clauses), editing_body(lambda ids: _with_replacements(ids, replaced)), advice=advice)


def _with_replacements(ids: list[int], replaced: dict[tuple[int, ...], int]) -> list[int]:
    result = []
    at = 0
    while at < len(ids):
        run = next((ours for ours in replaced if tuple(ids[at : at + len(ours)]) == ours), None)
        result.append(ids[at] if run is None else replaced[run])
        at += 1 if run is None else len(run)
    return result
