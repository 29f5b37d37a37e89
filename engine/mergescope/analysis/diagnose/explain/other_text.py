"""What can be learned from ids that spell another text than the one that the program was given."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from mergescope.analysis.diagnose.mistakes.evidence import character_names
from mergescope.analysis.diagnose.mistakes.text import DROPPED_TEXT, IN_PARTS, OTHER_TEXT
from mergescope.analysis.diagnose.mistakes.variant import Mistake, editing_text
from mergescope.analysis.inputs import as_text
from mergescope.analysis.vocabulary import is_marker
from mergescope.display import counted
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import listed, parting, quoted

_LONGEST_COMPARED = 2000  # Of the part that differs. `difflib` takes quadratic time.
_MOST_REPLACEMENTS = 4
_LEAST_SHARED_RUN = 3
_LEAST_IDS = 2
_SHOWN = 40
_CONTEXT = 6


class _Change(NamedTuple):
    old: str
    new: str
    following: str  # The start of the right text after it.


def changed_text_guesses(tokenizer: Tokenizer, body: list[int], given: list[int]) -> Iterator[Mistake]:
    """That the program encoded another text rightly, and that a simple rule makes that text from this one."""
    ours = _spelled(tokenizer, body)
    theirs = _spelled(tokenizer, _without_ends(tokenizer, given))
    if not ours or not theirs or ours == theirs:
        return
    if ours in theirs:
        yield from _surroundings(*theirs.split(ours, 1))
    changes = _changes(ours, theirs)
    yield from _replacements(changes)
    yield from _insertions(tokenizer, changes, theirs)
    size = len(theirs)
    if ours.startswith(theirs):
        yield OTHER_TEXT(f"got only the first {counted(size, 'character')}", editing_text(lambda text: text[:size]))
    if ours.endswith(theirs):
        yield OTHER_TEXT(f"got only the last {counted(size, 'character')}", editing_text(lambda text: text[-size:]))
    yield from _few_edits(changes, ours, theirs)


def sign_of_another_vocabulary(tokenizer: Tokenizer, body: list[int], given: list[int]) -> str | None:
    """Why the ids seem to be another tokenizer's, as a clause. None if they have something in common with the text."""
    markers = is_marker(tokenizer.spec.vocabulary)
    known = [i for i in given if 0 <= i < tokenizer.vocab_size and not markers[i]]
    strange = [i for i in given if i >= tokenizer.vocab_size]
    # Vocabularies of one family share the ids of single bytes, so a few ids are alike by chance.
    if len(known) + len(strange) < _LEAST_IDS or 2 * len(set(known) & set(body)) >= len(set(body)):
        return None
    if not known:
        return f"this one's ids end at {tokenizer.vocab_size - 1:,}"
    ours = _spelled(tokenizer, body)[:_LONGEST_COMPARED].casefold()
    theirs = _spelled(tokenizer, known)[:_LONGEST_COMPARED]
    blocks = SequenceMatcher(None, ours, theirs.casefold(), autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks if block.size >= min(_LEAST_SHARED_RUN, len(ours)))
    if 3 * shared >= min(len(ours), len(theirs)):
        return None
    return f"in this one they spell {quoted(theirs, _SHOWN)}, which is nothing like the text"


def _spelled(tokenizer: Tokenizer, ids: list[int]) -> str:
    """It is empty if some id is not in the vocabulary."""
    return as_text(tokenizer.decode_bytes(ids)) if all(0 <= i < tokenizer.vocab_size for i in ids) else ""


def _without_ends(tokenizer: Tokenizer, given: list[int]) -> list[int]:
    wrap = tokenizer.spec.wrap
    if given[: len(wrap.before)] == list(wrap.before):
        given = given[len(wrap.before) :]
    if wrap.after and given[-len(wrap.after) :] == list(wrap.after):
        given = given[: -len(wrap.after)]
    return given


def _surroundings(before: str, after: str) -> Iterator[Mistake]:
    sides = {"before": before, "after": after}
    clause = "got the text with " + listed(f"{quoted(more, _SHOWN)} {side} it" for side, more in sides.items() if more)
    advice = "A chat template, a prompt prefix or a shell's quotes may be adding it."
    change = editing_text(lambda text: before + text + after)
    yield OTHER_TEXT(clause, change, advice=advice)
    clause += ", and read special tokens as ordinary text"
    yield OTHER_TEXT(clause, lambda variant: replace(change(variant), parse_special=False), advice=advice)


def _changes(ours: str, theirs: str) -> list[_Change]:
    our_part, their_part = parting(ours, theirs)
    if max(len(our_part), len(their_part)) > _LONGEST_COMPARED:
        return []
    old = ours[our_part.start : our_part.stop]
    new = theirs[their_part.start : their_part.stop]
    return [
        _Change(old[start:end], new[new_start:new_end], ours[our_part.start + end :][:_CONTEXT])
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if tag != "equal"
    ]


def _insertions(tokenizer: Tokenizer, changes: list[_Change], theirs: str) -> Iterator[Mistake]:
    """That spaces, or BOS, were put in. Each call of a tokenizer with a dummy space starts with one."""
    bos = _spelled(tokenizer, list(tokenizer.spec.wrap.before))
    if not changes or any(change.old or change.new.strip(" ") not in ("", bos) for change in changes):
        return
    places = listed((quoted(change.following) for change in changes), _MOST_REPLACEMENTS)
    change = editing_text(lambda _: theirs)
    in_parts = "encoded the text in parts and joined their ids"
    if changes[0].new.strip(" "):
        yield IN_PARTS(f"{in_parts}, which put BOS before {places}", change)
        without_dummies = editing_text(lambda _: theirs.replace(f"{bos} ", bos))
        yield IN_PARTS(f"{in_parts}, which put BOS before {places}", without_dummies)
    elif has_dummy_space(tokenizer.spec):
        yield IN_PARTS(f"{in_parts}, which put a dummy space before {places}", change)
    else:
        yield OTHER_TEXT(f"got the text with a space put in before {places}", change)


def _few_edits(changes: list[_Change], ours: str, theirs: str) -> Iterator[Mistake]:
    """That the text was changed in a few places. One word for another could as well be a wrong id."""
    first_of_each: dict[tuple[str, str], _Change] = {}
    for change in changes:
        first_of_each.setdefault((change.old, change.new), change)
    edits = list(first_of_each.values())
    swaps_letters = any(_has_letters(change.old) and _has_letters(change.new) for change in edits)
    if not edits or len(edits) > _MOST_REPLACEMENTS or swaps_letters:
        return
    if 2 * sum(len(change.old) for change in changes) > len(ours):
        return
    clauses = []
    for old, new, following in edits:
        place = f"before {quoted(following)}" if following else "at the end"
        if old and new:
            clauses.append(f"{quoted(new, _SHOWN)} in place of {quoted(old, _SHOWN)} {place}")
        else:
            clauses.append(f"{quoted(old or new, _SHOWN)} {'left out' if old else 'put in'} {place}")
    advice = "The ids are right for that text, so look at what builds it, such as a chat template."
    yield OTHER_TEXT(f"got the text with {listed(clauses)}", editing_text(lambda _: theirs), advice=advice)


def _has_letters(text: str) -> bool:
    return any(each.isascii() and each.isalpha() for each in text)


def _replacements(changes: list[_Change]) -> Iterator[Mistake]:
    """That some characters are always dropped or replaced: `a’b` and `a'b` give `'` for `’`."""
    table: dict[str, str] = {}
    for old, new, _ in changes:
        if not new:
            table |= dict.fromkeys(old, "")
        elif len(old) == len(new):
            table |= zip(old, new, strict=True)
        elif old:
            table[old] = new
    # Any word can be made from any other by some such table, so one that changes plain letters shows nothing.
    if not table or any(map(_has_letters, table)):
        return
    change = editing_text(partial(_replaced, table))
    if not any(table.values()):
        yield DROPPED_TEXT(f"dropped {character_names(list(table))}", change)
    elif len(table) <= _MOST_REPLACEMENTS:
        pairs = (f"{quoted(new) if new else 'nothing'} in place of {quoted(old)}" for old, new in table.items())
        yield OTHER_TEXT(f"got the text with {listed(pairs)}", change)


def _replaced(table: dict[str, str], text: str) -> str:
    for old, new in table.items():
        text = text.replace(old, new)
    return text
