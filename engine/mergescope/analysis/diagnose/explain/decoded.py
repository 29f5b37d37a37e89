"""Explains the text that a program printed for some ids."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mergescope.analysis.diagnose.explain.encoded import TONES, Verdict
from mergescope.analysis.diagnose.explain.headline import clauses
from mergescope.analysis.diagnose.explain.remarks import fault_in_the_files
from mergescope.analysis.diagnose.explain.right_text import first_difference, why_right, without_special
from mergescope.analysis.diagnose.mistakes.decoding.accounts import (
    cause_in_some_tokens,
    decoding_accounts,
    repeating_cause,
    sign_of_a_shift,
)
from mergescope.analysis.diagnose.mistakes.decoding.style import DecodingStyle
from mergescope.analysis.diagnose.mistakes.evidence import text_rows
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.analysis.escapes import escape
from mergescope.analysis.inputs import chips_of, ids_of, provenance_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table
from mergescope.report.prose import parting, quoted
from mergescope.report.provenance import Provenance
from mergescope.spec import Kind, LongestMatch

# Texts whose ids tell the ways of decoding apart.
_TELLING_TEXTS = (" a b", "a b ", "a , b", "a\nb", "é 🦙", "unbelievably", "a  b")
_MOST_RIVALS = 4
_SHOWN = 40


@dataclass(frozen=True)
class DecodingExplanation(Report):
    verdict: Verdict
    summary: str
    ids: list[int]
    decoded: str  # What the program printed.
    right_text: str
    tokenizer: Tokenizer = field(repr=False)
    causes: tuple[NamedCause, ...] = ()  # The likeliest mistakes that together give exactly the text.
    alternatives: tuple[NamedCause, ...] = ()  # Other mistakes that give it too.
    position: int | None = None  # Of the first wrong character, counting from 0.
    notes: tuple[str, ...] = ()

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, TONES[self.verdict], self.verdict.capitalize())
        if self.position is not None:
            yield f"The first wrong character is at position {self.position:,}, counting from 0."
        rows = text_rows(self.right_text, self.decoded, "Your text")
        if self.decoded == self.right_text:
            rows[1] = ("Tokens", chips_of(self.tokenizer, self.ids[:_SHOWN]))
        yield Table(rows)
        yield from dict.fromkeys(cause.advice for cause in self.causes)
        yield from self.notes

    def provenance(self) -> Provenance:
        typed = escape(self.decoded.encode()).replace("\n", r"\n")
        return provenance_of("explain", self.tokenizer, "-e", f"--decoded={typed}", str(self.ids))


def explain_decoded(tokenizer: Tokenizer, ids: list[int], decoded: str) -> DecodingExplanation:
    right = tokenizer.decode(ids)
    if summary := why_right(tokenizer, ids, right, decoded):
        return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)

    # Leaving out special tokens is no fault, so the first wrong character is looked for with and without them.
    texts = ((ids, right), (without_special(tokenizer, ids), tokenizer.decode(ids, skip_special=True)))
    differing = [entry for entry in texts if entry[1] != decoded]
    near_ids, near_text = min(differing, key=lambda entry: len(parting(entry[1], decoded)[0]))
    position = parting(near_text, decoded)[0].start
    accounts = decoding_accounts(tokenizer, [(ids, decoded)])
    if not accounts:
        difference = first_difference(tokenizer, near_ids, near_text, decoded)
        if cause := cause_in_some_tokens(tokenizer, ids, decoded) or repeating_cause(right, decoded):
            summary = f"The program {cause.clause}. {difference}"
            return DecodingExplanation(
                "explained", summary, ids, decoded, right, tokenizer, (cause,), position=position
            )
        hint = sign_of_a_shift(tokenizer, ids, decoded) or difference
        summary = f"No known mistake gives exactly this text. {hint}"
        character = near_text[position : position + 1]
        if decoded.startswith("\ufffd", position) and _spans_tokens(tokenizer, ids, character):
            summary += " That character spans several tokens, and may have been printed before all had come."
        summary += fault_in_the_files(tokenizer, "decoding")
        return DecodingExplanation("unexplained", summary, ids, decoded, right, tokenizer, position=position)

    likeliest, style = accounts[0]
    # Most programs leave special tokens out on purpose.
    causes = tuple(cause for cause in likeliest if cause.code != "special-skipped") or likeliest
    if isinstance(tokenizer.spec.model, LongestMatch) and style.beside_added == "one space around":
        # WordPiece's decoders treat `[SEP]` as a word.
        causes = tuple(cause for cause in causes if cause.code != "added-token-spaces")
        if not causes:
            summary = "This is the right text, with the special tokens set apart as words."
            return DecodingExplanation("right", summary, ids, decoded, right, tokenizer)
    alternatives = []
    notes = []
    for other_causes, other_style in accounts[1 : 1 + _MOST_RIVALS]:
        if note := _how_to_tell(tokenizer, style, other_style, other_causes):
            alternatives += [cause for cause in other_causes if cause not in likeliest]
            notes.append(note)
    if style.tidy and tokenizer.spec.decoding.clean_spaces:
        notes.append(f"The tokenizer's own settings make {tokenizer.spec.about.runtime} tidy spaces in this way.")
    summary = f"The program {clauses(causes)}. That gives exactly this text."
    if alternatives:
        summary = f"Several mistakes give exactly this text. Most likely, the program {clauses(causes)}."
    return DecodingExplanation(
        "explained", summary, ids, decoded, right, tokenizer, causes, tuple(alternatives), position, tuple(notes)
    )


def _spans_tokens(tokenizer: Tokenizer, ids: list[int], character: str) -> bool:
    return not any(character.encode() in tokenizer.token_bytes(token_id) for token_id in set(ids))


def _how_to_tell(
    tokenizer: Tokenizer, likeliest: DecodingStyle, rival: DecodingStyle, causes: tuple[NamedCause, ...]
) -> str | None:
    for ids in _telling_ids(tokenizer):
        theirs = rival.decode(tokenizer, ids)
        ours = likeliest.decode(tokenizer, ids)
        if theirs != ours:
            return f"Or it {clauses(causes)}. Then it decodes {ids} as {quoted(theirs)}, and not as {quoted(ours)}."
    return None


def _telling_ids(tokenizer: Tokenizer) -> Iterator[list[int]]:
    for text in _TELLING_TEXTS:
        yield ids_of(tokenizer, text) or []
    # A buffer that is too small loses the longest ordinary token.
    vocabulary = tokenizer.spec.vocabulary
    yield [int((vocabulary.contents.lengths * (vocabulary.kinds == Kind.NORMAL)).argmax())]
    yield [tokenizer.vocab_size - 1]
