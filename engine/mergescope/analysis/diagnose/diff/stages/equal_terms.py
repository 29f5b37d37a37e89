"""Puts two tokenizers on equal terms, so that what still differs is in their files and not in their runtimes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mergescope.analysis.diagnose.diff.stages.added import levelled_special
from mergescope.analysis.diagnose.diff.stages.text_stages import AT_METASPACES, Front, comparable, front_of
from mergescope.formats import spelling
from mergescope.formats.gguf.pre import PRE
from mergescope.kernels.tables.index import replace_all
from mergescope.patterns import equivalent
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, ByteAlphabet, Kind, LongestMatch, Lookup, Prepend, Spec, Split, Step, Unigram
from mergescope.strings import Strings

_MARK = spelling.METASPACE.encode()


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
    first, second = (Side(name, each, each, _front(each.spec, ascii_case)) for name, each in (("A", a), ("B", b)))
    first, second = _levelled(first, second), _levelled(second, first)
    cuts = first.front.cuts
    if len(cuts) == len(second.front.cuts) and all(map(_same_cut, cuts, second.front.cuts)):
        second = second._replace(front=second.front._replace(cuts=cuts))
    first, second = (side._replace(tokenizer=side.front.on(side.tokenizer)) for side in (first, second))
    return first, second


def _front(spec: Spec, ascii_case: bool) -> Front:
    front = front_of(spec)
    return front._replace(
        changes=tuple(comparable(step, False) for step in front.changes),
        cuts=tuple(comparable(step, ascii_case) for step in front.cuts),
    )


def _same_cut(a: Step, b: Step) -> bool:
    return a == b or (isinstance(a, Split) and isinstance(b, Split) and equivalent(a, b))


def _levelled(side: Side, other: Side) -> Side:
    spec, front, theirs = side.spec, side.front, other.spec.model
    model, pieces = spec.model, spec.vocabulary.pieces
    if spec.about.runtime == "llama2.c" and other.front.escapes:  # It stores a space where the others store ▁.
        pieces, front = replace_all(pieces, b" ", _MARK), front._replace(escapes=True)
    if isinstance(model, Bpe) and model.unit == "byte" and ByteAlphabet() in other.front.cuts:
        # The other splits text again after respelling it, as Falcon does, and so merges the spellings.
        model = replace(model, unit="character", symbols=spelling.spell(model.symbols))
        pieces, front = spelling.spell(pieces), front._replace(cuts=(*front.cuts, ByteAlphabet()))
    if isinstance(model, LongestMatch) and isinstance(theirs, LongestMatch):
        if front.cuts[-1:] == (Prepend(spelling.METASPACE),) and (prefix := theirs.continuing_prefix):
            # llama.cpp marks the pieces that start a word, and the others mark those that do not.
            pieces = Strings.of(p.removeprefix(_MARK) if p.startswith(_MARK) else prefix + p for p in pieces)
            model, front = replace(model, continuing_prefix=prefix), front._replace(cuts=front.cuts[:-1])
        if theirs.max_characters is None:
            model = replace(model, max_characters=None)
    if model == Lookup("character") and isinstance(theirs, Bpe) and theirs.unit == "character":
        model = Bpe(np.empty((0, 3), np.int32), "character")
    if isinstance(model, Unigram) and isinstance(theirs, Unigram) and model.precision != theirs.precision:
        model = replace(model, precision="f64")
    if len(front.cuts) == 1 and front.cuts != other.front.cuts and _cuts_no_token(front.cuts[0], spec, pieces):
        front = front._replace(cuts=())
    changes: dict[str, object] = {"special": levelled_special(side.original, other.original)}
    if model != spec.model:
        changes["model"] = model
    if pieces is not spec.vocabulary.pieces:
        changes["vocabulary"] = replace(spec.vocabulary, pieces=pieces)
    if spec.fallback.before_merging and not other.spec.fallback.before_merging:
        changes["fallback"] = replace(spec.fallback, before_merging=False)
    return side._replace(tokenizer=side.tokenizer.replace(**changes), front=front)


def _cuts_no_token(cut: Step, spec: Spec, pieces: Strings) -> bool:
    """Cutting before each ▁, or around newlines, changes nothing if no token spans such a place."""
    if isinstance(spec.model, Bpe) and spec.model.whole_chunks == "always":
        return False
    pieces = pieces.take(spec.vocabulary.kinds == Kind.NORMAL)
    if cut == AT_METASPACES:
        return not any(_MARK in piece[1:] for piece in pieces)
    return _same_cut(cut, PRE["gemma4"].split[0]) and not any(b"\n" in p and p.strip(b"\n") for p in pieces)
