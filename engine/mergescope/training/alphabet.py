"""The symbols that training starts from, and the chunks of the text spelled in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mergescope.formats.spelling import METASPACE
from mergescope.kernels.tables.index import joined
from mergescope.pipeline.counting import CountedChunks
from mergescope.strings import SINGLE_BYTES, Strings
from mergescope.training.recipes import Recipe
from mergescope.unicode.database import BYTE_ALPHABET

CONTINUING_PREFIX = b"##"  # WordPiece's mark on every symbol of a word but the first.
NO_SYMBOL = -1  # Stands for a character that the alphabet lacks. It pairs with nothing.

_COVERAGE = 0.9995  # SentencePiece's default. Rarer characters are left to byte fallback.
_CONTROLS = "".join(map(chr, [*range(0x20), 0x7F]))
_BYTE_NAME_CHARACTERS = "<x>0123456789ABCDEF"
_ROOM_TO_SPARE = 200
_STRAY_BYTES = range(0xDC80, 0xDD00)  # The code points by which Python holds bytes that are not UTF-8.
_GPT2_BYTE_ORDER = np.argsort([ord(letter) for letter in BYTE_ALPHABET])


class SpelledChunks(NamedTuple):
    """The distinct chunks of a text, end to end, as places in an alphabet."""

    alphabet: Strings
    symbols: NDArray[np.int32]
    ends: NDArray[np.int64]  # Where each chunk's symbols end.
    weights: NDArray[np.int64]  # How often each chunk occurs.

    def symbol_weights(self) -> NDArray[np.int64]:
        """For each of `symbols`, how often its chunk occurs."""
        return np.repeat(self.weights, np.diff(self.ends, prepend=0))

    def symbol_counts(self) -> NDArray[np.int64]:
        """How often each symbol of the alphabet stands in the text."""
        counts = np.zeros(len(self.alphabet) + 1, np.int64)  # NO_SYMBOL goes to the last.
        np.add.at(counts, self.symbols, self.symbol_weights())
        return counts[:-1]


def least_alphabet(recipe: Recipe) -> Strings:
    """The symbols that the recipe has whatever the text."""
    if recipe.units == "bytes":
        return SINGLE_BYTES.take(_GPT2_BYTE_ORDER) if recipe.gpt2_byte_order else SINGLE_BYTES
    return Strings.of([METASPACE.encode()] if recipe.units == "characters+bytes" else [])


def spell(recipe: Recipe, chunks: CountedChunks, room: int) -> SpelledChunks:
    """The chunks in the recipe's units. If there are more characters than `room`, the commonest are kept."""
    if recipe.units == "bytes":
        data = chunks.texts.data
        symbols = np.argsort(_GPT2_BYTE_ORDER)[data] if recipe.gpt2_byte_order else data
        return SpelledChunks(least_alphabet(recipe), symbols.astype(np.int32), chunks.texts.ends.copy(), chunks.weights)
    if recipe.model == "wordpiece":
        return _with_continuing_prefix(_in_characters(chunks, room // 2), keep_unused=recipe.prefers_frequent)
    if recipe.units == "characters+bytes":
        return _in_characters(chunks, room, _byte_fallback(recipe, room))
    if recipe.end_of_word is None:
        return _in_characters(chunks, room)
    if recipe.end_of_word.attached:
        return _with_attached_end(_in_characters(chunks, room // 2), recipe.end_of_word.text.encode())
    return _with_end_symbol(_in_characters(chunks, room - 1))


def code_points(texts: Strings) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The code points of texts that lie end to end, and where each text's end. A stray byte counts as one."""
    text = texts.data.tobytes().decode("utf-8", "surrogateescape")
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")
    is_stray = (codes >= _STRAY_BYTES.start) & (codes < _STRAY_BYTES.stop)
    sizes = np.where(is_stray, 1, 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, "right"))
    return codes, np.searchsorted(np.cumsum(sizes), texts.ends, "right")


def character_counts(
    codes: NDArray[np.int32], ends: NDArray[np.int64], weights: NDArray[np.int64]
) -> NDArray[np.float64]:
    """How often each code point occurs in the text. Stray bytes are not counted."""
    counts = np.bincount(codes, np.repeat(weights, np.diff(ends, prepend=0)), ord(METASPACE) + 1)
    counts[_STRAY_BYTES.start : _STRAY_BYTES.stop] = 0
    return counts.astype(np.float64)


class _ByteFallback(NamedTuple):
    always: str  # The characters that get a token even if the text lacks them,
    never: str  # and those that are left to bytes however common they are.


def _byte_fallback(recipe: Recipe, room: int) -> _ByteFallback:
    if recipe.model == "bpe":
        return _ByteFallback(METASPACE, _CONTROLS)
    # `tokenizers` takes the text <0x41> for a byte token, unless Unigram has a better way to cut it.
    always = METASPACE + _BYTE_NAME_CHARACTERS if room >= _ROOM_TO_SPARE else METASPACE
    # With tabs and line ends as characters, it can learn indentation.
    return _ByteFallback(always, _CONTROLS.replace("\t", "").replace("\n", ""))


def _in_characters(chunks: CountedChunks, room: int, fallback: _ByteFallback | None = None) -> SpelledChunks:
    """The alphabet is the commonest characters that fit in `room`, in code point order.

    With byte fallback it leaves out the very rarest, even if they would fit.
    """
    codes, ends = code_points(chunks.texts)
    counts = character_counts(codes, ends, chunks.weights)
    if fallback:
        counts[list(map(ord, fallback.never))] = 0
        counts[ord(METASPACE)] = counts.max() + 1
    seen = np.flatnonzero(counts)
    ranked = seen[np.argsort(-counts[seen], kind="stable")]
    if fallback:
        covering = int(np.searchsorted(np.cumsum(counts[ranked]), _COVERAGE * counts.sum())) + 1
        always = np.array(list(map(ord, fallback.always)))
        ranked = np.concatenate([always, np.setdiff1d(ranked[:covering], always, assume_unique=True)])
    kept = np.sort(ranked[:room])
    places = np.full(len(counts), NO_SYMBOL, np.int32)
    places[kept] = np.arange(len(kept))
    return SpelledChunks(Strings.of(chr(code).encode() for code in kept), places[codes], ends, chunks.weights)


def _with_end_symbol(spelled: SpelledChunks) -> SpelledChunks:
    """`l o w` -> `l o w ␣`. No word holds a space, so a space serves as the end-of-word symbol, and comes first."""
    shifted = np.where(spelled.symbols == NO_SYMBOL, NO_SYMBOL, spelled.symbols + 1).astype(np.int32)
    ends = spelled.ends + np.arange(1, len(spelled.ends) + 1)
    alphabet = Strings.of([b" "]) + spelled.alphabet
    return SpelledChunks(alphabet, np.insert(shifted, spelled.ends, 0), ends, spelled.weights)


def _with_attached_end(spelled: SpelledChunks, mark: bytes) -> SpelledChunks:
    """`l o w` -> `l o w</w>`. The alphabet has each character in both forms, so that it spells any word of them."""
    characters = spelled.alphabet
    symbols = spelled.symbols.copy()
    last = spelled.ends - 1
    symbols[last[symbols[last] != NO_SYMBOL]] += len(characters)
    marked = joined(characters, Strings.of([mark] * len(characters)))
    return spelled._replace(alphabet=characters + marked, symbols=symbols)


def _with_continuing_prefix(spelled: SpelledChunks, *, keep_unused: bool) -> SpelledChunks:
    """`l o w` -> `l ##o ##w`. The alphabet is sorted, with the forms that the text lacks only if `keep_unused`."""
    characters = list(spelled.alphabet)
    forms = characters + [CONTINUING_PREFIX + character for character in characters]
    is_continuing = spelled.symbols != NO_SYMBOL
    is_continuing[np.append(0, spelled.ends[:-1])] = False
    symbols = spelled.symbols + len(characters) * is_continuing
    kept = range(len(forms)) if keep_unused else np.unique(symbols[symbols != NO_SYMBOL]).tolist()
    order = sorted(kept, key=forms.__getitem__)
    places = np.full(len(forms) + 1, NO_SYMBOL, np.int32)  # NO_SYMBOL finds itself in the last.
    places[order] = np.arange(len(order))
    return spelled._replace(alphabet=Strings.of(forms[form] for form in order), symbols=places[symbols])
