"""Sends a target the texts that its tokenizer calls for, packed into few calls, and counts what was covered."""

import random
from collections import deque
from collections.abc import Iterable, Iterator

from mergescope import limits
from mergescope.analysis.diagnose.mistakes import telling_texts
from mergescope.analysis.diagnose.verify.crashes import Crashes
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.analysis.diagnose.verify.vocabulary_texts import SEPARATOR, Covered, VocabularyCoverage
from mergescope.analysis.inputs import ids_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.unicode.database import assigned, code_points

_SEED = 0
_RANDOM_TEXTS = 1500
_FULLY_TESTED_ADDED_TOKENS = 40
_ESSENTIAL_EDGES = 8
# One character, repeated. Longer runs overflow the stack of some servers, which a test should not risk.
_RUN_LENGTHS = (99, 100, 101, 201, 300, 600, 1100)
_LONGEST_TEXT_BYTES = 70_000
_SLOW_CALL_SECONDS = 0.5
_CORPUS_PART = 2000


class Survey:
    """With `sample`, each large group of texts is cut down to about that many."""

    def __init__(
        self, tokenizer: Tokenizer, session: Session, progress: Progress | None, sample: int | None = None
    ) -> None:
        self._tokenizer = tokenizer
        self._session = session
        self._progress = progress
        self._sample = sample
        self._random = random.Random(_SEED)
        self._vocabulary = VocabularyCoverage(tokenizer, self._usable)
        versions = [telling_texts.unicode_version(tokenizer.spec), session.target.unicode or "18.0"]
        self._unicode = min(versions, key=float)
        self._known_characters = assigned(self._unicode)
        self._expected_cases = 15_000 + 2 * tokenizer.vocab_size
        self.crashes = Crashes(session)
        self.coverage: list[Covered] = []
        self.cases = 0
        self.is_complete = True

    def run(self, corpus: Iterable[bytes] | None = None) -> None:
        """The texts that find most bugs go first, in case the time runs out."""
        spec = self._tokenizer.spec
        self._alone("Starts and ends of a text", telling_texts.EDGES[:_ESSENTIAL_EDGES])
        self._group("Ordinary and tricky sentences", telling_texts.ordinary_texts(), whole=True)
        self._group("Branches of the split", telling_texts.split_cases(), whole=True)
        self._added_tokens()
        self._group("Bytes", telling_texts.each_byte(), whole=True)
        self._group("Ties and runs", [*telling_texts.runs(), *self._vocabulary.tie_texts()], SEPARATOR)
        self._group("Borders of character classes", telling_texts.class_borders(spec, self._unicode))
        self._group("Characters that normalizers change", telling_texts.normalizer_cases(spec))
        self._long_texts()
        if corpus is not None:
            self._corpus(corpus)
        self._tokens_and_merges()
        self._group("Random texts", self._random_texts())
        self._alone("Unusual starts and ends", telling_texts.EDGES[_ESSENTIAL_EDGES:])

    def _alone(self, name: str, texts: Iterable[str]) -> None:
        """Each of these costs a call."""
        usable = self._usable(texts)
        self.coverage.append(Covered(name, sum(map(self._send_alone, usable)), len(usable)))

    def _added_tokens(self) -> None:
        tokens = telling_texts.added_token_texts(self._tokenizer.spec)
        if not tokens:
            return
        chosen = set(self._sampled(tokens, _FULLY_TESTED_ADDED_TOKENS // (4 if self._sample else 1)))
        chosen.update(token.text.decode(errors="replace") for token in self._tokenizer.spec.special.tokens[:3])
        texts = []
        for token in tokens:
            contexts = telling_texts.in_and_out_of_context(token)
            texts += contexts if token in chosen else contexts[:2]
        # Some programs add BOS or EOS only to a text that lacks it.
        wrap = self._tokenizer.spec.wrap
        own_ends = [f"{self._tokenizer.id_to_token(token_id)}a" for token_id in wrap.before[:1]]
        own_ends += [f"a{self._tokenizer.id_to_token(token_id)}" for token_id in wrap.after[-1:]]
        for text in self._usable(dict.fromkeys([tokens[0], f"{tokens[0]}a", f"a{tokens[-1]}", *own_ends])):
            self._send_alone(text)
        self._group("Added tokens in and out of context", texts)

    def _long_texts(self) -> None:
        runs = self._usable(unit * length for length in _RUN_LENGTHS for unit in "a 1.")
        self._group("Long runs of one character", runs[: 16 if self._sample else None], SEPARATOR, whole=True)
        sentence = "The quick brown fox, number 42, jumps over the lazy dog. "
        longest = 0
        size = 1100
        while size <= (5000 if self._sample else _LONGEST_TEXT_BYTES + 1000) and size <= self._session.most_bytes:
            if not self._send_alone((sentence * size)[:size]):
                break
            longest = size
            if self._session.last_call > _SLOW_CALL_SECONDS + self._session.quickest_call:
                break
            size *= 2
        self.coverage.append(Covered("Bytes in the longest text", longest, longest))

    def _corpus(self, corpus: Iterable[bytes]) -> None:
        parts = []
        size = 0
        for document in corpus:
            text = document.decode(errors="replace")
            parts += [text[at : at + _CORPUS_PART] for at in range(0, len(text), _CORPUS_PART)]
            size += len(document)
            if size > limits.MAX_VERIFIED_BYTES:
                break
        self._expected_cases += len(parts)
        name = "Your corpus" if size <= limits.MAX_VERIFIED_BYTES else f"The first {size >> 20} MB of your corpus"
        tested = self._send_packed([part for part in parts if ids_of(self._tokenizer, part) is not None], SEPARATOR)
        self.coverage.append(Covered(f"{name}, in parts", tested, len(parts)))

    def _tokens_and_merges(self) -> None:
        texts = self._vocabulary.token_texts()
        self._random.shuffle(texts)  # A run that is cut short then covers all ranks evenly.
        if self._sample:
            texts = [*self._vocabulary.landmark_texts(self._sample // 8), *texts[: 3 * self._sample]]
        self._group("Tokens, each as a text", texts, SEPARATOR, whole=True)
        if not self._sample:
            for texts in self._vocabulary.rounds():
                if not self._session.is_open or self.crashes.are_too_many:
                    break
                self._send_packed(texts, SEPARATOR)
        self.coverage.append(self._vocabulary.covered())

    def _random_texts(self) -> list[str]:
        """Tokens, spaces and signs that meet in ways that nobody planned."""
        tokens = self._sampled(self._vocabulary.token_texts(), 5000) or ["a"]
        added = telling_texts.added_token_texts(self._tokenizer.spec)[:20] or ["a"]
        pools = [tokens, list(" \n\t\r'.,-_0123456789"), added, list("é中🙂\u0301\u00a0ßЖ")]
        return [
            "".join(self._random.choice(pool) for pool in self._random.choices(pools, (10, 8, 0.5, 1), k=8))
            for _ in range(self._sample // 4 if self._sample else _RANDOM_TEXTS)
        ]

    def _group(self, name: str, texts: list[str], separator: str = " ", whole: bool = False) -> None:
        """`whole` keeps the group from being sampled."""
        usable = self._usable(texts)
        chosen = usable if whole or not self._sample else self._sampled(usable, self._sample)
        if usable:
            self.coverage.append(Covered(name, self._send_packed(chosen, separator), len(usable)))

    def _sampled(self, texts: list[str], count: int) -> list[str]:
        places = self._random.sample(range(len(texts)), min(count, len(texts)))
        return [texts[place] for place in sorted(places)]

    def _usable(self, texts: Iterable[str]) -> list[str]:
        """Those that the target can be given, without characters on whose class two right programs may disagree."""
        texts = list(texts)
        present = code_points("".join(texts))
        too_new = set(map(chr, present[~self._known_characters.holds(present)].tolist()))
        texts = [text for text in texts if too_new.isdisjoint(text) and self._session.target.accepts(text)]
        if ids_of(self._tokenizer, "".join(texts).replace("\0", "")) is None:
            return [text for text in texts if ids_of(self._tokenizer, text) is not None]
        return texts

    def _send_alone(self, text: str) -> bool:
        if self.crashes.are_too_many or self.crashes.would_repeat(text):
            return False
        if self._session.ask(text) is None:
            self._after_no_answer(text)
            return False
        self._vocabulary.record(text)
        self.cases += 1
        return True

    def _send_packed(self, texts: list[str], separator: str) -> int:
        """Returns how many of the texts were answered."""
        if ids_of(self._tokenizer, separator) is None:
            separator = ""
        # A program in C stops at a NUL, and would never see the rest of a pack.
        answered = sum(self._send_alone(text) for text in texts if "\0" in text)
        pending = deque(text for text in texts if "\0" not in text)
        while pending and self._session.is_open and not self.crashes.are_too_many:
            if not (pack := list(self._next_pack(pending))):
                continue
            joined = separator.join(pack)
            if self._session.ask_pack(joined) is None:
                if self._after_no_answer(joined) and len(pack) > 1:
                    pending.extendleft(reversed(pack))
                continue
            self._vocabulary.record(joined)
            answered += len(pack)
            self.cases += len(pack)
            if self._progress:
                self._progress(min(self.cases, self._expected_cases), self._expected_cases)
        if pending:
            self.is_complete = False
        return answered

    def _next_pack(self, pending: deque[str]) -> Iterator[str]:
        room = self._session.pack_bytes
        while pending:
            size = len(pending[0].encode()) + 1
            if size > room and room < self._session.pack_bytes:
                return
            text = pending.popleft()
            if size <= self._session.most_bytes and not self.crashes.would_repeat(text):
                room -= size
                yield text

    def _after_no_answer(self, text: str) -> bool:
        """Returns whether something was learned that will keep the same from happening again."""
        if text in self._session.unanswered:
            self.crashes.investigate(text)
            return True
        return len(text.encode()) > self._session.most_bytes
