"""Finds the mistakes that turn a text into a program's ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import combinations, product
from typing import Literal

from mergescope.analysis.diagnose.mistakes.ends import SHORTEST_USUAL_LIMIT, Ends, id_mistakes
from mergescope.analysis.diagnose.mistakes.fallback import (
    alphabet_mistakes,
    fallback_mistakes,
    grapheme_mistakes,
    partial_character_mistakes,
)
from mergescope.analysis.diagnose.mistakes.merging import merging_mistakes, missed_lookup_mistakes
from mergescope.analysis.diagnose.mistakes.normalizing import dummy_space_mistakes, normalizer_mistakes
from mergescope.analysis.diagnose.mistakes.shrinking import mismatched_spans
from mergescope.analysis.diagnose.mistakes.special import normalized_flag_mistakes, special_mistakes
from mergescope.analysis.diagnose.mistakes.splitting import pre_mistakes, splitting_mistakes
from mergescope.analysis.diagnose.mistakes.text import damage_mistakes, piecewise_mistakes, text_mistakes
from mergescope.analysis.diagnose.mistakes.variant import Mistake, Variant
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import LLAMA_CPP_RUNTIMES, LongestMatch

# Mistakes that together give some ids, in the order in which they are applied.
Account = tuple[Mistake, ...]
LlamaCpp = Literal["surely", "possibly", "no"]

# These change so few texts that, where one fits, it is likelier than any other mistake that gives the same ids.
_LEADING = ("word-piece", "older-unicode")
_MOST_PAIRED = 8
_MOST_STEPS = 4
_MOST_IDS_FOR_STEPS = 400
_LONG_TEXT = 4000
_LONGEST_FOR_PAIRS = 20_000
_EXCERPT_REACH = 600
_EXCERPT_EDGE = 40  # So many ids at each end of an excerpt may differ, for lack of their context.


def catalogue(tokenizer: Tokenizer, llama_cpp: LlamaCpp) -> list[Mistake]:
    """The mistakes that are possible with this tokenizer. Those that real programs make most often come first.

    `llama_cpp` says whether the ids come from llama.cpp, which picks its split pattern by the name in `pre`.
    """
    spec = tokenizer.spec
    splitting = list(splitting_mistakes(spec))
    by_name = list(pre_mistakes(spec))
    missing_pre = by_name[:1]
    if llama_cpp == "surely":
        splitting = [*by_name, *splitting]
    elif llama_cpp == "possibly":
        splitting = [*splitting[:1], *missing_pre, *splitting[1:], *by_name[1:]]
    else:
        # If only llama.cpp's default pattern gives the ids, llama.cpp is involved after all.
        splitting += [replace(mistake, far_fetched=True) for mistake in missing_pre]
    return [
        *special_mistakes(spec),
        *dummy_space_mistakes(spec),
        *normalized_flag_mistakes(spec),
        *fallback_mistakes(spec),
        *text_mistakes(),
        *normalizer_mistakes(spec),
        *missed_lookup_mistakes(spec),
        *splitting,
        *merging_mistakes(tokenizer),
        *alphabet_mistakes(tokenizer),
        *grapheme_mistakes(tokenizer),
        *damage_mistakes(),
        *partial_character_mistakes(tokenizer),
        *piecewise_mistakes(),
        *id_mistakes(tokenizer),
    ]


class Suspects:
    """The catalogue of one tokenizer, and the variants that have been built from it."""

    def __init__(self, tokenizer: Tokenizer, from_llama_cpp: bool = False, more: Sequence[Mistake] = ()) -> None:
        """`more` are mistakes that the catalogue does not list. They are tried after its own."""
        self.tokenizer = tokenizer
        llama_cpp: LlamaCpp = "possibly" if tokenizer.spec.about.runtime in LLAMA_CPP_RUNTIMES else "no"
        self._catalogue = [*catalogue(tokenizer, "surely" if from_llama_cpp else llama_cpp), *more]
        self._ends = Ends(tokenizer)
        self._variants: dict[Account, Variant] = {(): Variant.right(tokenizer)}
        self._distances: dict[tuple[str, tuple[int, ...], Account], float] = {}  # Several searches ask for the same.

    def variant(self, account: Account) -> Variant:
        """The way of encoding that makes all these mistakes."""
        if account not in self._variants:
            self._variants[account] = account[-1].apply(self.variant(account[:-1]))
        return self._variants[account]

    def forget(self, account: Account) -> None:
        """Free a variant that is no longer needed. One with other merges has tables of its own."""
        self._variants.pop(account, None)

    def accounts(self, text: str, given: list[int], known: Account = ()) -> list[Account]:
        """The mistakes that, added to those `known`, give exactly these ids. The likeliest account is first.

        Each has at most two mistakes from the catalogue, and whatever it takes at the ends.
        """
        trial = _Trial(self, self._ends, text, given, known)
        taken = {mistake.group for mistake in known}
        possible = [mistake for mistake in self._catalogue if mistake.group not in taken]

        respelled = trial.try_each([mistake for mistake in possible if not _only_cuts(mistake)])
        # Mistakes in cutting are many and slow, so they are tried only on ids that already spell the right text.
        recut = trial.try_each(_usual_recutting(possible)) if trial.spells_given(trial.body) else {}
        if not trial.found and trial.spells_given(trial.body):
            trial.try_each([mistake for mistake in possible if mistake.far_fetched])
        if not trial.found and len(text) <= _LONGEST_FOR_PAIRS:
            for pair in _pairs(trial, possible, respelled, list(recut.values())):
                trial.attempt(pair)
        accounts = sorted(dict.fromkeys(trial.found), key=_unlikeliness)
        if len(given) < SHORTEST_USUAL_LIMIT:
            # Any mistake that loses the last token looks like truncation, and no program's limit is so low.
            accounts.sort(key=lambda account: (len(account), account[0].cause.code == "truncated"))
        return accounts

    def guessed_account(self, text: str, given: list[int], guesses: Iterable[Mistake], known: Account = ()) -> Account:
        """The first guess that, added to the mistakes `known`, gives these ids, with whatever it takes at the ends.

        It is empty if none does.
        """
        trial = _Trial(self, self._ends, text, given, known)
        trial.found.clear()
        for guess in guesses:
            if trial.found:
                break
            trial.attempt((guess,))
        return min(trial.found, key=len, default=())

    def helpful_mistakes(self, text: str, given: list[int], more: Sequence[Mistake] = ()) -> list[Mistake]:
        """The usual mistakes, and those of `more`, that each take the ids nearer to those given."""
        if len(given) > _MOST_IDS_FOR_STEPS or len(text) > _LONG_TEXT:
            return []
        usual = [mistake for mistake in self._catalogue if not mistake.far_fetched and not _fits_much(mistake)]
        at_first = self.distance(text, given, ())
        return [mistake for mistake in (*more, *usual) if self.distance(text, given, (mistake,)) < at_first]

    def distance(self, text: str, given: list[int], account: Account) -> float:
        """From 0, if these mistakes give the ids, to 1, if they give none of them."""
        key = text, tuple(given), account
        if key not in self._distances:
            ids = self.variant(account).encode(text) or []
            self._distances[key] = 1 - SequenceMatcher(None, ids, given, autojunk=False).ratio()
        return self._distances[key]

    def account_step_by_step(self, text: str, given: list[int]) -> Account:
        """Several mistakes, each of which takes the ids nearer to those given. It is empty if they never get there."""
        distance = partial(self.distance, text, given)
        helpful = self.helpful_mistakes(text, given)
        if not helpful:
            return ()
        account: Account = ()
        while len(account) < _MOST_STEPS:
            taken = {mistake.group for mistake in account}
            longer = [(*account, mistake) for mistake in helpful if mistake.group not in taken]
            nearest = min(longer, key=distance, default=account)
            if distance(nearest) >= distance(account):
                break
            account = nearest
            if distance(account) == 0:
                return self._only_needed(text, given, account)
            if endings := _Trial(self, self._ends, text, given, account).found:
                return self._only_needed(text, given, (*account, *endings[0]))
        return ()

    def _only_needed(self, text: str, given: list[int], account: Account) -> Account:
        """A later step can hide an earlier one, as when it cuts off the ids that this one changed."""
        for mistake in account:
            without = tuple(other for other in account if other is not mistake)
            if self.variant(without).encode(text) == given:
                account = without
        return account

    def account_of_other_ends(self, text: str, given: list[int]) -> Account:
        """That ordinary ids stand in the places of BOS and EOS. It is empty if they do not."""
        trial = _Trial(self, self._ends, text, given, ())
        trial.keep((), self._ends.other_ids(trial.body, given))
        return min(trial.found, key=len, default=())


def _only_cuts(mistake: Mistake) -> bool:
    """Whether a mistake moves the borders between tokens, and leaves the text that they spell alone."""
    return mistake.cause.stage in ("split", "merge") and mistake.group not in ("fallback", "id-width")


def _fits_much(mistake: Mistake) -> bool:
    """Whether a mistake destroys so much that, beside another, it would fit ids by chance."""
    return mistake.cause.code in ("text-encoding", "id-width")


def _unlikeliness(account: Account) -> tuple[int, bool, bool]:
    return len(account), account[0].cause.code not in _LEADING, _fits_much(account[0])


def _usual_recutting(mistakes: list[Mistake]) -> list[Mistake]:
    return [mistake for mistake in mistakes if _only_cuts(mistake) and not mistake.far_fetched]


class _Trial:
    """One text and the program's ids for it, with the accounts found so far."""

    def __init__(self, suspects: Suspects, ends: Ends, text: str, given: list[int], known: Account) -> None:
        self._suspects = suspects
        self._ends = ends
        self._text = text
        self._given = given
        self._known = known
        self.found: list[Account] = []

        variant = suspects.variant(known)
        self.body = variant.body(text) or []
        self._ids = variant.wrapped(self.body)
        self._excerpt = None
        self._printed_given = _printed(given)
        if len(text) > _LONG_TEXT and not any(map(_edits_ids, known)):
            middle = next(mismatched_spans(variant.tokenizer, text, self._ids, given), range(0)).start
            self._excerpt = text[max(middle - _EXCERPT_REACH, 0) : middle + _EXCERPT_REACH]
        self.keep((), ends.wrappings(self.body, given, allow_offset=True))
        self.keep((), ends.truncations(variant, self.body, given))

    def attempt(self, tried: Account) -> list[int] | None:
        """Note whether these mistakes give the ids. Returns their body, or None if they change nothing here."""
        variant = self._suspects.variant((*self._known, *tried))
        if any(map(_only_cuts, tried)) and not self._fits_excerpt(variant):
            return None
        body = variant.body(self._text)
        if body is None or variant.wrapped(body) == self._ids:
            return None
        if variant.wrapped(body) == self._given:
            self.found.append(tried)
        elif body != self.body and body:
            self.keep(tried, self._ends.wrappings(body, self._given, allow_offset=False))
        return body

    def try_each(self, mistakes: Sequence[Mistake]) -> dict[tuple[int, ...], Mistake]:
        """Try each alone. Returns the first mistake that gives each different body."""
        distinct: dict[tuple[int, ...], Mistake] = {}
        for mistake in mistakes:
            if (body := self.attempt((mistake,))) is not None:
                distinct.setdefault(tuple(body), mistake)
        return distinct

    def spells_given(self, ids: Sequence[int]) -> bool:
        """Whether these ids could be the given ones, cut in other places."""
        tokenizer = self._suspects.tokenizer
        if any(_edits_ids(mistake) for mistake in self._known):
            return True
        if not all(0 <= i < tokenizer.vocab_size for i in (*ids, *self._given)):
            return False
        if tokenizer.spec.fallback.unknown_id in (*ids, *self._given):
            return True
        ours, theirs = (b"".join(tokenizer.decode_bytes(each, True).split()) for each in (ids, self._given))
        # A pattern that lacks a branch may drop what the branch matched.
        return ours == theirs or (len(theirs) < len(ours) and _drops_unmatched_text(tokenizer))

    def spells_exactly(self, ids: Sequence[int]) -> bool:
        """The same, with every space in its place, even the dummy one."""
        contents = self._suspects.tokenizer.spec.vocabulary.contents
        ordinary = ([i for i in each if self._ends.is_text(i)] for each in (ids, self._given))
        ours, theirs = (b"".join(contents.take(each)) for each in ordinary)
        return ours == theirs

    def _fits_excerpt(self, variant: Variant) -> bool:
        """A quick test for a long text: the ids of the part around the first fault must be among those given."""
        if self._excerpt is None:
            return True
        inner = (variant.body(self._excerpt) or [])[_EXCERPT_EDGE:-_EXCERPT_EDGE]
        return _printed(inner) in self._printed_given

    def keep(self, tried: Account, endings: Iterator[list[Mistake]]) -> None:
        taken = {mistake.group for mistake in self._known}
        for ending in endings:
            new = tuple(mistake for mistake in ending if mistake.group not in taken)
            account = (*tried, *new)
            if new and self._suspects.variant((*self._known, *account)).encode(self._text) == self._given:
                self.found.append(account)


def _printed(ids: list[int]) -> str:
    return "".join(f" {i}" for i in ids) + " "


def _edits_ids(mistake: Mistake) -> bool:
    return mistake.group in ("fallback", "id-width", "offset", "truncated")


def _drops_unmatched_text(tokenizer: Tokenizer) -> bool:
    """WordPiece's own split keeps all but whitespace, but ports write it as a pattern for what to keep."""
    spec = tokenizer.spec
    return isinstance(spec.model, LongestMatch) or any(getattr(step, "invert", False) for step in spec.split)


def _pairs(
    trial: _Trial, possible: list[Mistake], respelled: dict[tuple[int, ...], Mistake], recut: list[Mistake]
) -> Iterator[Account]:
    """The pairs that are worth trying, given what each mistake did alone."""
    # What follows a special token may go wrong only once that token is matched.
    after_a_match = [mistake for mistake in possible if mistake.group in ("dummy-space", "strip-flags")]
    matching = [mistake for mistake in respelled.values() if mistake.cause.code == "special-parsed"]
    yield from product(matching, after_a_match)
    for pool in list(respelled.values())[: 2 * _MOST_PAIRED], recut[:_MOST_PAIRED]:
        for first, second in combinations(pool, 2):
            hides_damage = first.group == "fallback" and _fits_much(second)
            if first.group != second.group and not hides_damage:
                yield first, second
    spelled_alike = [mistake for body, mistake in respelled.items() if trial.spells_given(body)]
    exact = [mistake for body, mistake in respelled.items() if trial.spells_exactly(body)]
    for first in list(dict.fromkeys([*exact[:2], *spelled_alike]))[:2]:
        for second in _usual_recutting(possible):
            yield first, second
    # A mistake with unknown characters shows only once another, such as keeping the accents, has left some.
    with_unknown_characters = [mistake for mistake in possible if mistake.cause.code == "word-piece"]
    yield from product(list(respelled.values())[:_MOST_PAIRED], _usual_recutting(with_unknown_characters))
