"""Tests a running server, a program or a function against a tokenizer, and names its bug.

`survey` sends texts drawn from the spec, `diagnosis` finds the mistakes that account for the answers, and `serving`
tests what only servers offer. `targets/` has one class for each kind of thing that can be tested.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

from mergescope import limits
from mergescope.analysis.diagnose.explain.guesses import other_runtimes
from mergescope.analysis.diagnose.mistakes.variant import Variant
from mergescope.analysis.diagnose.verify.case_files import Vectors, vectors
from mergescope.analysis.diagnose.verify.encoding import examine_live, examine_recorded
from mergescope.analysis.diagnose.verify.result import Failure, Findings, Verification
from mergescope.analysis.diagnose.verify.serving import check_bare_ids, check_chat, check_decoding
from mergescope.analysis.diagnose.verify.session import START_FACTOR, Session
from mergescope.analysis.diagnose.verify.targets.base import Function, NoAnswer, TooLong, VerifyTarget
from mergescope.analysis.diagnose.verify.targets.programs import LineByLine, ProcessPerText
from mergescope.analysis.diagnose.verify.targets.recorded import Cases, Recorded
from mergescope.analysis.diagnose.verify.targets.servers import TestedServer, connect
from mergescope.analysis.diagnose.verify.vocabulary_texts import MERGES, TOKENS
from mergescope.analysis.inputs import Loadable, opened
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report.prose import listed, quoted

__all__ = ["Failure", "Vectors", "Verification", "vectors", "verify"]

Program = Callable[[str], Any] | Sequence[str | os.PathLike[str]]


def verify(
    source: Loadable,
    program: Program | None = None,
    *,
    lines: bool = False,
    url: str | None = None,
    model: str | None = None,
    cases: Cases | None = None,
    corpus: Iterable[bytes] | None = None,
    timeout: float = limits.VERIFY_REPLY_SECONDS,
    seconds: float = limits.VERIFY_SECONDS,
    progress: Progress | None = None,
) -> Verification:
    """Test one of `program`, `url` and `cases` against `source`, a tokenizer or anything that `load` takes.

    `program` is a function from a text to its ids, or a command as a list of words. A command is started for each
    text, which it gets on standard input or in place of `{}`. With `lines` it is started once, and gets a JSON string
    on each line. `url` is a server's address, and `model` picks one of its models. `cases` is a file, or a list, of
    recorded `{"text": ..., "ids": ...}`.

    The documents of `corpus` are tested too. `timeout` is the wait for one answer, and no new texts are tried after
    `seconds`. Returns a report whose `verdict` is "agrees" or "differs", with `causes` and `failures`.
    """
    if [program, url, cases].count(None) != 2:
        raise MergescopeError("Give one thing to test: a program, a server's address, or recorded cases.")
    if lines and (program is None or callable(program)):
        raise MergescopeError("Reading line by line applies only to a program.")
    if model is not None and url is None:
        raise MergescopeError("A model's name applies only to a server.")
    if corpus is not None and cases is not None:
        raise MergescopeError("Recorded cases cannot be asked about a corpus. Add it to the vectors instead.")
    if not (0 < timeout < 1e6 and 0 < seconds < 1e6):
        raise MergescopeError("A time must be more than 0 seconds, and less than a million.")
    tokenizer = opened(source)
    if tokenizer.refusal:
        raise MergescopeError(tokenizer.refusal)

    target: VerifyTarget
    if url is not None:
        target = connect(url, model or _ollama_name(tokenizer), timeout)
    elif cases is not None:
        target = Recorded(cases)
    else:
        target = _as_target(program, lines, timeout)
    with closing(target):
        session = Session(target, timeout)
        if isinstance(target, Recorded):
            session.allow(seconds)
            findings = examine_recorded(tokenizer, session, target)
        elif isinstance(target, TestedServer):
            findings = _examine_server(tokenizer, target, session, corpus, seconds, progress)
        else:
            findings = examine_live(tokenizer, session, corpus, seconds, progress)
    return _verification(tokenizer, session, findings)


def _ollama_name(tokenizer: Tokenizer) -> str | None:
    source = tokenizer.spec.about.source or ""
    return source.removeprefix("ollama:") if source.startswith("ollama:") else None


def _as_target(program: Program | None, lines: bool, timeout: float) -> VerifyTarget:
    if callable(program):
        return Function(program)
    if isinstance(program, str | os.PathLike) or not program:
        raise MergescopeError('Give the program as a list of words, such as ["./tokenize", "-q"], or a server as url=.')
    command = [os.fspath(word) for word in program]
    return LineByLine(command, START_FACTOR * timeout) if lines else ProcessPerText(command)


def _examine_server(
    tokenizer: Tokenizer,
    server: TestedServer,
    session: Session,
    corpus: Iterable[bytes] | None,
    seconds: float,
    progress: Progress | None,
) -> Findings:
    if server.tokenizes:
        findings = examine_live(tokenizer, session, corpus, seconds, progress)
        checks = {"special tokens": check_bare_ids, "decoding": check_decoding, "chat prompts": check_chat}
    else:
        findings = Findings(notes=[f"{server.product} shows neither ids nor decoding, so only prompts were tested."])
        checks = {"chat prompts": check_chat}
        session.timeout *= START_FACTOR  # It loads the model on the first request.
    session.allow(seconds)
    for name, check in checks.items():
        try:
            if session.is_open:
                check(tokenizer, server, session, findings)
        except NoAnswer as failure:
            findings.notes.append(f"The test of {name} could not be finished: the server {failure.detail}.")
        except TooLong:
            findings.notes.append(f"The test of {name} could not be finished: the server takes only shorter texts.")
    if not findings.cases:
        raise MergescopeError(f"Nothing could be tested on {server.description}. {' '.join(findings.notes)}")
    return findings


def _verification(tokenizer: Tokenizer, session: Session, findings: Findings) -> Verification:
    # The empty text shows little, so it comes after other short ones.
    failures = sorted(findings.failures, key=lambda each: (each.printed is not None, len(each.text.encode()) or 8))
    target = session.target
    for refused in tokenizer.spec.special.refused:
        findings.notes.append(f"No text with {quoted(refused.text)} was sent, since its right ids are not known here.")
    findings.notes += _runtimes_that_agree(tokenizer, failures)
    return Verification(
        verdict="differs" if failures else "agrees",
        summary=_summary(target.noun, findings, failures, can_be_a_split=bool(tokenizer.spec.split)),
        target=target.description,
        cases=findings.cases,
        calls=session.calls,
        causes=findings.causes,
        suspects=findings.suspects,
        failures=failures,
        tolerated=findings.tolerated,
        affected=findings.affected,
        coverage=findings.coverage,
        notes=findings.notes,
        tokenizer=tokenizer,
        arguments=target.arguments,
    )


def _runtimes_that_agree(tokenizer: Tokenizer, failures: list[Failure]) -> list[str]:
    """A note if the target gives the ids of another program that reads the same files."""
    wrong = [failure for failure in failures if failure.ids is not None and failure.printed is None]
    right = Variant.right(tokenizer)
    for mistake in other_runtimes(tokenizer) if wrong else ():
        other = mistake.apply(right)
        if all(other.encode(failure.text) == failure.ids for failure in wrong):
            return [f"Each wrong answer shown is that of a program that {mistake.cause.clause}. See `--runtime`."]
    return []


def _summary(noun: str, findings: Findings, failures: list[Failure], can_be_a_split: bool) -> str:
    if not failures:
        exception = ", apart from differences that belong to its runtime" if findings.tolerated else ""
        summary = f"The {noun} gave the right answer in all {counted(findings.cases, 'case')}{exception}."
        for covered in findings.coverage:
            if covered.what in (MERGES, TOKENS):
                share = "all" if covered.tested == covered.total else f"{covered.tested:,} of the"
                summary += f" They cover {share} {covered.total:,} {covered.what.lower()}."
        return summary
    sentences = []
    if findings.causes:
        sentences.append(f"The {noun} {listed(cause.clause for cause in findings.causes)}.")
    if unexplained := [failure for failure in failures if failure.cause is None]:
        stages = list(dict.fromkeys(str(failure.stage) for failure in unexplained))
        if stages == ["merge"] and can_be_a_split:
            stages.append("split")  # From outside, a chunk that ends early looks just like a merge that is missed.
        subject = "It also goes" if findings.causes else f"The {noun} goes"
        example = quoted(unexplained[0].text, 40)
        sentences.append(
            f"{subject} wrong at the {' or '.join(stages[:2])} stage, as on {example}, by no known mistake."
        )
    elif findings.suspects:
        clauses = listed(cause.clause for cause in findings.suspects)
        sentences.append(f"Several mistakes fit the answers. Most likely, the {noun} {clauses}.")
    return " ".join(sentences)
