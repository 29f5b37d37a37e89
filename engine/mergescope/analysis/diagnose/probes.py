"""Texts to try when two tokenizers may differ, from the cheapest to the most thorough."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from mergescope.strings import Strings

# What people really write. A difference on one of these is never put down to a runtime's quirk.
ORDINARY = (
    "Hello",
    "Hello, world!",
    " The quick brown fox jumps over the lazy dog.",
    "I'm sure it's fine, but they've said we'll DON'T",
    "internationalization, brutalist and Boulter",
    "“Quoted” text — with an ellipsis…",
    "In 2024, 1234567 people paid $19.99 (15%).",
    "3.14159 + 100000 = 0x1F, at 12:30",
    "one  two   three    four ",
    "first line\nsecond line\n\nnew paragraph\n",
    "a,b\r\n1,2\r\n",
    "def main(x):\n    if x == 1:\n\t\treturn x_y[0]\n",
    'camelCaseName = {"key": null}; // HTTPServer',
    "# Title\n\n- **bold** `code` ~/path/to/file",
    "https://example.com/a?b=c&d=e",
    "Café déjà vu, naïve Straße, El Niño",
    "cafe\u0301 and man\u0303ana",
    "Tiếng Việt rất hay",
    "İstanbul'da güzel bir gün",
    "Привет, мир! Как дела?",
    "Καλημέρα κόσμε",
    "مرحبا بالعالم ١٢٣",
    "שלום עולם",
    "नमस्ते दुनिया, यह बाज़ार है।",
    "สวัสดีชาวโลก",
    "你好，世界！今天是2024年。",
    "こんにちは、カタカナと漢字",
    "안녕하세요 세계",
    "Ｗｉｄｅ ﬁne ½ x² №5\u00a0km",
    "Nice 👍🏽 🙂🦙 ❤️",
)
# One character of each class that patterns and normalizers tell apart.
_CLASSES = "aeAs1 \n\t\r.,'-_(/$`~é中。\u0301"
_RARE_CHARACTERS = "\0\x01\x0b\x7f\x85\xa0\xad\u200b\u3000\ufeff\ufffd▁Ġ\U000f0000"
_LIKE_CONTRACTIONS = ("some", "time", "real", "very", "more", "llama", "data")
_RUNS = ("0", " ", "\n", "\t", ".", "-", "=", "a")


def short_texts() -> list[str]:
    combined = ("".join(each) for length in (1, 2, 3) for each in product(_CLASSES, repeat=length))
    runs = (unit * length + end for unit in _RUNS for length in (*range(4, 20), 32, 33) for end in ("", "a", "1"))
    # A word after an apostrophe may start as a contraction does.
    after_apostrophes = (f"O'{case(word)}" for word in _LIKE_CONTRACTIONS for case in (str.lower, str.title, str.upper))
    return [*combined, *runs, *after_apostrophes, *ORDINARY]


def characters() -> list[str]:
    """Nearly every character that some normalizer changes."""
    return [
        chr(code) for first, end in [(1, 0x3400), (0xF900, 0xFFFE), (0x1D400, 0x1D800)] for code in range(first, end)
    ]


def mixed_texts(parts: Sequence[str], count: int = 3000) -> list[str]:
    """Texts strung together at random from short texts and `parts`. They are the same on every run."""
    rng = random.Random(0)
    common = [*_CLASSES, *_RARE_CHARACTERS, *(word for text in ORDINARY for word in text.split())]
    groups = [common, common, parts] if parts else [common]
    return ["".join(rng.choice(rng.choice(groups)) for _ in range(rng.randint(2, 8))) for _ in range(count)]


def joined_tokens(contents: Strings, parts: Sequence[str], count: int = 6000) -> list[str]:
    """Texts strung together at random from tokens, whitespace and `parts`. They are the same on every run."""
    rng = random.Random(0)
    tokens = valid_texts(contents.take(slice(None, None, len(contents) // count + 1))) or ["a"]
    groups = [tokens, tokens, tokens, [*_CLASSES, *_RARE_CHARACTERS], parts or tokens]
    return ["".join(rng.choice(rng.choice(groups)) for _ in range(rng.randint(2, 4))) for _ in range(count)]


def token_texts(contents: Strings) -> Iterator[list[str]]:
    """Tokens as texts, the shortest first and a batch at a time."""
    order = np.argsort(contents.lengths, kind="stable")
    for start in range(0, len(order), 40_000):
        yield valid_texts(contents.take(order[start : start + 40_000]))


def valid_texts(items: Iterable[bytes]) -> list[str]:
    return [text for item in items if "\ufffd" not in (text := item.decode(errors="replace")) and text]


def completions(data: bytes) -> list[str]:
    """Valid texts that hold these bytes, which may start or end in the middle of a character."""
    if text := valid_texts([data]):
        return text
    starts = [b""]
    ends = [b""]
    if 0x80 <= data[0] < 0xC0:
        starts = [b"\xc3", b"\xd0", b"\xe4", b"\xe4\xb8", b"\xe2", b"\xea", b"\xf0", b"\xf0\x9f", b"\xf0\xa0\x80"]
    ends += [bytes([first, *[0x80] * more]) for more in range(3) for first in (0x80, 0x91, 0xA0, 0xBD)]
    return valid_texts(start + data + end for start in starts for end in ends)


def in_contexts(texts: Iterable[str]) -> list[str]:
    """Each text alone, and beside characters that keep it from being a whole chunk or from following a space."""
    frames = ("{}", "\n{}", "1{}", "{}q", "{}zq", "q{}", "{}~", "~{}", "{}龘", "龘{}", "{}\n", "{} a", "a{}a")
    return [frame.format(text) for text in texts for frame in frames]
