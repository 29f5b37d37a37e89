"""What CLIP does to a text before it splits it: `ftfy.fix_text`, then `html.unescape` twice, then lower case.

Those are called only on the lines and words that may need them, since ftfy is thirty times slower than encoding. In
any other line it would only replace single characters and normalize, and the engine's own steps do that.
"""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count

import numpy as np

from mergescope.errors import MergescopeError
from mergescope.spec import CharsMap, Lowercase, Match, Pattern, PythonRewrite, RepairUtf8, Step, UnicodeForm

# CLIP's own pattern, which ignores case. The text is in lower case by then, where only the long s has another form.
WORDS = r"<\|[sſ]tartoftext\|>|<\|endoftext\|>|'[sſ]|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}\u0345]+"

_LIGATURES = "ĲĳǄǅǆǇǈǉǊǋǌǱǲǳŉﬀﬁﬂﬃﬄﬅﬆ"
_WIDE_AND_NARROW = range(0xFF01, 0xFFF0)
_BLOCK = 256  # The children of one node of a character map lie in one such block.

# The encodings that ftfy thinks UTF-8 may have been mistaken for. A pattern for each alone would be slow to compile.
_ENCODING_GROUPS = (
    ("latin-1", "iso8859-2", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257"),
    ("mac-roman", "cp437"),
)
_ACCENT = r"[\u0300-\u036f]"
# Control characters, surrogates and U+FFFD.
_DAMAGED = r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u206a-\u206f\ud800-\udfff\ufeff\ufff9-\ufffd]"
# ftfy repeats its repairs until nothing changes. So these patterns also match what a first round turns into a symptom.
_ENTITY = r"[&＆][#0-9A-Za-z\x80-\U0010ffff]*[;；\u037e]"
_DISGUISED = rf"[Ǆǅǆ\u0387\u1f70-\u1fff\u2126\u212b\uffe0-\uffee]|[ϊϋ\u212a\uff01-\uff5e{_LIGATURES}]{_ACCENT}"


@cache
def cleaning_steps() -> tuple[Step, ...]:
    """Return the steps that clean a text as CLIP does."""
    symptoms = "|".join([_ENTITY, _DAMAGED, _DISGUISED, *map(_misread_character, _ENCODING_GROUPS)])
    doubtful_lines = Pattern(rf"[^\n]*(?:{symptoms})[^\n]*")
    doubtful_words = Pattern(r"[^\n ]*(?:&[#A-Za-z]|Σ|\|>)[^\n ]*")
    return (
        RepairUtf8(),
        PythonRewrite(doubtful_lines, _repaired_lines, "ftfy's repair of wrongly decoded text", "cafÃ©"),
        CharsMap(_compiled(_replacements()), "longest"),
        UnicodeForm("NFC", "16.0"),
        PythonRewrite(doubtful_words, _cleaned_words, "the decoding of HTML entities", "<b>&amp;"),
        Lowercase("16.0"),
    )


def _misread_character(encodings: Sequence[str]) -> str:
    """A pattern for the start of a character's UTF-8 as it looks in these encodings, such as `Ã©` for `é`."""

    def any_of(values: Sequence[int]) -> str:
        characters = [bytes([value]).decode(name, "ignore") or chr(value) for value in values for name in encodings]
        decomposed = [unicodedata.normalize("NFD", character) for character in characters]
        letters = [parts[0] for parts in decomposed if len(parts) > 1]
        accented = f"|[{''.join(letters)}]{_ACCENT}+" if letters else ""
        return f"(?:[{''.join(characters)}]{accented})"

    # ftfy allows for a byte that has become a question mark and, after a few first bytes, for one that is a space.
    following = f"(?:{any_of(range(0x80, 0xC0))}|[?？])"
    space = "[ \u3000]"
    shapes = [
        any_of(range(0xC0, 0xE0)) + following,
        any_of(range(0xE0, 0xF5)) + following + following,
        any_of(b"\xc2\xc3\xc5\xce\xd0\xd9") + space,
        any_of(b"\xe0\xe1\xe2\xe3\xf0") + f"(?:{following}{space}|{space}{following})",
    ]
    return "|".join(shapes)


def _repaired_lines(piece: bytes, lines: Sequence[Match]) -> Iterator[str]:
    """ftfy takes a `<` for a sign of real HTML, and leaves entities alone from that line on."""
    import ftfy  # It takes a while to import, and most texts never get here.

    first_tag = piece.find(b"<")
    for line in lines:
        in_html = 0 <= first_tag < line.start
        config = ftfy.TextFixerConfig(unescape_html=False if in_html else "auto", explain=False)
        # It judges a line together with its line end.
        line_end = piece[line.end : line.end + 1].decode()
        yield ftfy.fix_text(line.text + line_end, config).removesuffix(line_end)


def _cleaned_words(piece: bytes, words: Sequence[Match]) -> Iterator[str]:
    """These are also lowercased here, since Python looks at a sigma's neighbours to choose between σ and ς."""
    for word in words:
        try:
            text = html.unescape(html.unescape(word.text)).lower()
        except ValueError:
            raise MergescopeError("an HTML entity has too many digits for Python, so CLIP fails there too") from None
        yield _with_chunks_apart(text) if "oftext|>" in text else text


def _with_chunks_apart(text: str) -> str:
    """Punctuation takes the `<|` of a special token along. Spaces between the chunks then keep it from being found."""
    import regex  # It too takes a while to import.

    return " ".join(regex.findall(WORDS, text))


def _replacements() -> dict[str, str]:
    """ftfy's repairs of single characters: wide and narrow forms, ligatures and curly quotes."""
    table = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in _WIDE_AND_NARROW}
    for ligature in _LIGATURES:
        _, *codes = unicodedata.decomposition(ligature).split()
        table[ligature] = "".join(chr(int(code, 16)) for code in codes)
    straight = dict.fromkeys("\u02bc\u2018\u2019\u201a\u201b", "'") | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    table = {key: value.translate(str.maketrans(straight)) for key, value in table.items()} | straight
    return {key: value for key, value in table.items() if key != value}


def _compiled(table: dict[str, str]) -> bytes:
    """A character map in SentencePiece's layout: a trie in a double array, and a pool of replacements.

    A node's child for a byte is the unit at the node's base XOR that byte. Here each inner node has a block to itself,
    and the bases of the leaves, which hold places in the pool, come after those.
    """
    keys = {key.encode(): value.encode() for key, value in table.items()}
    inner = sorted({key[:length] for key in keys for length in range(len(key))})
    bases = {prefix: _BLOCK * (number + 1) for number, prefix in enumerate(inner)}
    bases |= zip(keys, count(_BLOCK * (len(inner) + 1)))
    units = np.zeros(_BLOCK * (len(inner) + 2 + len(keys) // _BLOCK), "<u4")
    units[0] = bases[b""] << 10
    pool = b""
    for prefix, base in list(bases.items())[1:]:
        place = bases[prefix[:-1]] ^ prefix[-1]
        units[place] = (place ^ base) << 10 | prefix[-1]
        if prefix in keys:
            units[place] |= 1 << 8
            units[base] = 1 << 31 | len(pool)
            pool += keys[prefix] + b"\0"
    return units.nbytes.to_bytes(4, "little") + units.tobytes() + pool
