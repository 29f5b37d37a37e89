"""Explains the ids that a program gave for one text."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from mergescope.analysis.diagnose.explain.guesses import added_token_guesses, other_runtimes
from mergescope.analysis.diagnose.explain.headline import (
    clauses,
    has_two_bos,
    has_two_eos,
    headline_of_causes,
    headline_of_right_ids,
    headline_without_a_cause,
)
from mergescope.analysis.diagnose.explain.ranking import likeliest_accounts
from mergescope.analysis.diagnose.explain.remarks import fault_in_the_files, notes_on_right_ids
from mergescope.analysis.diagnose.explain.rivals import Rival, causes_of, confirmation_of, rivals_of
from mergescope.analysis.diagnose.explain.whisper import lacks_task, with_chosen_task
from mergescope.analysis.diagnose.mistakes.departure import departure
from mergescope.analysis.diagnose.mistakes.ends import usual_ends
from mergescope.analysis.diagnose.mistakes.evidence import first_mismatch, id_rows
from mergescope.analysis.diagnose.mistakes.suspects import Suspects
from mergescope.analysis.diagnose.mistakes.variant import NamedCause, Stage, as_data
from mergescope.analysis.escapes import escape
from mergescope.analysis.inputs import ids_of, name_of, provenance_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading, Table, Tone
from mergescope.report.prose import quoted, spaced
from mergescope.report.provenance import Provenance

Verdict = Literal["right", "explained", "unexplained"]

TONES: dict[Verdict, Tone] = {"right": "good", "explained": "error", "unexplained": "warning"}
_FEW_TOKENS = 4
_SAME_TEXT = "These ids spell the right text in other tokens, which is no fault if a model generated them."
_SAME_TEXT_NOTE = (
    "A text has many spellings, and encoding gives only one. To keep a model's own, pass its ids on, and do not encode "
    "their text again."
)


@dataclass(frozen=True)
class Explanation(Report):
    verdict: Verdict
    summary: str
    text: str
    ids: list[int]
    right_ids: list[int]
    tokenizer: Tokenizer = field(repr=False)
    causes: tuple[NamedCause, ...] = ()  # The likeliest mistakes that together give exactly the ids.
    alternatives: tuple[NamedCause, ...] = ()  # The mistakes of `rivals` that are not among `causes`.
    rivals: tuple[Rival, ...] = ()
    stage: Stage | None = None  # Where the ids first go wrong.
    position: int | None = None  # Of the first wrong id, counting from 0.
    step: str | None = None  # What is wrong at that stage.
    notes: tuple[str, ...] = ()

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.summary, TONES[self.verdict], self.verdict.capitalize())
        yield from self.notes
        if self.position is not None:
            step = "" if self.step is None or self.step in self.summary else f" {self.step}"
            yield f"The first wrong id is at position {self.position:,}, counting from 0.{step}"
        rows = id_rows(self.tokenizer, self.right_ids, self.ids, "Your ids")
        yield Table(rows[:1] if self.verdict == "right" else rows)
        yield from dict.fromkeys(cause.advice for cause in self.causes)
        if self.rivals:
            yield Heading("What else fits, and how to tell")
            yield "Give your program each text below. `mergescope verify` does this by itself."
            headers = ("Or the program", "Try", "It then gives", "The likeliest gives")
            yield Table([_rival_row(rival) for rival in self.rivals], headers)

    def provenance(self) -> Provenance:
        typed = escape(as_data(self.text)).replace("\n", r"\n")
        return provenance_of("explain", self.tokenizer, "-e", "--", typed, str(self.ids))


def _rival_row(rival: Rival) -> tuple[str, ...]:
    return clauses(rival.causes), quoted(rival.text), spaced(rival.ids), spaced(rival.likeliest_ids)


def explain_ids(file: Tokenizer, text: str, given: list[int], from_llama_cpp: bool) -> Explanation:
    """`from_llama_cpp` says that the ids were printed by llama.cpp."""
    tokenizer = file if given == file.encode(as_data(text)).tolist() else usual_ends(file, given)
    tokenizer = _without_repeated_ends(with_chosen_task(tokenizer, given), text, given)
    trace = tokenizer.trace(as_data(text))
    right = trace.ids.tolist()
    notes = tuple(_notes(file, tokenizer, right, given))
    runtimes = list(other_runtimes(tokenizer))
    if given == right:
        summary = headline_of_right_ids(file, tokenizer, trace, runtimes) + fault_in_the_files(file, "encoding")
        notes += tuple(notes_on_right_ids(tokenizer, trace))
        return Explanation("right", summary, text, given, right, file, notes=notes)

    body = trace.ids[trace.causes != Cause.WRAP].tolist()
    suspects = Suspects(tokenizer, from_llama_cpp, list(added_token_guesses(tokenizer, text, body, given)))
    as_a_runtime = suspects.guessed_account(text, given, runtimes)
    accounts = likeliest_accounts(suspects, text, body, given, runtimes, as_a_runtime)
    causes = causes_of(accounts[0]) if accounts else ()
    rivals = tuple(rivals_of(suspects, accounts))
    others = (cause for rival in rivals for cause in rival.causes if cause not in causes)
    has_one_stage = len(causes) == 1 and causes[0].code != "other-runtime"
    known_stage = causes[0].stage if has_one_stage else None
    found = departure(tokenizer, trace, given, known_stage)

    if causes:
        runner_up = rivals[0].causes if rivals else ()
        confirmation = None if rivals else confirmation_of(suspects, accounts[0], text)
        notes += (confirmation,) if confirmation else ()
        summary = headline_of_causes(tokenizer, trace, causes, runner_up, found, bool(confirmation))
    else:
        summary = headline_without_a_cause(tokenizer, body, given, found)
    has_sure_cause = causes and (not rivals or known_stage != "merge")
    # A model seldom departs from the usual spelling in more than a few tokens.
    is_near = len(set(given) - set(right)) <= _FEW_TOKENS + len(given) // 10
    if found.unmerged and is_near and not has_sure_cause:
        summary = f"{_SAME_TEXT} {summary}"
        notes += (_SAME_TEXT_NOTE,)
    if as_a_runtime and as_a_runtime != accounts[0]:
        summary += f" It may simply have {as_a_runtime[0].cause.clause}."
    if fault := fault_in_the_files(file, "encoding"):
        notes += (f"The right ids here are only those that the files give.{fault}",)
    # Padding with an ordinary token looks like a fault in the text, which its cause has shown it not to be.
    is_misread = causes and all(cause.stage == "wrap" for cause in causes) and found.stage != "wrap"
    return Explanation(
        "explained" if causes else "unexplained",
        summary,
        text,
        given,
        right,
        file,
        causes=causes,
        alternatives=tuple(dict.fromkeys(others)),
        rivals=rivals,
        stage=known_stage or found.stage,
        position=first_mismatch(tokenizer, right, given).theirs.start,
        step=None if is_misread else found.sentence,
        notes=notes,
    )


def _without_repeated_ends(tokenizer: Tokenizer, text: str, given: list[int]) -> Tokenizer:
    """A finished prompt has its own BOS or EOS, and a program that adds no second one is right."""
    wrap = tokenizer.spec.wrap
    own = ids_of(tokenizer, as_data(text)) or []
    if _has_once(list(wrap.before), own, given):
        wrap = replace(wrap, before=())
    if _has_once(list(wrap.after[::-1]), own[::-1], given[::-1]):
        wrap = replace(wrap, after=())
    return tokenizer if wrap is tokenizer.spec.wrap else tokenizer.replace(wrap=wrap)


def _has_once(added: list[int], own: list[int], given: list[int]) -> bool:
    """Whether the text's own ids start with the token that is added, and the given ids do not repeat it."""
    return bool(added) and own[:1] == added[:1] and given[: len(added) + 1] != added + own[:1]


def _notes(file: Tokenizer, tokenizer: Tokenizer, right: list[int], given: list[int]) -> Iterator[str]:
    if len(tokenizer.spec.wrap.before) < len(file.spec.wrap.before):
        yield "The text has its own BOS, so it counts as right not to add another."
    elif len(tokenizer.spec.wrap.after) < len(file.spec.wrap.after):
        yield "The text has its own EOS, so it counts as right not to add another."
    elif lacks_task(file) and not lacks_task(tokenizer):
        yield "The files name no language and no task, so any choice of those counts as right."
    elif tokenizer is not file:
        yield "This file does not say whether to add BOS and EOS, so one of each counts as right."
    if has_two_bos(tokenizer, right):
        bos = name_of(tokenizer, right[0])
        yield (
            f"The text starts with {bos}, and the tokenizer adds another. Models are trained with one, and do worse "
            "with two. Take it out of the text, or encode without adding special tokens."
        )
    elif has_two_bos(tokenizer, given) and not has_two_bos(tokenizer, given[1:]):  # More of them are padding.
        yield "Your ids have BOS twice. Models are trained with one, and do worse with two."
    if has_two_eos(tokenizer, right):
        yield (
            f"The text ends with {name_of(tokenizer, right[-1])}, and the tokenizer adds another. Take it out of the "
            "text, or encode without adding special tokens."
        )
