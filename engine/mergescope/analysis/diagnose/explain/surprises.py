"""What the tokenizer itself does to a text that people take for a bug. Right ids are often asked about for this."""

from collections.abc import Iterator

import numpy as np

from mergescope.analysis.diagnose.mistakes.normalizing import rewriting_steps, step_name
from mergescope.analysis.diagnose.mistakes.variant import as_data
from mergescope.analysis.diagnose.search import disagreement, passing
from mergescope.analysis.inputs import as_text, ids_of, name_of
from mergescope.formats.spelling import METASPACE
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import listed, quoted
from mergescope.spec import AddedToken, Kind, Prepend, Step

_MOST_CHARACTERS = 500
_SHOWN = 30


def surprises(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    """Clauses about the text of a trace, the one that matters most first."""
    text = as_text(trace.data)
    yield from _unmatched_special_tokens(tokenizer, trace)
    yield from _lost_text(tokenizer, trace)
    yield from _normalizing(tokenizer, text)
    yield from _spaces_beside_added_tokens(tokenizer, trace)
    yield from _lost_whitespace(tokenizer, trace)


def _unmatched_special_tokens(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    spec = tokenizer.spec
    matched = trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist()
    rest = b" ".join(piece.data for piece in trace.fragments if piece.added_token is None)
    for token in spec.special.tokens:
        if token.text in rest and trace.data.count(token.text) > matched.count(token.id):
            yield f"the tokenizer splits {name_of(tokenizer, token.id)} here as ordinary text{_why_unmatched(token)}"
    looked_for = {token.id for token in spec.special.tokens}
    for token_id in np.flatnonzero(spec.vocabulary.kinds == Kind.CONTROL).tolist():
        content = spec.vocabulary.contents[token_id]
        if token_id not in looked_for and content and content in rest:
            name = name_of(tokenizer, token_id)
            yield f"{spec.about.runtime} never looks for {name} in a text, and splits it as ordinary text"


def _why_unmatched(token: AddedToken) -> str:
    if token.single_word:
        return ", since its `single_word` flag keeps it from matching beside a letter"
    if token.normalized:
        return ", since its `normalized` flag makes it depend on what stands before it"
    return ""


def _lost_text(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    for start, end in trace.byte_offsets[trace.causes == Cause.UNKNOWN][:1].tolist():
        yield f"the tokenizer cannot spell {quoted(trace.data[start:end], _SHOWN)}, and gives the unknown token for it"
    for start, end in trace.dropped.reshape(-1, 2)[:1].tolist():
        yield f"the tokenizer has no token for {quoted(trace.data[start:end], _SHOWN)}, and drops it"


def _normalizing(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    """What each step does to one character of the text. Of two steps that change it, the later is named."""
    characters = [each for each in dict.fromkeys(text) if not each.isspace()][:_MOST_CHARACTERS]
    step_of: dict[str, Step] = {}
    for step in rewriting_steps(tokenizer.spec):
        without = tokenizer.replace(normalize=tuple(each for each in tokenizer.spec.normalize if each is not step))
        for character in passing(characters, [disagreement(tokenizer, without)])[:1]:
            step_of[character] = step
    changes = []
    for character, step in step_of.items():
        normalized = as_text(b"".join(tokenizer.trace(as_data(character)).normalized.texts)).strip(f" {METASPACE}")
        if normalized != character:
            result = quoted(normalized) if normalized else "nothing"
            changes.append(f"{quoted(character)} into {result} ({step_name(step)})")
    if changes:
        yield f"the tokenizer's own normalizer turns {listed(changes)}"


def _spaces_beside_added_tokens(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    spec = tokenizer.spec
    matched = set(trace.ids[trace.causes == Cause.ADDED_TOKEN].tolist())
    tokens = [token for token in spec.special.tokens if token.id in matched]
    for token in tokens:
        before, _, after = trace.data.partition(token.text)
        name = name_of(tokenizer, token.id)
        if token.lstrip and before[-1:].isspace():
            yield f"{name} swallows the whitespace before it (`lstrip`)"
        if token.rstrip and after[:1].isspace():
            yield f"{name} swallows the whitespace after it (`rstrip`)"
    adds_spaces = any(isinstance(step, Prepend) and not step.first_only for step in (*spec.normalize, *spec.split))
    for token in tokens if adds_spaces else ():
        after = trace.data.partition(token.text)[2]
        if after and not after.startswith(tuple(each.text for each in tokens)):
            yield f"the tokenizer puts a dummy space after {name_of(tokenizer, token.id)}, as after any added token"
            return


def _lost_whitespace(tokenizer: Tokenizer, trace: Trace) -> Iterator[str]:
    text = as_text(trace.data)
    collapsed = " ".join(text.split())
    if collapsed != text and ids_of(tokenizer, as_data(collapsed), add_special=True) == trace.ids.tolist():
        yield "the tokenizer itself trims the text, and turns each run of whitespace into one space"
