"""The order in which accounts of wrong ids are tried. The more ids an account could fit, the later it comes."""

from collections.abc import Iterator
from itertools import chain

from mergescope.analysis.diagnose.explain.guesses import vocabulary_guesses
from mergescope.analysis.diagnose.explain.json_forms import json_guesses
from mergescope.analysis.diagnose.explain.other_text import (
    SpelledTexts,
    changed_text_guesses,
    edited_text_guesses,
    sign_of_another_vocabulary,
    spelled_texts,
)
from mergescope.analysis.diagnose.explain.pairs import separator_guesses
from mergescope.analysis.diagnose.explain.prompts import ROLE_NAME, Prompts
from mergescope.analysis.diagnose.mistakes.suspects import Account, Suspects
from mergescope.analysis.diagnose.mistakes.variant import Mistake
from mergescope.analysis.ids import NO_ID
from mergescope.pipeline.tokenizer import Tokenizer

# Programs seldom make these mistakes by themselves, so a runtime that gives the same ids is the better account.
_UNLIKELY_CODES = ("in-parts", "dropped-text", "text-encoding", "byte-alphabet")
_MOST_SECOND_FAULTS = 8


def likeliest_accounts(
    suspects: Suspects, text: str, body: list[int], given: list[int], runtimes: list[Mistake], as_a_runtime: Account
) -> list[Account]:
    """The accounts that give exactly the ids, the likeliest first.

    `body` is the right ids without the ends. `runtimes` are the other programs that read the same files, and
    `as_a_runtime` is the account, if any, in which one of them gives the ids.
    """
    if not given and any(map(str.isalnum, text)):
        return []  # Too many mistakes lose all of a word, and so does a program that simply failed.
    texts = spelled_texts(suspects.tokenizer, body, given)
    prompts = Prompts(suspects.tokenizer, text)
    if texts.differ and (by_template := suspects.guessed_account(text, given, prompts.other_settings(texts.theirs))):
        return [by_template]
    if as_a_pair := suspects.guessed_account(text, given, separator_guesses(suspects.tokenizer, body, given)):
        return [as_a_pair]
    accounts = suspects.accounts(text, given)
    if text.isascii() and text.split() == [text]:  # The byte-level step leaves such a text as it is.
        accounts = [account for account in accounts if account[0].cause.code != "byte-alphabet"] or accounts
    if as_a_runtime and (not accounts or any(mistake.cause.code in _UNLIKELY_CODES for mistake in accounts[0])):
        return [as_a_runtime]
    if as_a_runtime and len(accounts) > 1 and accounts[0][0].cause.stage == "split":
        return [as_a_runtime, *accounts]  # Several patterns fit by chance, and one real program does too.
    # A missing id shows a failed look-up. Two mistakes that happen to give it too are a coincidence.
    if NO_ID in given and accounts and len(accounts[0]) > 1:
        lookup = suspects.guessed_account(text, given, vocabulary_guesses(suspects.tokenizer, body, given))
        accounts = [lookup] if len(lookup) == 1 else accounts
    if accounts:
        return accounts
    guessed = next(filter(None, _guessed_accounts(suspects, text, body, given, texts, prompts)), None)
    return [guessed] if guessed else list(_accounts_of_two_faults(suspects, text, given, runtimes, prompts))


def _guessed_accounts(
    suspects: Suspects, text: str, body: list[int], given: list[int], texts: SpelledTexts, prompts: Prompts
) -> Iterator[Account]:
    """Each is empty if its kind of guess does not fit."""
    tokenizer = suspects.tokenizer
    yield suspects.account_of_other_ends(text, given)
    yield suspects.guessed_account(text, given, vocabulary_guesses(tokenizer, body, given))
    may_be_a_prompt = texts.ours in texts.theirs or ROLE_NAME.search(texts.theirs)
    if sign_of_another_vocabulary(tokenizer, body, given) and not may_be_a_prompt:
        return
    if texts.differ:
        yield suspects.guessed_account(text, given, _rules_for_another_text(tokenizer, texts, prompts))
    yield suspects.account_step_by_step(text, given)
    if texts.differ:
        advice = prompts.advice_on(texts.theirs)
        yield suspects.guessed_account(text, given, edited_text_guesses(tokenizer, texts, advice))


def _rules_for_another_text(tokenizer: Tokenizer, texts: SpelledTexts, prompts: Prompts) -> Iterator[Mistake]:
    yield from json_guesses(*texts)
    yield from prompts.other_formats(texts.theirs)
    yield from changed_text_guesses(tokenizer, texts)


def _accounts_of_two_faults(
    suspects: Suspects, text: str, given: list[int], runtimes: list[Mistake], prompts: Prompts
) -> Iterator[Account]:
    """That the program got another text, and also made a mistake in encoding it."""
    tokenizer = suspects.tokenizer
    helpful = [each for each in suspects.helpful_mistakes(text, given, runtimes) if not _changes_the_text(each)]
    helpful.sort(key=lambda mistake: suspects.distance(text, given, (mistake,)))
    for mistake in helpful[:_MOST_SECOND_FAULTS]:
        texts = spelled_texts(tokenizer, suspects.variant((mistake,)).body(text) or [], given)
        if not texts.differ:
            continue
        guesses = chain(
            prompts.other_settings(texts.theirs),
            _rules_for_another_text(tokenizer, texts, prompts),
            edited_text_guesses(tokenizer, texts, prompts.advice_on(texts.theirs)),
        )
        guessed = suspects.guessed_account(text, given, guesses, known=(mistake,))
        if not guessed:
            continue
        # If the other text gives the ids by itself, only an unknown token can show that there is a second fault.
        if tokenizer.spec.fallback.unknown_id in given or suspects.variant(guessed).encode(text) != given:
            other_text, *at_the_ends = guessed
            yield (other_text, mistake, *at_the_ends)


def _changes_the_text(mistake: Mistake) -> bool:
    """A guess about the text would take in such a mistake, which then has nothing to show for itself."""
    return mistake.cause.code in ("other-text", "dropped-text")
