"""How sure the likeliest account is: what else gives the same ids, and which further text would settle it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mergescope.analysis.diagnose.mistakes.separating import Separator
from mergescope.analysis.diagnose.mistakes.shrinking import mismatches
from mergescope.analysis.diagnose.mistakes.suspects import Account, Suspects
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.report.prose import quoted, spaced

_MOST_RIVALS = 4
_TEXT_CODES = ("other-text", "chat-prompt")
_LOSSY_CODES = ("dropped-text", "text-encoding", "word-piece", "unknown-token")


@dataclass(frozen=True)
class Rival:
    """Another account of the same ids, and a text on which it parts from the likeliest one."""

    causes: tuple[NamedCause, ...]
    text: str
    ids: list[int]  # What a program with these causes gives for the text.
    likeliest_ids: list[int]  # What a program with the likeliest causes gives.


def causes_of(account: Account) -> tuple[NamedCause, ...]:
    included = {mistake.includes for mistake in account}
    return tuple(mistake.cause for mistake in account if mistake.cause.code not in included)


def rivals_of(suspects: Suspects, accounts: list[Account]) -> Iterator[Rival]:
    """The other accounts that are as simple as the first. One that no text tells from it is just another wording."""
    separator = Separator(suspects.tokenizer)
    as_simple = {causes_of(account): account for account in accounts if len(account) == len(accounts[0])}
    # Accounts of one kind differ little. After the runner-up, each kind is heard once before any is heard again.
    heard: Counter[tuple[str, ...]] = Counter()
    turns = {}
    for place, causes in enumerate(as_simple):
        codes = tuple(cause.code for cause in causes)
        turns[causes] = heard[codes] if place > 1 else 0
        heard[codes] += 1
    trials = set()
    for causes in sorted(turns, key=turns.__getitem__)[1 : 1 + _MOST_RIVALS]:
        pair = _without_shared_text(accounts[0], as_simple[causes])
        likeliest, rival = map(suspects.variant, pair)
        text = separator.text_between(likeliest, rival)
        if text is None:
            continue
        ids = rival.encode(text) or []
        # A second rival of one kind, with the same text and the same ids, gives the user nothing more to try.
        trial = tuple(cause.code for cause in causes), text, tuple(ids)
        if trial not in trials:
            trials.add(trial)
            yield Rival(causes, text, ids, likeliest.encode(text) or [])


def _without_shared_text(first: Account, second: Account) -> tuple[Account, Account]:
    """If both say that the program got the same other text, they differ only in how it encodes a text."""
    if first[0].cause == second[0].cause and first[0].cause.code in _TEXT_CODES:
        return first[1:], second[1:]
    return first, second


def confirmation_of(suspects: Suspects, account: Account, text: str) -> str | None:
    """A second text to try, if a mistake that loses much is shown by only one place. Others lose the same there."""
    right = suspects.variant(())
    wrong = suspects.variant(account)
    ours, theirs = (variant.body(text) or [] for variant in (right, wrong))
    # A pattern that lacks a branch may drop what that branch matched.
    split_drops = any(mistake.cause.stage == "split" for mistake in account) and set(theirs) < set(ours)
    if not split_drops and not any(mistake.cause.code in _LOSSY_CODES for mistake in account):
        return None
    if len(list(mismatches(ours, theirs))) > 1:
        return None
    other = Separator(suspects.tokenizer).text_between(right, wrong)
    if other is None or other == text:
        return None
    expected = spaced(wrong.encode(other) or [])
    return f"To be sure, give your program {quoted(other)}. With this mistake, it gives {expected}."
