"""The first sentences of a report on some ids."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

from mergescope.analysis.diagnose.explain.other_text import sign_of_another_vocabulary, without_ends
from mergescope.analysis.diagnose.explain.prompts import Prompts
from mergescope.analysis.diagnose.explain.surprises import damage, surprises
from mergescope.analysis.diagnose.explain.whisper import missing_task
from mergescope.analysis.diagnose.mistakes.departure import Departure
from mergescope.analysis.diagnose.mistakes.variant import Mistake, NamedCause, Stage, Variant
from mergescope.analysis.inputs import as_text, ids_of
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Trace
from mergescope.report.prose import listed, parting, quoted
from mergescope.spec import TRANSFORMERS_VERSIONS

_MOST_SURPRISES = 2
_MOST_CUTS = 8
_SHOWN = 30
_STAGE_NAMES: dict[Stage, str] = {
    "special": "in finding added tokens",
    "normalize": "before the text is split",
    "split": "in splitting",
    "merge": "in turning chunks into tokens",
    "wrap": "at one end",
}


def headline_of_right_ids(file: Tokenizer, tokenizer: Tokenizer, trace: Trace, runtimes: Sequence[Mistake]) -> str:
    """Someone who asks about right ids may be surprised by the tokenizer itself, or expect another runtime's.

    `tokenizer` is the file's, with the BOS and EOS that count as right for this text.
    """
    text = as_text(trace.data)
    prompts = Prompts(tokenizer, text)
    found = chain(missing_task(tokenizer), prompts.departures(), surprises(tokenizer, trace))
    remarks = list(islice(found, _MOST_SURPRISES))
    if has_two_bos(tokenizer, trace.ids.tolist()):
        remarks.insert(0, "BOS is there twice")
    if has_two_eos(tokenizer, trace.ids.tolist()):
        remarks.insert(0, "the closing token is there twice")
    sentences = [f"These are the right ids, but {remarks[0]}." if remarks else "These are the right ids."]
    sentences += [f"Also, {remark}." for remark in remarks[1:]]

    right = Variant.right(tokenizer)
    right_body = right.body(text)
    right_ids = [each.wrapped(right_body or []) for each in (right, Variant.right(file))]
    for mistake in runtimes:
        other = mistake.apply(right)
        body = other.body(text)
        # Other programs leave BOS and EOS to their caller, so only the text's own ids count for them.
        is_version = other.tokenizer.spec.about.runtime in TRANSFORMERS_VERSIONS
        if body is not None and (body != right_body or (is_version and other.wrapped(body) not in right_ids)):
            sentences.append(f"A program that had {mistake.cause.clause} would give other ids.")
            break
    return " ".join(sentences)


def headline_of_causes(
    tokenizer: Tokenizer,
    trace: Trace,
    causes: Sequence[NamedCause],
    runner_up: Sequence[NamedCause],
    found: Departure,
    is_thin: bool,
) -> str:
    """`runner_up` is the next likeliest account, if there is one. `is_thin` says that few ids bear the causes out."""
    if causes[0].code == "other-runtime" and not runner_up:
        return f"The program {causes[0].clause}. {found.sentence}"
    if all(cause.code == "fixed-length" for cause in causes):
        return f"The file causes this. The program {clauses(causes)}."

    # What happened at the ends is often meant, so it comes last.
    in_the_text = [cause for cause in causes if cause.stage != "wrap"]
    main = in_the_text or causes
    at_the_ends = [cause for cause in causes if cause not in main]
    also = f" It also {clauses(at_the_ends)}." if at_the_ends else ""
    if runner_up:
        headline = f"Several mistakes give exactly these ids. Most likely, the program {clauses(main)}."
        instead = [cause for cause in runner_up if cause not in causes] or runner_up
        shares_a_cause = any(cause in main for cause in runner_up)
        headline += f" Or{', for one of these,' if shares_a_cause else ''} it {clauses(instead)}."
        headline += also.replace("It also", "Either way, it also")
    elif is_thin:
        headline = f"The program may have made this mistake: it {clauses(main)}.{also} That gives exactly these ids, "
        headline += "but other mistakes could do the same."
    else:
        headline = f"The program {clauses(main)}.{also} That gives exactly these ids."
    remark = next(damage(tokenizer, trace), None)
    if remark and not in_the_text:
        return f"The text's own ids are right, but {remark}. {headline}"
    return f"{headline} Even in the right ids, {remark}." if remark else headline


def headline_without_a_cause(tokenizer: Tokenizer, body: list[int], given: list[int], found: Departure) -> str:
    if body and not without_ends(tokenizer, given):
        return (
            "The program gave no ids for the text, so they cannot show where it goes wrong. One of its steps may have "
            "returned nothing. `mergescope verify` finds the shortest text on which that happens."
        )
    if sign := sign_of_another_vocabulary(tokenizer, body, given):
        return f"These ids seem to come from another tokenizer's vocabulary: {sign}."
    # A cut inside a chunk may come from the split or from merging.
    where = "in splitting or merging" if found.unmerged else _STAGE_NAMES[found.stage]
    if found.unmerged and (start := _first_of_two_parts(tokenizer, body, given)):
        cut = quoted(start[-_SHOWN:])
        return f"They are the right ids for the text in two parts, cut after {cut}, as if each were encoded by itself."
    return f"No known mistake gives these ids, which go wrong {where}. {found.sentence}"


def _first_of_two_parts(tokenizer: Tokenizer, body: list[int], given: list[int]) -> bytes:
    """What comes before the one extra cut that gives these ids. It is empty if no single cut does."""
    theirs = without_ends(tokenizer, given)
    for place in parting(body, theirs)[1][1:_MOST_CUTS]:
        parts = [tokenizer.decode_bytes(ids) for ids in (theirs[:place], theirs[place:])]
        if [ids_of(tokenizer, part) for part in parts] == [theirs[:place], theirs[place:]]:
            return parts[0]
    return b""


def clauses(causes: Iterable[NamedCause]) -> str:
    """A clause that ends in an aside needs a comma before the next."""
    parts = [cause.clause for cause in causes]
    return ", and ".join(parts) if any("," in part for part in parts[:-1]) else listed(parts)


def has_two_bos(tokenizer: Tokenizer, ids: list[int]) -> bool:
    before = tokenizer.spec.wrap.before
    return bool(before) and ids[:2] == [before[0], before[0]]


def has_two_eos(tokenizer: Tokenizer, ids: list[int]) -> bool:
    after = tokenizer.spec.wrap.after
    # CLIP's closing token is its unknown one too.
    return len(after) == 1 and ids[-2:] == [*after, *after] and after[0] != tokenizer.spec.fallback.unknown_id
