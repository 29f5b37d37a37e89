"""Finds the mistakes that account for a target's answers, one at a time.

Each round shrinks an answer that is still unexplained, lists the mistakes that give it, and keeps the one that brings
the reference closest to all the answers. If several do equally well, the target is asked a text that separates them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from mergescope.analysis.diagnose.mistakes.separating import Separator
from mergescope.analysis.diagnose.mistakes.shrinking import shrink
from mergescope.analysis.diagnose.mistakes.suspects import Account, Suspects
from mergescope.analysis.diagnose.mistakes.telling_texts import GREETING
from mergescope.analysis.diagnose.mistakes.variant import Mistake
from mergescope.analysis.diagnose.verify.differences import Differences
from mergescope.analysis.diagnose.verify.learned import learned_mistakes
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.pipeline.tokenizer import Tokenizer

_MOST_MISTAKES = 8
_MOST_UNEXPLAINED = 8
_SHORT = 40
_SAMPLED_CHARACTERS = 60_000
_MOST_RIVALS = 8
_QUICK_CALL_SECONDS = 0.1
_MOST_GUESSED_FOR = 2
_LEAST_SHARE_MENDED = 0.7
_LEAST_IDS_MENDED_BY_A_GUESS = 200
_LEAST_ANSWERS_TO_LEARN_FROM = 30
_FRAMES = ("{0}{0}", "a{0}", "{0}a", " {0} ", "1{0}1", ".{0}.", "\n{0}\n", "the {0}s of")


class Diagnosis:
    """Call `run`, and then read `mistakes`. They account for every answer only if `unexplained` is empty."""

    def __init__(self, tokenizer: Tokenizer, session: Session) -> None:
        self._tokenizer = tokenizer
        self._session = session
        self._answers = session.answers
        self._suspects = Suspects(tokenizer, session.target.is_llama_cpp)
        self._separator = Separator(tokenizer)
        self._distances: dict[tuple[Account, str], int] = {}
        self._guesses: set[Mistake] = set()  # Those that were fitted to the answers.
        self.mistakes: Account = ()
        self.witnesses: dict[Mistake, str] = {}  # The shortest text that shows each mistake.
        self.rivals: list[tuple[Account, str]] = []  # Others that fit too, each with a text that would tell.
        self.unexplained: list[str] = []  # Shrunk texts that the mistakes do not account for.

    def run(self) -> None:
        while len(self.mistakes) < _MOST_MISTAKES and (differences := self.differences()).expected:
            if not self._explain_one_failure(differences):
                break
        if self._total(self.mistakes, self._answers):
            self._drop_doubtful_mistakes()
            self.unexplained = list(islice(self._new_witnesses(self.differences()), _MOST_UNEXPLAINED))
        else:
            self._drop_needless_mistakes()

    def _explain_one_failure(self, differences: Differences) -> bool:
        for number, witness in enumerate(islice(self._new_witnesses(differences), _MOST_UNEXPLAINED)):
            if not self._session.has_time:
                break
            # Guesses are slow, and come mostly from all the answers, so further witnesses would add little.
            if account := self._best_account(witness, may_guess=number < _MOST_GUESSED_FOR):
                self._adopt(account, witness)
                return True
        return False

    def differences(self) -> Differences:
        """What the mistakes found so far do not account for."""
        variant = self._suspects.variant(self.mistakes)
        wrong = [text for text in self._answers if self._distance(self.mistakes, text)]
        return Differences(variant, dict(self._answers), {text: variant.encode(text) or [] for text in wrong})

    def _distance(self, account: Account, text: str) -> int:
        """How far the ids with these mistakes are from the target's. 0 if they are equal."""
        if (account, text) not in self._distances:
            ours = self._suspects.variant(account).encode(text)
            theirs = self._answers[text]
            if ours is None and self._suspects.variant(()).encode(text) is None:
                ours = theirs  # The reference has no ids for this text, so no answer is wrong.
            self._distances[account, text] = _distance_between(ours or [], theirs)
        return self._distances[account, text]

    def _is_unexplained(self, text: str) -> bool:
        return self._session.ask(text) is not None and self._distance(self.mistakes, text) > 0

    def _new_witnesses(self, differences: Differences) -> Iterator[str]:
        """Shrunk texts that are still wrong, each unlike those before. The likeliest to be short come first."""
        places = [(text, range(len(text))) for text in differences.expected if len(text) <= _SHORT]
        places += [(text, span) for text, span in differences.spans if len(text) > _SHORT]
        places = places or [(text, range(len(text))) for text in differences.expected]

        def likely_size(place: tuple[str, range]) -> tuple[bool, bool, int]:
            """Texts that were sent alone come first, and the empty text last, since it shows little."""
            part = place[0][place[1].start : place[1].stop]
            return not part, len(place[0]) > _SHORT, len(part.encode()) + (not part.isprintable())

        found: list[str] = []
        tries = 0
        for text, span in sorted(places, key=likely_size):
            around = text[max(span.start - 1, 0) : span.stop + 1]
            if any(known in around for known in found if known):
                continue
            witness = shrink(text, self._is_unexplained, [span])
            if witness not in found:
                found.append(witness)
                yield witness
            tries += 1
            # A fault that needs a long text shows in every pack, and each of them is slow to shrink.
            is_long = len(witness) > _SHORT and self._session.is_open
            if is_long or tries > 2 * _MOST_UNEXPLAINED:
                return

    def _best_account(self, witness: str, may_guess: bool) -> Account | None:
        """A guess is preferred to a listed mistake only if it leaves nothing unexplained."""
        # One id cannot show an offset, so the greeting is always tried too.
        texts = [text for text in dict.fromkeys((witness, GREETING)) if self._is_unexplained(text)]
        found = [each for text in texts for each in self._suspects.accounts(text, self._answers[text], self.mistakes)]
        best = self._closest(list(dict.fromkeys(found)))
        is_complete = best and not self._total((*self.mistakes, *best[0]), self._answers)
        if may_guess and not is_complete and len(self._answers) >= _LEAST_ANSWERS_TO_LEARN_FROM:
            learned = self._closest(self._learned(witness))
            if learned and (not best or not self._total((*self.mistakes, *learned[0]), self._answers)):
                best = learned
        return self._winner(best) if best else None

    def _learned(self, witness: str) -> list[Account]:
        """The guesses that account for the witness."""
        taken = {mistake.group for mistake in self.mistakes}
        fitting: list[Account] = []
        for guess in learned_mistakes(self.differences(), witness):
            self._guesses.add(guess)
            together = (*self.mistakes, guess)
            if guess.group not in taken and not self._distance(together, witness):
                fitting.append((guess,))
            else:
                self._suspects.forget(together)
        return fitting

    def _closest(self, accounts: list[Account]) -> list[Account]:
        """Those that spoil no right answer and leave the least unexplained. A sample of the answers goes first."""
        by_length = sorted(self._answers, key=len)
        for texts in _sample(by_length), by_length:
            right = [text for text in texts if not self._distance(self.mistakes, text)]
            wrong = [text for text in texts if self._distance(self.mistakes, text)]
            totals = {}
            for account in accounts:
                together = (*self.mistakes, *account)
                if not any(self._distance(together, text) for text in right):
                    totals[account] = self._total(together, wrong)
                if self._guesses.intersection(account):
                    self._suspects.forget(together)
            least = min(totals.values(), default=0)
            accounts = [account for account, total in totals.items() if total == least][:_MOST_RIVALS]
        return accounts if least < self._total(self.mistakes, wrong) else []

    def _total(self, account: Account, texts: Iterable[str]) -> int:
        return sum(self._distance(account, text) for text in texts)

    def _winner(self, accounts: list[Account]) -> Account:
        """The likeliest of some accounts that fit equally well, unless the answer to a new text is against it."""
        winner = accounts[0]
        for rival in accounts[1:]:
            first = (*self.mistakes, *winner)
            second = (*self.mistakes, *rival)
            text = self._separator.text_between(self._suspects.variant(first), self._suspects.variant(second))
            if text is None:
                continue
            if self._session.ask(text) is None:
                self.rivals.append((rival, text))
            elif self._distance(second, text) < self._distance(first, text):
                winner = rival
        return winner

    def _adopt(self, account: Account, witness: str) -> None:
        """Add these mistakes, and note the text that shows them best."""
        before = self.mistakes
        self.mistakes = (*before, *account)
        # A mistake that was fitted to the answers must also predict some new ones.
        if len(witness) <= _SHORT:
            for frame in _FRAMES if self._session.quickest_call < _QUICK_CALL_SECONDS else ("a{0} {0}{0}.",):
                self._session.ask(frame.format(witness))
        mended = [text for text in self._answers if self._distance(self.mistakes, text) < self._distance(before, text)]
        shortest = witness if witness in mended or not mended else min(mended, key=lambda text: (not text, len(text)))
        self.witnesses.update(dict.fromkeys(account, shortest))

    def _drop_doubtful_mistakes(self) -> None:
        """With some answers unexplained, a mistake stays a suspect only if nearly all that it changes comes right."""
        texts = _sample(sorted(self._answers, key=len))
        kept: Account = ()
        for mistake in self.mistakes:
            before = self._suspects.variant(kept)
            after = self._suspects.variant((*kept, mistake))
            changed = sum(_distance_between(before.encode(text) or [], after.encode(text) or []) for text in texts)
            gained = self._total(kept, texts) - self._total((*kept, mistake), texts)
            is_too_narrow = mistake in self._guesses and gained < _LEAST_IDS_MENDED_BY_A_GUESS
            # A wrong split looks like lost merges on whichever answers the guess was fitted to.
            may_be_a_split = mistake in self._guesses and mistake.cause.code == "lost-merges"
            if not is_too_narrow and not may_be_a_split and gained >= _LEAST_SHARE_MENDED * changed:
                kept = (*kept, mistake)
        self.mistakes = kept
        self.rivals = []

    def _drop_needless_mistakes(self) -> None:
        """A later, wider mistake may cover all that an earlier one did."""
        for mistake in self.mistakes[:-1]:
            others = tuple(other for other in self.mistakes if other is not mistake)
            if not any(self._distance(others, text) for text in sorted(self._answers, key=len)):
                self.mistakes = others


def _distance_between(ours: list[int], theirs: list[int]) -> int:
    """How many ids one list has and the other lacks, and at least 1 unless the two are equal."""
    if ours == theirs:
        return 0
    surplus = Counter(ours)
    surplus.subtract(theirs)
    return max(sum(map(abs, surplus.values())), 1)


def _sample(by_length: list[str]) -> list[str]:
    """The short texts, and an even share of the long ones."""
    step = sum(map(len, by_length)) // _SAMPLED_CHARACTERS + 1
    return [text for at, text in enumerate(by_length) if len(text) <= _SHORT or at % step == 0]
