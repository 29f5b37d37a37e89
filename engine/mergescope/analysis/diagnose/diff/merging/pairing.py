"""Two merge stages behind the same earlier stages, with their tokens matched up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.stages.equal_terms import Side
from mergescope.analysis.diagnose.search import Test, disagreement
from mergescope.formats.spelling import unspell, with_spaces
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import ByteAlphabet, Kind, Special
from mergescope.strings import NO_STRINGS, Strings

_FIRST_BATCH = 200


@dataclass(frozen=True)
class Pairing:
    """`symbols` has A's pieces and merge symbols, then B's. The first place of each text is its number for both."""

    a: Tokenizer
    b: Tokenizer
    symbols: Strings
    typed: Strings  # Each symbol as it is typed: ` the` for `▁the`.
    numbers_a: NDArray[np.int32]
    numbers_b: NDArray[np.int32]
    shadowed: NDArray[np.bool_]  # For each number: empty, or taken from the text by the special stage.

    @cached_property
    def b_to_a(self) -> NDArray[np.int32]:
        """A's id for each of B's, or a number past A's vocabulary."""
        size_a, size_b = self.a.vocab_size, self.b.vocab_size
        numbers = self.numbers_b[:size_b]
        contents_a, contents_b = self.a.spec.vocabulary.contents, self.b.spec.vocabulary.contents
        # Byte and unknown tokens may have no piece, or one that only llama.cpp matches.
        for kind in Kind.BYTE, Kind.UNKNOWN:
            ids_a, ids_b = (np.flatnonzero(each.spec.vocabulary.kinds == kind) for each in (self.a, self.b))
            found = Index.of(contents_a.take(ids_a)).find(contents_b.take(ids_b))
            numbers = numbers.copy()
            numbers[ids_b[found >= 0]] = ids_a[found[found >= 0]]
        return np.where(numbers < size_a, numbers, size_a + np.arange(size_b)).astype(np.int32)

    @cached_property
    def in_play_b(self) -> NDArray[np.bool_]:
        """B's tokens that the merge stage may give."""
        return ~self.shadowed[self.numbers_b[: self.b.vocab_size]] | (self.b.spec.vocabulary.kinds == Kind.BYTE)

    @cached_property
    def only_a(self) -> NDArray[np.int64]:
        size = self.a.vocab_size
        matched = np.zeros(size, bool)
        matched[self.b_to_a[self.b_to_a < size]] = True
        return np.flatnonzero(~matched & ~self.shadowed[:size] & (self.numbers_a[:size] == np.arange(size)))

    @cached_property
    def only_b(self) -> NDArray[np.int64]:
        return np.flatnonzero((self.b_to_a >= self.a.vocab_size) & ~self.shadowed[self.numbers_b[: self.b.vocab_size]])

    @cached_property
    def differ(self) -> Test:
        return disagreement(self.a, self.b, self.b_to_a)

    def texts_with(self, typed: Strings) -> Iterator[Sequence[str]]:
        """Texts that hold some of these symbols: in contexts, the shortest first, and then inside tokens."""
        wanted = sorted(filter(None, typed), key=len)
        for some in wanted[:_FIRST_BATCH], *(wanted[i : i + 2000] for i in range(_FIRST_BATCH, len(wanted), 2000)):
            yield probes.in_contexts(dict.fromkeys(form for piece in some for form in _forms(piece)))
        if partial := [piece for piece in wanted[:20] if not probes.valid_texts([piece])]:
            yield probes.valid_texts(t for t in self.a.spec.vocabulary.contents if any(p in t for p in partial))

    def beside_tokens(self, typed: Strings) -> Iterator[Sequence[str]]:
        """The first few of these symbols, before and after each of the shorter tokens."""
        tokens = next(probes.token_texts(self.a.spec.vocabulary.contents))
        for text in probes.valid_texts(typed.take(slice(3))):
            yield [*(text + token for token in tokens), *(token + text for token in tokens)]

    def found_in(self, text: str, numbers: NDArray[np.int32]) -> int:
        """The place of the longest of these symbols that the text holds, or else 0."""
        data, symbols = f" {text}".encode(), self.typed.take(numbers)
        return int(np.argmax([len(symbol) * (symbol in data) for symbol in symbols]))


def _forms(piece: bytes) -> list[str]:
    return [form for text in probes.completions(piece) for form in (text, text.removeprefix(" ")) if form]


def paired(a: Side, b: Side) -> Pairing:
    own, theirs = (side.spec.vocabulary.pieces + getattr(side.spec.model, "symbols", NO_STRINGS) for side in (a, b))
    symbols = own + theirs
    in_a = Index.of(own).find(symbols)
    in_b = Index.of(theirs).find(symbols)
    numbers = np.where(in_a >= 0, in_a, np.where(in_b >= 0, len(own) + in_b, np.arange(len(symbols)))).astype(np.int32)
    # Added tokens that only one side has are a difference of the special stage, and are reported there.
    added = Strings.of(token.text for side in (a, b) for token in side.spec.special.tokens if not token.single_word)
    typed = unspell(symbols) if ByteAlphabet() in a.front.cuts else with_spaces(symbols) if a.front.escapes else symbols
    matched = Index.of(added).find(typed) >= 0
    if a.front.dummy:  # It can supply the space that a piece starts with.
        matched[matched] = [not text.startswith(b" ") for text in typed.take(matched)]
    shadowed = matched | (symbols.lengths == 0)
    front = a.front if a.front.escapes == b.front.escapes else None
    bare_a = a.tokenizer.replace(special=Special())
    bare_b = (front.on(b.tokenizer) if front else b.tokenizer).replace(special=Special())
    return Pairing(bare_a, bare_b, symbols, typed, numbers[: len(own)], numbers[len(own) :], shadowed)
