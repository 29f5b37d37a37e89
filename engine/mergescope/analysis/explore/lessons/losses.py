"""What a tokenizer loses of a text, which a lesson must say before it counts tokens."""

import unicodedata

from mergescope.analysis.inputs import as_text, ids_of
from mergescope.display import counted, visible
from mergescope.formats.writing import space_mark
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.report.prose import listed

_LONGEST_EXAMPLE = 30


def drops_spaces(tokenizer: Tokenizer) -> bool:
    """Whether spaces only divide the text into words, as in BERT, so that no token stands for one."""
    return ids_of(tokenizer, "a , b") == ids_of(tokenizer, "a,b")


def losses(trace: Trace) -> list[str]:
    """Each way in which the tokens hold less than the text, as a phrase that follows "this tokenizer".

    Capitals and rewritten characters, which lose little, are left to `changes`.
    """
    phrases = []
    if _marks_in(_normalized(trace)) < _marks_in(as_text(trace.data)):
        phrases.append("removes accents or vowel signs")
    unknown = trace.byte_offsets[trace.causes == Cause.UNKNOWN].tolist()
    if missing := sorted([*unknown, *trace.dropped.tolist()]):
        start, end = missing[0]
        example = visible(as_text(trace.data[start:end]).strip()[:_LONGEST_EXAMPLE])
        phrases.append(f"cannot spell the text in {counted(len(missing), 'place')}, such as “{example}”")
    return phrases


def changes(trace: Trace) -> str:
    """A sentence on all that the tokenizer loses or rewrites of this text, or "" if there is nothing."""
    phrases = losses(trace)
    before = _comparable(as_text(trace.data), space_mark(trace.spec))
    after = _comparable(_normalized(trace), space_mark(trace.spec))
    if before != before.lower() and after == after.lower():
        phrases.insert(0, "drops the capitals")
    if before.lower() != after.lower():
        phrases.insert(0, "rewrites some characters")
    return f"Here this tokenizer {listed(phrases)}, so the model does not get all of the text." if phrases else ""


def _normalized(trace: Trace) -> str:
    return as_text(b"".join(trace.normalized.texts))


def _marks_in(text: str) -> int:
    return sum(map(_is_mark, unicodedata.normalize("NFD", text)))


def _comparable(text: str, space: str) -> str:
    """The text without its marks, its whitespace, and the sign that a normalizer may write for a `space`."""
    letters = unicodedata.normalize("NFD", "".join(text.replace(space, " ").split()))
    return "".join(letter for letter in letters if not _is_mark(letter))


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")
