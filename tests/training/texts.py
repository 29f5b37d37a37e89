"""Texts and trained tokenizers that the tests share."""

from functools import cache
from pathlib import Path

import mergescope

SAMPLES = Path(__file__).parents[2] / "sample_models"
NOVEL = (SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")
CORPUS = NOVEL[:20_000] + "naïve café 日本語 12345 678 🦙 x = f(y);\n\n    indented\t" * 20
PROBES = [
    "",
    " ",
    "Hello world",
    " two  spaces   and\ta tab\r\n\n",
    "It's 1234567 o'clock; they'RE naïve, aren't they?",
    "日本語 한국어 🦙🙂 Ġthe <0x41>",
    NOVEL[30_000:33_000],
]


@cache
def trained(split, *special):
    return mergescope.train(CORPUS, 100 if split == "characters" else 700, split=split, special_tokens=special)
