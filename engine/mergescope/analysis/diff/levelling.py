"""Puts two tokenizers on equal terms, so that what still differs is in their files and not in their runtimes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mergescope.analysis.diff.front import AT_METASPACES, Front, comparable, front_of
from mergescope.formats import spelling
from mergescope.formats.gguf_keys import PREFIX
from mergescope.formats.gguf_pre import PRE
from mergescope.kernels.index import replace_all
from mergescope.patterns import equivalent
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import AddedToken, Bpe, Kind, LongestMatch, Prepend, Spec, Special, Split, Step, Unigram
from mergescope.strings import Strings

_MARK = spelling.METASPACE.encode()
_ADDED_KINDS = [Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED]


class Side(NamedTuple):
    name: str  # "A" or "B".
    original: Tokenizer
    tokenizer: Tokenizer  # Without its runtime's quirks.
    front: Front

    @property
    def spec(self) -> Spec:
        return self.tokenizer.spec


def levelled(a: Tokenizer, b: Tokenizer) -> tuple[Side, Side]:
    ascii_case = "llama.cpp" in (a.spec.about.runtime, b.spec.about.runtime)
    front_a, front_b = (
        front._replace(
            changes=tuple(comparable(step, False) for step in front.changes),
            cuts=tuple(comparable(step, ascii_case) for step in front.cuts),
        )
        for front in (front_of(a.spec), front_of(b.spec))
    )
    first = _levelled("A", a, front_a, b.spec, front_b)
    second = _levelled("B", b, front_b, a.spec, front_a)
    if len(first.front.cuts) == len(second.front.cuts) and all(map(_same_cut, first.front.cuts, second.front.cuts)):
        second = second._replace(front=second.front._replace(cuts=first.front.cuts))
    return first._replace(tokenizer=first.front.on(first.tokenizer)), second._replace(
        tokenizer=second.front.on(second.tokenizer)
    )


def _same_cut(a: Step, b: Step) -> bool:
    return a == b or (isinstance(a, Split) and isinstance(b, Split) and equivalent(a, b))


def _levelled(name: str, tokenizer: Tokenizer, front: Front, other: Spec, other_front: Front) -> Side:
    spec = tokenizer.spec
    model, pieces = spec.model, spec.vocabulary.pieces
    if isinstance(model, Bpe) and model.unit == "character" and other_front.escapes and not front.escapes:
        # llama2.c stores a space where the others store ▁.
        pieces, front = replace_all(pieces, b" ", _MARK), front._replace(escapes=True)
        model = replace(model, symbols=replace_all(model.symbols, b" ", _MARK))
    if isinstance(model, LongestMatch) and isinstance(other.model, LongestMatch):
        if front.cuts[-1:] == (Prepend(spelling.METASPACE),) and (prefix := other.model.continuing_prefix):
            # llama.cpp marks the pieces that start a word, and the others mark those that do not.
            pieces = Strings.of(p.removeprefix(_MARK) if p.startswith(_MARK) else prefix + p for p in pieces)
            model, front = replace(model, continuing_prefix=prefix), front._replace(cuts=front.cuts[:-1])
        if other.model.max_characters is None:
            model = replace(model, max_characters=None)
    if isinstance(model, Unigram) and isinstance(other.model, Unigram):
        model = replace(model, precision="f64") if model.precision != other.model.precision else model
    if len(front.cuts) == 1 and front.cuts != other_front.cuts and _cuts_no_token(front.cuts[0], spec, pieces):
        front = front._replace(cuts=())
    changes: dict[str, object] = {"special": _special(spec, front, other, other_front)}
    if model != spec.model:
        changes["model"] = model
    if pieces is not spec.vocabulary.pieces:
        changes["vocabulary"] = replace(spec.vocabulary, pieces=pieces)
    if spec.fallback.before_merging and not other.fallback.before_merging:
        changes["fallback"] = replace(spec.fallback, before_merging=False)
    return Side(name, tokenizer, tokenizer.replace(**changes), front)


def _cuts_no_token(cut: Step, spec: Spec, pieces: Strings) -> bool:
    """Cutting before each ▁, or around newlines, changes nothing if no token spans such a place."""
    if isinstance(spec.model, Bpe) and spec.model.whole_chunks == "always":
        return False
    pieces = pieces.take(spec.vocabulary.kinds == Kind.NORMAL)
    if cut == AT_METASPACES:
        return not any(_MARK in piece[1:] for piece in pieces)
    return _same_cut(cut, PRE["gemma4"].split[0]) and not any(b"\n" in p and p.strip(b"\n") for p in pieces)


def _special(spec: Spec, front: Front, other: Spec, other_front: Front) -> Special:
    own = {token.id: token for token in spec.special.tokens}
    theirs = {token.id: token for token in other.special.tokens}
    contents, kinds = spec.vocabulary.contents, spec.vocabulary.kinds
    retyped = _retyped_on_loading(spec) | _retyped_on_loading(other)
    for token_id, token in theirs.items():
        if token_id in own or token_id >= len(kinds):
            continue
        # SentencePiece and llama2.c never look for their control tokens, and their Unigram finds its own by score.
        unparsed = kinds[token_id] in _ADDED_KINDS
        if (unparsed or token_id in retyped) and token.text in (
            contents[token_id],
            spec.vocabulary.spellings[token_id],
        ):
            own[token_id] = token._replace(lstrip=False, rstrip=False, single_word=False, normalized=False)
    # The second pass is no different from the first if nothing comes between them.
    plain = front._replace(escapes=False, cuts=()) == Front() or not spec.special.normalize_tokens
    tokens = [_level_token(token, theirs.get(token.id), plain) for token in own.values()]
    return Special(tuple(tokens), spec.special.order if spec.special.order == other.special.order else "leftmost")


def _level_token(token: AddedToken, twin: AddedToken | None, plain: bool) -> AddedToken:
    if twin and twin.text != token.text and twin.text == token.text.replace(_MARK, b" "):
        token = token._replace(text=twin.text)  # As llama.cpp's converter stores it.
    return token._replace(normalized=False) if plain or (twin and twin.normalized) else token


def _retyped_on_loading(spec: Spec) -> set[int]:
    header, kinds = spec.about.stored.get("header"), spec.vocabulary.kinds
    if header is None or spec.about.runtime != "llama.cpp":
        return set()
    types = header.values.get(PREFIX + "token_type")
    stored = types[: len(kinds)] if isinstance(types, np.ndarray) and len(types) >= len(kinds) else Kind.NORMAL
    return set(np.flatnonzero(np.isin(stored, _ADDED_KINDS) != np.isin(kinds, _ADDED_KINDS)).tolist())
