"""How much of a text a tokenizer loses, by turning it into unknown tokens, dropping it, or normalizing it away.

The characters of the text are counted, and so are those of its decoded tokens, leaving out unknown ones. What is
missing was lost. A character counts as its NFKD decomposition does, so a change of case or of Unicode form loses
nothing, and a stripped accent loses one character. Whitespace is counted apart from the rest, so that the spaces which
a tokenizer puts between words cannot hide a loss.
"""

import unicodedata
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

from mergescope.kernels.counting import characters
from mergescope.kernels.counting.characters import CharacterCounts, CharacterKind, CharacterTally
from mergescope.kernels.counting.words import LOOKAHEAD
from mergescope.kernels.decode import SPARE, Content, DecodingTable, decode_rows, decoded_size
from mergescope.kernels.tables.index import Texts
from mergescope.pipeline.tokenizer import Tokenizer

TOLERATED_LOSS = 0.01

# The scripts that are written without spaces between words.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\p{Tibetan}\p{Line_Break=Complex_Context}]")
# A Hangul syllable decomposes into two or three letters. Only the first is counted, so that a syllable is one.
_NOT_COUNTED = regex.compile(r"[\s\p{Hangul_Syllable_Type=V}\p{Hangul_Syllable_Type=T}]")
_KINDS = np.zeros(characters.CODE_POINTS, CharacterKind.dtype)
_DECODING_TABLES: WeakKeyDictionary[Tokenizer, DecodingTable] = WeakKeyDictionary()


def is_lossy(lost_share: float | None) -> bool:
    """Whether so much was lost that a count of tokens looks better than it is."""
    return lost_share is not None and lost_share > TOLERATED_LOSS


def lost_share(tokenizer: Tokenizer, text: bytes, ids: ArrayLike) -> float:
    """The share of a text's characters that these ids, which have no BOS or EOS, do not keep."""
    texts = laid_out([text])
    values = np.asarray(ids, np.int32)
    lost = total_lost(missing_characters(tokenizer, texts, values, np.array([len(values)])))
    [counts] = count_characters(texts)
    return int(lost[0]) / max(int(counts["visible"] + counts["spaces"]), 1)


def missing_characters(
    tokenizer: Tokenizer, texts: Texts, ids: NDArray[np.int32], ends: NDArray[np.int64]
) -> NDArray[np.int64]:
    """For each text, how many more visible characters it has than its tokens, and how many more spaces.

    `ends` says where each text's ids end. The numbers may be negative. Those of a text's parts add up to the whole's.
    """
    kept = count_characters(_decoded_without_unknown(tokenizer, ids, ends))
    given = count_characters(texts)
    return np.column_stack([given["visible"] - kept["visible"], given["spaces"] - kept["spaces"]])


def total_lost(missing: NDArray[np.int64]) -> NDArray[np.int64]:
    """The characters that each text lost, from its row of `missing_characters`."""
    return missing.clip(0).sum(axis=1)


def laid_out(texts: Sequence[bytes]) -> Texts:
    """Texts as the counting kernels need them: with a space on each side of each, and room to read past the last."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = np.cumsum(lengths + 1)
    data = b" ".join([b"", *texts, bytes(LOOKAHEAD)])
    return Texts(data=np.frombuffer(data, np.uint8), starts=ends - lengths, ends=ends)


def count_characters(texts: Texts) -> NDArray[np.void]:
    """The `CharacterCounts` of each text."""
    counts = np.zeros(len(texts.starts), CharacterCounts.dtype)
    tally = CharacterTally(kinds=_KINDS, counts=counts)
    while not characters.count_characters(tally, texts):
        for code in np.flatnonzero(_KINDS["state"] == characters.WANTED).tolist():
            _learn(code)
    return counts


def _decoded_without_unknown(tokenizer: Tokenizer, ids: NDArray[np.int32], ends: NDArray[np.int64]) -> Texts:
    if tokenizer not in _DECODING_TABLES:
        contents = tokenizer.spec.vocabulary.contents
        rows = np.empty(len(contents), Content.dtype)
        rows["start"] = contents.starts
        rows["size"] = contents.lengths
        if tokenizer.spec.fallback.unknown_id is not None:
            rows["size"][tokenizer.spec.fallback.unknown_id] = 0
        data = np.append(contents.data, np.zeros(SPARE, np.uint8))
        _DECODING_TABLES[tokenizer] = DecodingTable(data=data, contents=rows)
    table = _DECODING_TABLES[tokenizer]
    # One byte follows each text.
    decoded = np.zeros(decoded_size(table, ids) + len(ends) + LOOKAHEAD, np.uint8)
    text_ends = np.empty(len(ends), np.int64)
    decode_rows(table, ids, ends, decoded, text_ends)
    return Texts(data=decoded, starts=np.append(0, text_ends[:-1] + 1), ends=text_ends)


def _learn(code: int) -> None:
    character = chr(code)
    visible = len(_NOT_COUNTED.sub("", unicodedata.normalize("NFKD", character)))
    _KINDS[code] = (characters.WANTED, visible, character.isspace(), bool(_UNSPACED.match(character)))
    _KINDS["state"][code] = characters.KNOWN  # Last, since another thread may be reading the row.
