"""The first lessons: what tokens are, how spaces are spelled, how a word is cut, byte fallback, and languages."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mergescope.analysis.explore.lessons.losses import changes, drops_spaces, losses
from mergescope.analysis.inputs import as_text, ids_of
from mergescope.display import counted, visible
from mergescope.formats.writing import is_byte_level, space_mark
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.spec import Bpe, Fallback, Kind, LongestMatch, Lookup, Unigram

_ORDER_WORDS = "brutalist unhappiness thermostat nevertheless understandable preinstalled mistranslated interlude"


class Explanation(NamedTuple):
    question: str
    answer: str  # In Markdown.


def sentences(*parts: str) -> str:
    """The parts that are not empty, joined."""
    return " ".join(filter(None, parts))


def sizes(trace: Trace) -> dict[str, int]:
    text = as_text(trace.data)
    return {"characters": len(text), "tokens": len(trace.ids), "words": len(text.split())}


def size_verdict(trace: Trace) -> str:
    """Says so if this tokenizer is one of the two extremes, or loses some of the text."""
    model = trace.spec.model
    if not isinstance(model, Lookup):
        return changes(trace)
    unit = "character" if model.unit == "character" else "word"
    return sentences(
        f"This tokenizer does not take the middle way: it gives one token for each {unit}.", changes(trace)
    )


def space_spelling(tokenizer: Tokenizer) -> str:
    """How this tokenizer's file spells a space, with an example."""
    spec = tokenizer.spec
    spellings = [visible(spec.vocabulary.spellings[token]) for token in ids_of(tokenizer, "a the") or ()]
    example = f"It stores “a the” as {' + '.join(spellings)}." if spellings else ""
    if drops_spaces(tokenizer):
        return sentences(f"This tokenizer drops spaces{_word_border_mark(tokenizer, spellings)}.", example)
    byte_level_space = tokenizer.token_to_id("Ġ")
    if byte_level_space is not None and tokenizer.token_bytes(byte_level_space) == b" ":
        return sentences("This tokenizer writes a space as Ġ.", example)
    if (mark := space_mark(spec)) != " ":
        return sentences(f"This tokenizer writes a space as {visible(mark)}.", example)
    return sentences("This tokenizer's file has no mark for a space, and stores the space itself.", example)


def _word_border_mark(tokenizer: Tokenizer, spellings: list[str]) -> str:
    model = tokenizer.spec.model
    if prefix := getattr(model, "continuing_prefix", b""):
        return f", and puts {visible(prefix)} on a piece that continues a word"
    if suffix := getattr(model, "final_suffix", b""):
        return f", and puts {visible(suffix)} on a piece that ends a word"
    if spellings and spellings[0].startswith("▁"):
        return ", and puts ▁ on a piece that starts a word, whether or not a space stood there"
    return ""


def leading_space(bare: Trace, spaced: Trace) -> str:
    """What a space in front of a word does to its tokens."""
    if np.array_equal(bare.ids, spaced.ids):
        return "Here the two give the same ids: this tokenizer drops the space, or puts one in front of every text."
    counts = f"Without the space it is {counted(len(bare.ids), 'token')}; with it, {counted(len(spaced.ids), 'token')}."
    if bare.spec.decoding.strip_first_space:
        return f"{counts} This tokenizer puts a dummy space in front of every text, so yours is a second one."
    if np.array_equal(bare.ids, spaced.ids[1:]):
        return f"{counts} Here the space is a token of its own, and the word keeps its ids."
    if not set(bare.ids.tolist()) & set(spaced.ids.tolist()):
        return f"{counts} They share no id, so a model must learn that they mean the same."
    return f"{counts} The ids differ, so to a model these are two texts."


def how_words_are_cut(tokenizer: Tokenizer) -> Explanation:
    """The lesson on merge order for BPE, and what takes its place in each other scheme."""
    match tokenizer.spec.model:
        case Bpe():
            return Explanation(
                "Why does the order of merges matter?",
                "BPE replays its training: of all the pairs in a word, the one learned first merges first, wherever "
                "it stands. An early merge can take a letter that a longer token needed. *Longest match* takes the "
                "longest token from the left instead. It looks just as right, but for a BPE vocabulary it is a bug, "
                "and a common one in new inference engines.",
            )
        case LongestMatch():
            answer = (
                "This tokenizer has no merges. It takes the longest token that the word starts with, then the longest "
                "for what is left, and so on. That is *longest match*, and it is what this model was trained with. A "
                "BPE tokenizer replays its merges in order instead, which can cut the same word differently."
            )
        case Unigram():
            answer = (
                "This tokenizer has no merges. Each token has a score, the logarithm of its probability, and of all "
                "the ways to spell a word it takes the one whose scores have the highest sum. That is *Unigram*. The "
                "winner need not have the fewest tokens, or start with the longest."
            )
        case Lookup(unit=unit):
            answer = (
                f"This tokenizer has no choice to make: it looks up each {'word' if unit == 'chunk' else unit} by "
                "itself. Pick a BPE tokenizer in the sidebar to see how the order of its merges decides."
            )
    return Explanation("How is a word cut into pieces?", answer)


def by_longest_match(tokenizer: Tokenizer) -> Tokenizer | None:
    """A BPE tokenizer's vocabulary and chunks, with the longest token taken from the left in place of merging."""
    spec = tokenizer.spec
    if not isinstance(spec.model, Bpe) or spec.model.final_suffix:
        return None
    # Otherwise the text "<0x41>" would match the token of that name.
    pieces = spec.vocabulary.pieces.blanked(spec.vocabulary.kinds == Kind.BYTE)
    return tokenizer.replace(
        vocabulary=replace(spec.vocabulary, pieces=pieces),
        model=LongestMatch("byte", spec.model.continuing_prefix),
        fallback=Fallback(spec.fallback.byte_ids, spec.fallback.unknown_id),
    )


def order_example(tokenizer: Tokenizer, greedy: Tokenizer) -> str:
    """A word on which merging and longest match disagree, if one of a few does."""
    words = _ORDER_WORDS.split()
    return next((word for word in words if ids_of(tokenizer, word) != ids_of(greedy, word)), words[0])


def order_verdict(merged: Trace, greedy: Trace) -> str:
    if np.array_equal(merged.ids, greedy.ids):
        return "On this text the two agree. Try a longer or rarer word."
    return "They differ. Only the first is what the model gets for this text in training."


def byte_twins(tokenizer: Tokenizer) -> list[int]:
    """The ids of `1` and `<0x31>`, if it has both."""
    digit = tokenizer.token_to_id("1")
    byte = tokenizer.token_to_id("<0x31>")
    return [] if digit is None or byte is None else [digit, byte]


def fallback_verdict(trace: Trace) -> str:
    """What this tokenizer does with a character that it lacks, and what it did to this text."""
    spec = trace.spec
    if Kind.BYTE in spec.vocabulary.kinds:
        count = int((trace.causes == Cause.BYTE_FALLBACK).sum())
        verdict = f"In this text, byte fallback gave {counted(count, 'token')}."
    elif is_byte_level(spec) or spec.model == LongestMatch("byte"):
        verdict = "This tokenizer needs no such twins: it starts from bytes, so its 1 already is the byte 0x31."
    else:
        verdict = "This tokenizer has no byte tokens, so a character that it lacks is lost."
    return sentences(verdict, changes(trace))


def language_verdict(english: Trace, other: Trace) -> str:
    """The cost of two texts, and whether a loss makes the comparison unfair."""

    def cost(trace: Trace) -> str:
        return f"{counted(len(trace.ids), 'token')} for {counted(len(trace.data), 'byte')}"

    ratio = f": {len(other.ids) / len(english.ids):.1f} times the cost" if len(english.ids) else ""
    verdict = [f"The first takes {cost(english)}, and the second {cost(other)}{ratio}."]
    for name, trace in (("first", english), ("second", other)):
        if lost := losses(trace):
            verdict.append(
                f"In the {name}, this tokenizer {' and '.join(lost)}, so that count is for less than the text."
            )
    return sentences(*verdict)
