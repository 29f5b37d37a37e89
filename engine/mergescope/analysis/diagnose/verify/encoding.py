"""Tests a target's ids for texts: the survey, then the diagnosis, and what they come to."""

from collections.abc import Iterable, Iterator

from mergescope.analysis.diagnose.mistakes.departure import departure
from mergescope.analysis.diagnose.mistakes.ends import usual_ends
from mergescope.analysis.diagnose.mistakes.telling_texts import OBJECT_PROPERTIES
from mergescope.analysis.diagnose.mistakes.variant import NamedCause
from mergescope.analysis.diagnose.verify.affected import affected, locate
from mergescope.analysis.diagnose.verify.diagnosis import Diagnosis
from mergescope.analysis.diagnose.verify.result import Failure, Findings
from mergescope.analysis.diagnose.verify.session import Session
from mergescope.analysis.diagnose.verify.survey import Survey
from mergescope.analysis.diagnose.verify.targets.base import NoAnswer
from mergescope.analysis.diagnose.verify.targets.recorded import Recorded
from mergescope.analysis.diagnose.verify.vocabulary_texts import Covered, VocabularyCoverage
from mergescope.analysis.inputs import ids_of
from mergescope.display import counted
from mergescope.errors import MergescopeError
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.progress import Progress
from mergescope.report.prose import listed, quoted

_LEAST_DIAGNOSIS_SECONDS = 60.0
_MOST_CRASHES_SHOWN = 8
_VERBS = {"crash": "failed on", "hang": "hung on", "bad-reply": "gave no ids for"}
_ADVICE = {
    "crash": "Run it on that text in a debugger.",
    "hang": "Look for a loop that does not advance on that text. If it is only slow, allow it more time.",
    "bad-reply": "Print only ids, and anything else on standard error.",
}
_UNSTABLE = NamedCause(
    "unstable",
    None,
    "gave two different answers for one text",
    "Look for state that outlives a call: a cache with too short a key, a buffer that is not cleared, or dropout.",
)


def examine_live(
    file: Tokenizer, session: Session, corpus: Iterable[bytes] | None, seconds: float, progress: Progress | None
) -> Findings:
    """Test a target that can be asked anything."""
    findings = Findings()
    tokenizer = _with_usual_ends(file, session.greet(), findings)
    survey = Survey(tokenizer, session, progress)
    session.allow(seconds)
    survey.run(corpus)
    findings.cases = survey.cases
    findings.coverage += survey.coverage
    if session.ending is not None:
        if not survey.crashes.shortest:
            subject = f"The {session.target.noun} ({session.target.description})"
            raise MergescopeError(f"{subject} went away after {counted(session.calls, 'call')}: it {session.ending}.")
        findings.notes.append(f"Not every text was sent, since it then {session.ending}.")
    elif not survey.is_complete:
        reason = "it kept failing" if survey.crashes.are_too_many else "the limit on time or calls was reached"
        findings.notes.append(f"Not every text was sent, since {reason}.")
    if session.most_bytes < session.target.most_bytes:
        findings.notes.append(f"Long texts got no answer, so later ones were kept to {session.most_bytes:,} bytes.")

    session.allow(max(seconds, _LEAST_DIAGNOSIS_SECONDS))
    _add_crashes(tokenizer, survey.crashes.shortest, findings)
    wrong = sorted(_wrong_texts(tokenizer, session), key=len)
    second_answers = {text: session.ask_again(text) for text in wrong[:3]}
    changed = {text: ids for text, ids in second_answers.items() if ids is not None and ids != session.answers[text]}
    _diagnose(tokenizer, session, changed, findings)
    return findings


def examine_recorded(file: Tokenizer, session: Session, recorded: Recorded) -> Findings:
    """Judge answers that were given elsewhere."""
    findings = Findings(cases=recorded.count, notes=recorded.notes())
    for text, answer in recorded.answers.items():
        if isinstance(answer, NoAnswer):
            session.unanswered[text] = answer
        else:
            session.answers[text] = answer
    plain = (ids for text, ids in session.answers.items() if text[:1].isalnum() and text[-1:].isalnum())
    tokenizer = _with_usual_ends(file, next(plain, []), findings)

    vocabulary = VocabularyCoverage(tokenizer)
    judged = [text for text in session.answers if ids_of(tokenizer, text) is not None]
    for text in judged:
        vocabulary.record(text)
    if skipped := len(session.answers) - len(judged):
        findings.notes.append(f"{counted(skipped, 'text')} could not be judged, since the reference fails on them.")
    findings.coverage.append(Covered("Recorded cases", recorded.count - skipped, recorded.count))
    findings.coverage.append(vocabulary.covered())
    _add_crashes(tokenizer, session.unanswered, findings)
    _diagnose(tokenizer, session, dict(recorded.changeable), findings)
    return findings


def _with_usual_ends(file: Tokenizer, ids: list[int], findings: Findings) -> Tokenizer:
    tokenizer = usual_ends(file, ids)
    if tokenizer is not file:
        findings.notes.append("This file does not say whether to add BOS and EOS, so one of each counts as right.")
    return tokenizer


def _wrong_texts(tokenizer: Tokenizer, session: Session) -> Iterator[str]:
    for text, ids in session.answers.items():
        if ids_of(tokenizer, text, add_special=True) not in (None, ids):
            yield text


def _add_crashes(tokenizer: Tokenizer, unanswered: dict[str, NoAnswer], findings: Findings) -> None:
    texts = sorted(unanswered, key=len)[:_MOST_CRASHES_SHOWN]
    if not texts:
        return
    clauses = []
    for kind, verb in _VERBS.items():
        if names := [_name(text) for text in texts if unanswered[text].kind == kind]:
            clauses.append(f"{verb} {listed(dict.fromkeys(names), 3)}")
    cause = NamedCause("crash", None, listed(clauses), _advice(texts[0], unanswered[texts[0]]))
    findings.causes.append(cause)
    for text in texts:
        right = ids_of(tokenizer, text, add_special=True) or []
        findings.failures.append(Failure(text, None, right, None, f"It {unanswered[text].detail}.", cause))


def _advice(text: str, failure: NoAnswer) -> str:
    """`text` is the shortest that got no answer. Some point to one cause."""
    advice = _ADVICE[failure.kind]
    if text.strip() in OBJECT_PROPERTIES:
        return f"Every JavaScript object has a property of that name, so keep tokens and caches in a `Map`. {advice}"
    if text.isspace() and not text.isascii():
        return f"Such whitespace may be part of a token, so split the lines of merges only at U+0020. {advice}"
    return advice


def _name(text: str) -> str:
    return quoted(text) if len(text) < 40 else f"a text of {len(text.encode()):,} bytes"


def _diagnose(tokenizer: Tokenizer, session: Session, changed: dict[str, list[int]], findings: Findings) -> None:
    """`changed` has the second answer for each text that got two."""

    def failure(text: str, ids: list[int], cause: NamedCause) -> Failure:
        trace = tokenizer.trace(text)
        found = departure(tokenizer, trace, ids, cause.stage)
        return Failure(text, ids, trace.ids.tolist(), cause.stage or found.stage, found.sentence, cause)

    if changed:
        text = min(changed, key=len)
        answers = (session.answers[text], changed[text])
        wrong = next(ids for ids in answers if ids != ids_of(tokenizer, text, add_special=True))
        findings.causes.append(_UNSTABLE)
        findings.failures.append(failure(text, wrong, _UNSTABLE))
        return
    if next(_wrong_texts(tokenizer, session), None) is None:
        return

    diagnosis = Diagnosis(tokenizer, session)
    diagnosis.run()
    is_settled = not diagnosis.unexplained and not diagnosis.rivals
    named = findings.causes if is_settled else findings.suspects
    for mistake in diagnosis.mistakes:
        text = diagnosis.witnesses[mistake]
        is_wrong = session.answers[text] != ids_of(tokenizer, text, add_special=True)
        shown = [failure(text, session.answers[text], mistake.cause)] if is_wrong else []
        if mistake.cause.code in ("rounding", *session.target.habits):
            findings.tolerated += shown
        else:
            named.append(mistake.cause)
            findings.failures += shown
    for rival, text in diagnosis.rivals:
        clauses = listed(mistake.cause.clause for mistake in rival)
        findings.notes.append(f"It fits as well that it {clauses}. Its answer for {quoted(text)} would tell.")
    if diagnosis.unexplained:
        _add_unexplained(tokenizer, diagnosis, findings)


def _add_unexplained(tokenizer: Tokenizer, diagnosis: Diagnosis, findings: Findings) -> None:
    differences = diagnosis.differences()
    # Each failure is placed against the suspects' own encoding, so that it points at what they leave unexplained.
    nearest = differences.tokenizer
    wrong = [text for text in diagnosis.unexplained if differences.answers[text] != ids_of(tokenizer, text, True)]
    is_telling = all(ids_of(nearest, text, True) not in (None, differences.answers[text]) for text in wrong)
    places = locate(nearest if is_telling else tokenizer, wrong, differences)
    for text, found in zip(wrong, places, strict=True):
        right = ids_of(tokenizer, text, add_special=True) or []
        findings.failures.append(Failure(text, differences.answers[text], right, found.stage, found.sentence))
    stages = [found.stage for found in places]
    shortest = min(diagnosis.unexplained, key=lambda text: len(text.encode()))
    findings.affected = affected(tokenizer, differences, stages, shortest)
