"""Two merge stages behind the same earlier stages, with their tokens matched up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mergescope.analysis.diagnose import probes
from mergescope.analysis.diagnose.diff.stages.sides import Side, same_program
from mergescope.analysis.diagnose.search import Test, disagreement
from mergescope.formats.spelling import unspell, with_spaces
from mergescope.kernels.tables.index import Index
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.spec import Bpe, ByteAlphabet, Kind, Special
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
        size_a = self.a.vocab_size
        size_b = self.b.vocab_size
        numbers = self.numbers_b[:size_b]
        contents_a = self.a.spec.vocabulary.contents
        contents_b = self.b.spec.vocabulary.contents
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
        vocabulary = self.b.spec.vocabulary
        # Of two tokens with one piece, only the later is used.
        is_last = Index.of(vocabulary.pieces).find(vocabulary.pieces) == np.arange(len(vocabulary))
        return (is_last & ~self.shadowed[self.numbers_b[: len(vocabulary)]]) | (vocabulary.kinds == Kind.BYTE)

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
        data = f" {text}".encode()
        symbols = self.typed.take(numbers)
        return int(np.argmax([len(symbol) if symbol in data else 0 for symbol in symbols]))


def _forms(piece: bytes) -> list[str]:
    return [form for text in probes.completions(piece) for form in (text, text.removeprefix(" ")) if form]


def paired(a: Side, b: Side) -> Pairing:
    own = _symbols(a)
    theirs = _symbols(b)
    symbols = own + theirs
    in_a = Index.of(own).find(symbols)
    in_b = Index.of(theirs).find(symbols)
    numbers = np.where(in_a >= 0, in_a, np.where(in_b >= 0, len(own) + in_b, np.arange(len(symbols)))).astype(np.int32)

    typed = symbols
    if ByteAlphabet() in a.stages.cuts:
        typed = unspell(symbols)
    elif a.stages.escapes:
        typed = with_spaces(symbols)
    shadowed = _taken_by_added_tokens(typed, a, b) | (symbols.lengths == 0)

    # Both get A's earlier stages and no added tokens, so that only their merge stages can differ.
    b_after_a = a.stages.applied_to(b.tokenizer) if a.stages.escapes == b.stages.escapes else b.tokenizer
    bare_a = a.tokenizer.replace(special=Special())
    bare_b = b_after_a.replace(special=Special())
    return Pairing(bare_a, bare_b, symbols, typed, numbers[: len(own)], numbers[len(own) :], shadowed)


def _symbols(side: Side) -> Strings:
    model = side.spec.model
    return side.spec.vocabulary.pieces + (model.symbols if isinstance(model, Bpe) else NO_STRINGS)


def _taken_by_added_tokens(typed: Strings, a: Side, b: Side) -> NDArray[np.bool_]:
    """Which symbols never reach the merge stage. An added token that only one side has is reported elsewhere."""
    if a.stages.rewrites and same_program(a.original.spec, b.original.spec):
        return np.zeros(len(typed), bool)  # A normalizer can make an added token's text out of another.
    added = Strings.of(token.text for side in (a, b) for token in side.spec.special.tokens if not token.single_word)
    taken = Index.of(added).find(typed) >= 0
    if a.stages.dummy:  # It can supply the space that a piece starts with.
        taken[taken] = [not text.startswith(b" ") for text in typed.take(taken)]
    return taken
