"""What can be learned from ids that spell another text than the one that the program was given."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from mergescope.analysis.diagnose.explain.prompts import ROLES
from mergescope.analysis.diagnose.mistakes.evidence import character_names
from mergescope.analysis.diagnose.mistakes.text import DROPPED_TEXT, IN_PARTS, OTHER_TEXT
from mergescope.analysis.diagnose.mistakes.variant import Mistake, as_data, editing_text
from mergescope.analysis.inputs import as_text, ids_of
from mergescope.analysis.vocabulary import is_marker
from mergescope.display import counted
from mergescope.pipeline.settings import has_dummy_space
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.json import SURROGATE
from mergescope.report.prose import listed, parting, quoted

_LONGEST_COMPARED = 2000  # Of the part that differs. `difflib` takes quadratic time.
_MOST_REPLACEMENTS = 4
_LEAST_SHARED_RUN = 3
_LEAST_TELLING_RUN = 12  # Another vocabulary's ids do not spell so many characters of the text by chance.
_LEAST_IDS = 2
_LEAST_WORDS = 3
_SHOWN = 40
_LONGER_WORD = re.compile(r"[^\W\d_]{2,}")
_WORD = re.compile(r"<[^<>\s]{1,60}>|\w+|.", re.DOTALL)  # A marker, a word, or any other character.


class _Change(NamedTuple):
    old: str
    new: str
    following: str  # The start of the right text after it.


class SpelledTexts(NamedTuple):
    """What the right ids spell, and what the program's do. Both are as the normalizer leaves a text."""

    ours: str
    theirs: str

    @property
    def differ(self) -> bool:
        """Whether the program may have got another text. A broken character comes from a wrong id instead."""
        is_broken = SURROGATE.search(self.theirs) and not SURROGATE.search(self.ours)
        return bool(self.ours and self.theirs) and self.ours != self.theirs and not is_broken


def spelled_texts(tokenizer: Tokenizer, body: list[int], given: list[int]) -> SpelledTexts:
    return SpelledTexts(_text_of(tokenizer, body), _text_of(tokenizer, without_ends(tokenizer, given)))


def changed_text_guesses(tokenizer: Tokenizer, texts: SpelledTexts) -> Iterator[Mistake]:
    """That the program encoded another text rightly, and that a simple rule makes that text from this one."""
    if _gains_unknown(tokenizer, texts):
        return
    ours, theirs = texts
    repeated = theirs.removesuffix(ours) if theirs.endswith(ours) else ""
    if len(repeated) >= _LEAST_SHARED_RUN and ours.startswith(repeated):
        advice = "Start each chunk where the last one ended, and not at the start of the text."
        yield OTHER_TEXT(
            f"encoded the start of the text again, as {quoted(repeated, _SHOWN)}",
            editing_text(lambda _: theirs),
            advice=advice,
        )
    if theirs.startswith(ours):
        yield from _second_text(tokenizer, theirs.removeprefix(ours), theirs)
    if ours in theirs:
        yield from _surroundings(*theirs.split(ours, 1))
    changes = _changes(ours, theirs)
    yield from _replacements(changes)
    yield from _insertions(tokenizer, changes, theirs)
    size = len(theirs)
    if ours.startswith(theirs):
        start = "character" if size == 1 else counted(size, "character")
        yield OTHER_TEXT(f"got only the first {start}", editing_text(lambda text: text[:size]))
    if ours.endswith(theirs):
        clause = f"got the text without {quoted(ours[:-size], _SHOWN)} at its start, or truncated it from the left"
        advice = "Pass the whole text, and look at `truncation_side` and the limit on the length."
        yield OTHER_TEXT(clause, editing_text(lambda text: text[-size:]), advice=advice)


def edited_text_guesses(tokenizer: Tokenizer, texts: SpelledTexts, advice: str) -> Iterator[Mistake]:
    """That the program encoded another text rightly, which is this one with some edits that follow no rule."""
    changes = _changes(*(_WORD.findall(text) for text in texts))
    removed, added = parting(*texts)
    is_one_insertion = not removed
    if is_one_insertion and any(change.old for change in changes):  # It is inside a word.
        changes = _changes(*texts)
    elif texts.ours.split() == texts.theirs.split() and any((old + new).strip() for old, new, _ in changes):
        changes = _changes(*texts)  # A space has moved, and not the word beside it.
        advice += " A program that splits at whitespace and puts it back may also move a space."
    inserted = texts.theirs[added.start : added.stop]
    if is_one_insertion and len(inserted.strip()) > 1 and inserted in texts.ours:
        advice += " What was put in repeats a part of the text, as a splitter does whose offsets are wrong."
    kept = len(texts.ours) - sum(len(change.old) for change in changes)
    if not changes or 2 * kept < min(map(len, texts)):
        return
    if all(_may_be_wrong_ids(tokenizer, change) for change in changes) or _gains_unknown(tokenizer, texts):
        return
    first_of_each: dict[tuple[str, str], _Change] = {}
    for change in changes:
        first_of_each.setdefault((change.old, change.new), change)
    counts = Counter((change.old, change.new) for change in changes)
    clauses = [_edit_clause(change, counts[key]) for key, change in first_of_each.items()]
    if len(clauses) > 2 * _MOST_REPLACEMENTS:
        return  # So many edits explain nothing.
    if len(clauses) > _MOST_REPLACEMENTS:
        clauses[_MOST_REPLACEMENTS - 1 :] = [counted(len(clauses) - _MOST_REPLACEMENTS + 1, "more change")]
    yield OTHER_TEXT(f"got the text with {listed(clauses)}", editing_text(lambda _: texts.theirs), advice=advice)


def sign_of_another_vocabulary(tokenizer: Tokenizer, body: list[int], given: list[int]) -> str | None:
    """Why the ids seem to be another tokenizer's, as a clause. None if they have something in common with the text."""
    markers = is_marker(tokenizer.spec.vocabulary)
    known = [i for i in given if 0 <= i < tokenizer.vocab_size and not markers[i]]
    strange = [i for i in given if i >= tokenizer.vocab_size]
    if _has_only_other_words(tokenizer, [i for i in body if not markers[i]], known):
        return f"in this one they spell {quoted(_spelled(tokenizer, known), _SHOWN)}, with none of the text's words"
    # Vocabularies of one family share the ids of single bytes, so a few ids are alike by chance.
    if len(known) + len(strange) < _LEAST_IDS or 2 * len(set(known) & set(body)) >= len(set(body)):
        return None
    if 2 * sum(ours == theirs for ours, theirs in zip(body, given, strict=False)) > max(len(body), len(given)):
        return None
    # Unlike BOS and EOS, a chat's markers have the same ids only within one family.
    if any(markers[i] and i not in tokenizer.spec.roles.values() for i in set(body).intersection(given)):
        return None
    if not known:
        return f"this one's ids end at {tokenizer.vocab_size - 1:,}"
    ours = _spelled(tokenizer, body)[:_LONGEST_COMPARED].casefold()
    theirs = _spelled(tokenizer, known)[:_LONGEST_COMPARED]
    blocks = SequenceMatcher(None, ours, theirs.casefold(), autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks if block.size >= min(_LEAST_SHARED_RUN, len(ours)))
    if 3 * shared >= min(len(ours), len(theirs)) or max(block.size for block in blocks) >= _LEAST_TELLING_RUN:
        return None
    return f"in this one they spell {quoted(theirs, _SHOWN)}, which is nothing like the text"


def _has_only_other_words(tokenizer: Tokenizer, body: list[int], given: list[int]) -> bool:
    """Two trainings on like texts give punctuation and single letters the same ids, and words others."""
    ours = _spelled(tokenizer, body)[:_LONGEST_COMPARED].casefold()
    theirs = _spelled(tokenizer, given)[:_LONGEST_COMPARED].casefold()
    our_words = _LONGER_WORD.findall(ours)
    their_words = _LONGER_WORD.findall(theirs)
    shares_a_word = any(word in theirs for word in our_words) or any(word in ours for word in their_words)
    return len(our_words) >= _LEAST_WORDS and bool(their_words) and not shares_a_word


def _text_of(tokenizer: Tokenizer, ids: list[int]) -> str:
    """The text that gives these ids. A space after an added token may be a dummy, or decoding may drop a real one."""
    text = _spelled(tokenizer, ids)
    if not text or not has_dummy_space(tokenizer.spec) or ids_of(tokenizer, as_data(text)) == ids:
        return text
    with_every_space = as_text(b"".join(tokenizer.spec.vocabulary.contents.take(ids)))
    if ids_of(tokenizer, as_data(with_every_space)) == ids:
        return with_every_space
    for token in tokenizer.spec.special.tokens:
        if token.id in ids:
            text = text.replace(f"{as_text(token.text)} ", as_text(token.text))
    return text


def _spelled(tokenizer: Tokenizer, ids: list[int]) -> str:
    """It is empty if some id is not in the vocabulary."""
    return as_text(tokenizer.decode_bytes(ids)) if all(0 <= i < tokenizer.vocab_size for i in ids) else ""


def without_ends(tokenizer: Tokenizer, given: list[int]) -> list[int]:
    wrap = tokenizer.spec.wrap
    if given[: len(wrap.before)] == list(wrap.before):
        given = given[len(wrap.before) :]
    if wrap.after and given[-len(wrap.after) :] == list(wrap.after):
        given = given[: -len(wrap.after)]
    return given


def _second_text(tokenizer: Tokenizer, rest: str, theirs: str) -> Iterator[Mistake]:
    """That the program was given a pair of texts. `rest` is what its ids spell after the first."""
    separator = _spelled(tokenizer, list(tokenizer.spec.wrap.after))
    second = rest.replace(separator, "").strip()
    if separator and rest.startswith(separator) and second:
        clause = f"encoded a pair of texts, of which the second is {quoted(second, _SHOWN)}"
        yield OTHER_TEXT(clause, editing_text(lambda _: theirs), advice="A call's second argument is a second text.")


def _surroundings(before: str, after: str) -> Iterator[Mistake]:
    sides = {"before": before, "after": after}
    clause = "got the text with " + listed(f"{quoted(more, _SHOWN)} {side} it" for side, more in sides.items() if more)
    advice = "A chat template, a prompt prefix or a shell's quotes may be adding it."
    change = editing_text(lambda text: before + text + after)
    yield OTHER_TEXT(clause, change, advice=advice)
    clause += ", and read special tokens as ordinary text"
    yield OTHER_TEXT(clause, lambda variant: replace(change(variant), parse_special=False), advice=advice)


def _changes(ours: Sequence[str], theirs: Sequence[str]) -> list[_Change]:
    """Compare two texts by their characters, or two lists by their words."""
    our_part, their_part = parting(ours, theirs)
    if max(len(our_part), len(their_part)) > _LONGEST_COMPARED:
        return []
    old = ours[our_part.start : our_part.stop]
    new = theirs[their_part.start : their_part.stop]
    changes = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            following = ours[our_part.start + end :][:_SHOWN]
            changes.append(_Change("".join(old[start:end]), "".join(new[new_start:new_end]), "".join(following)))
    return changes


def _insertions(tokenizer: Tokenizer, changes: list[_Change], theirs: str) -> Iterator[Mistake]:
    """That spaces, or BOS, were put in. Each call of a tokenizer with a dummy space starts with one."""
    roles = tokenizer.spec.roles
    bos = _spelled(tokenizer, list(tokenizer.spec.wrap.before) or ([roles["bos"]] if "bos" in roles else []))
    if not changes or any(change.old or change.new.strip(" ") not in ("", bos) for change in changes):
        return
    places = listed((quoted(change.following, _SHOWN // 2) for change in changes), _MOST_REPLACEMENTS)
    change = editing_text(lambda _: theirs)
    in_parts = "encoded the text in parts and joined their ids"
    if changes[0].new.strip(" "):
        yield IN_PARTS(f"{in_parts}, which put BOS before {places}", change)
        without_dummies = editing_text(lambda _: theirs.replace(f"{bos} ", bos))
        yield IN_PARTS(f"{in_parts}, which put BOS before {places}", without_dummies)
    elif has_dummy_space(tokenizer.spec):
        advice = f"{IN_PARTS.advice} If the program does, it got the text with more spaces in it."
        yield IN_PARTS(f"put a space before {places}, as if it had {in_parts}", change, advice=advice)
    else:
        yield OTHER_TEXT(f"got the text with a space put in before {places}", change)


def _may_be_wrong_ids(tokenizer: Tokenizer, change: _Change) -> bool:
    """One word for another of as many tokens could as well come from a wrong look-up."""
    if change.old in ROLES and change.new in ROLES:
        return False
    old, new = (ids_of(tokenizer, as_data(text)) or [] for text in (change.old, change.new))
    is_one_word = len(change.old.split()) == 1
    return is_one_word and _has_letters(change.old) and _has_letters(change.new) and len(old) == len(new)


def _gains_unknown(tokenizer: Tokenizer, texts: SpelledTexts) -> bool:
    """The unknown token spells its own name, such as `[UNK]`, but it stands for some text that the program lost."""
    unknown = tokenizer.spec.fallback.unknown_id
    name = "" if unknown is None else _spelled(tokenizer, [unknown]).strip()
    return bool(name) and texts.theirs.count(name) > texts.ours.count(name)


def _edit_clause(change: _Change, times: int) -> str:
    old, new, following = change
    place = f"before {quoted(following, _SHOWN // 2)}" if following else "at the end"
    if times > 1:
        place = f"{times} times, first {place}"
    if old and new:
        return f"{quoted(new, _SHOWN)} in place of {quoted(old, _SHOWN)} {place}"
    return f"{quoted(old or new, _SHOWN)} {'left out' if old else 'put in'} {place}"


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
