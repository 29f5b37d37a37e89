"""subword-nmt's codes: on each line, the two parts of a merge. `</w>` marks the end of a word.

After a first line of `#version: 0.2`, the mark is attached to a word's last character. Without that line, it is a
symbol of its own. fastBPE's codes have it attached, no version line, and a count after each merge.
"""

import string
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import regex

from mergescope import limits
from mergescope.errors import MergescopeError
from mergescope.formats.files import File, check_limit, damaged, path_of, read_text, title_of
from mergescope.formats.merges import merge_rows
from mergescope.kernels.tables.index import Index
from mergescope.spec import About, Bpe, Decoding, Fallback, Kind, Pattern, Replace, Spec, Split, Vocabulary
from mergescope.strings import Strings

END_OF_WORD = "</w>"
VERSION_LINE = "#version: 0.2"

_NOTE = (
    "These codes hold no ids, so the numbering is mergescope's own. The cuts are subword-nmt's. A character beyond "
    "ASCII that no merge names is shown as <unk>, where subword-nmt keeps it."
)
_WORDS = Split(Pattern(r"[^ \r\n]+", "oniguruma"), "removed", invert=True)
# A mark that is a symbol of its own is held as the space that follows the word.
_SPACE_AFTER_WORDS = Replace(Pattern(r"[\r\n]", "oniguruma"), " "), Replace(Pattern(r"\z", "oniguruma"), " ")
_WORDS_WITH_SPACE = Split(Pattern(r"[^ ]+ ", "oniguruma"), "removed", invert=True)


def read(file: File, beside: Mapping[str, File]) -> Spec:
    version, pairs = _parsed(file)
    attached = version == "0.2" if version else _has_attached_marks(pairs)
    symbols = _symbols(pairs, attached)
    spellings = Strings.of(symbol.encode() for symbol in symbols)
    contents = Strings.of(regex.sub(f"{END_OF_WORD}$", " ", symbol).encode() for symbol in symbols)
    kinds = np.full(len(symbols), Kind.NORMAL, np.uint8)
    kinds[0] = Kind.UNKNOWN
    pieces = (spellings if attached else contents).blanked(kinds == Kind.UNKNOWN)

    left = Strings.of(pair[0].encode() for pair in pairs)
    right = Strings.of(pair[1].encode() for pair in pairs)
    merges, _ = merge_rows(Index.of(spellings), len(symbols), left, right)
    spec = Spec(
        About(title_of(file), "subword-nmt", "subword-nmt", "BPE", (file.name,), path_of(file), (_NOTE,)),
        Vocabulary(spellings, pieces, contents, kinds),
        Bpe(merges, "character", final_suffix=END_OF_WORD.encode() if attached else b""),
        split=(_WORDS,),
        fallback=Fallback(unknown_id=0),
        decoding=Decoding(strip_last_space=True),
        roles={"unk": 0},
    )
    return spec if attached else replace(spec, normalize=_SPACE_AFTER_WORDS, split=(_WORDS_WITH_SPACE,))


def _parsed(file: File) -> tuple[str | None, list[tuple[str, str]]]:
    """The version, if the file gives one, and the merges."""
    version = None
    pairs: list[tuple[str, str]] = []
    for number, line in enumerate(regex.split("\r\n|\r|\n", read_text(file)), start=1):
        # Only a space separates, since a tab or any other whitespace can be part of a word.
        parts = [part for part in line.split(" ") if part]
        if not pairs and (header := regex.fullmatch(r"(?i)\s*#version:\s*(\S+)\s*", line)):
            version = header[1]
        elif len(parts) == 2 or (len(parts) == 3 and parts[2].isdecimal()):
            pairs.append((parts[0], parts[1]))
        elif line.strip():
            raise damaged(file, f"line {number:,} is not two symbols with a space between")
        check_limit(file, "merges", len(pairs), limits.MAX_MERGES)
    if version not in (None, "0.1", "0.2"):
        raise MergescopeError(f"{file.name} has the version {version[:20]!r}, and only 0.1 and 0.2 are known.")
    return version, pairs


def _has_attached_marks(pairs: list[tuple[str, str]]) -> bool:
    """A mark of its own must be merged before any symbol can end in it."""
    return not any(right == END_OF_WORD for _, right in pairs)


def _symbols(pairs: list[tuple[str, str]], attached: bool) -> list[str]:
    """<unk>, the characters in order of code point, and then what the merges name, in their order."""
    named = "".join(part.removesuffix(END_OF_WORD) for pair in pairs for part in pair)
    characters = sorted({*named, *string.ascii_letters, *string.digits, *string.punctuation})
    ends = [character + END_OF_WORD for character in characters] if attached else [END_OF_WORD]
    merged = [symbol for left, right in pairs for symbol in (left, right, left + right)]
    return ["<unk>", *dict.fromkeys([*characters, *ends, *merged])]
