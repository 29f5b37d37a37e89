"""What a beginner's questions come to for one tokenizer and one example, each as a sentence that is true of them."""

from dataclasses import replace

import numpy as np

from mergescope.analysis.inputs import ids_of
from mergescope.display import counted, visible
from mergescope.formats.writing import is_byte_level, space_mark
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.pipeline.trace.result import Cause, Trace
from mergescope.spec import Bpe, Fallback, Kind, LongestMatch

_ORDER_WORDS = "brutalist unhappiness thermostat nevertheless understandable preinstalled mistranslated interlude"


def sizes(trace: Trace) -> dict[str, int]:
    text = trace.data.decode("utf-8", "replace")
    return {"characters": len(text), "tokens": len(trace.ids), "words": len(text.split())}


def space_spelling(tokenizer: Tokenizer) -> str:
    spec = tokenizer.spec
    pair = tokenizer.encode("a the", add_special=False).tolist()[-1:]
    example = (
        f" For “a the”, the last token is stored as {visible(spec.vocabulary.spellings[pair[0]])}." if pair else ""
    )
    if prefix := getattr(spec.model, "continuing_prefix", b""):
        return f"This tokenizer drops spaces, and puts {visible(prefix)} on a piece that continues a word.{example}"
    if (token := tokenizer.token_to_id("Ġ")) is not None and tokenizer.token_bytes(token) == b" ":
        return f"This tokenizer writes a space as Ġ.{example}"
    if (mark := space_mark(spec)) != " ":
        return f"This tokenizer writes a space as {visible(mark)}.{example}"
    return f"This tokenizer's file has no mark for a space.{example}"


def leading_space(bare: Trace, spaced: Trace) -> str:
    if np.array_equal(bare.ids, spaced.ids):
        return "Here the two give the same ids: this tokenizer drops the space, or puts one in front of every text."
    sentence = (
        f"Without the space it is {counted(len(bare.ids), 'token')}; with it, {counted(len(spaced.ids), 'token')}."
    )
    if bare.spec.decoding.strip_first_space:
        return f"{sentence} This tokenizer puts a dummy space in front of every text, so yours is a second one."
    if not set(bare.ids.tolist()) & set(spaced.ids.tolist()):
        return f"{sentence} They share no id, so a model must learn that they mean the same."
    return f"{sentence} The ids differ, so to a model these are two texts."


def by_longest_match(tokenizer: Tokenizer) -> Tokenizer | None:
    """A BPE tokenizer's vocabulary and chunks, with the longest token taken from the left in place of merging."""
    spec = tokenizer.spec
    if not isinstance(spec.model, Bpe) or spec.model.final_suffix:
        return None
    vocabulary = replace(spec.vocabulary, pieces=spec.vocabulary.pieces.blanked(spec.vocabulary.kinds == Kind.BYTE))
    fallback = Fallback(spec.fallback.byte_ids, spec.fallback.unknown_id)
    return tokenizer.replace(
        vocabulary=vocabulary, model=LongestMatch("byte", spec.model.continuing_prefix), fallback=fallback
    )


def order_example(tokenizer: Tokenizer, greedy: Tokenizer) -> str:
    """A word on which merging and longest match disagree, if one of a few does."""
    words = _ORDER_WORDS.split()
    return next((word for word in words if ids_of(tokenizer, word) != ids_of(greedy, word)), words[0])


def order_verdict(merged: Trace, greedy: Trace) -> str:
    if np.array_equal(merged.ids, greedy.ids):
        return "On this text the two agree. Try a longer or rarer word."
    return "They differ. Both spell the text, but the model has only ever seen the first."


def byte_twins(tokenizer: Tokenizer) -> list[int]:
    """The ids of `1` and `<0x31>`, if it has both."""
    ids = [tokenizer.token_to_id(spelling) for spelling in ("1", "<0x31>")]
    return [token for token in ids if token is not None] if None not in ids else []


def fallback_verdict(trace: Trace) -> str:
    spec = trace.spec
    if Kind.BYTE in spec.vocabulary.kinds:
        count = int((trace.causes == Cause.BYTE_FALLBACK).sum())
        return f"In this text, byte fallback gave {counted(count, 'token')}."
    if is_byte_level(spec) or spec.model == LongestMatch("byte"):
        return "This tokenizer needs no such twins: it starts from bytes, so its 1 already is the byte 31."
    lost = int((trace.causes == Cause.UNKNOWN).sum()) + len(trace.dropped)
    return f"This tokenizer has no byte tokens, so what it cannot spell is lost: here, in {counted(lost, 'place')}."


def language_verdict(english: Trace, other: Trace) -> str:
    def cost(trace: Trace) -> str:
        return f"{counted(len(trace.ids), 'token')} for {counted(len(trace.data), 'byte')}"

    sentence = f"The first takes {cost(english)}, and the second {cost(other)}"
    sentence += f": {len(other.ids) / len(english.ids):.1f} times the cost." if len(english.ids) else "."
    lost = Cause.UNKNOWN in other.causes or len(other.dropped)
    return f"{sentence} Part of the second is lost, so its count flatters it." if lost else sentence
