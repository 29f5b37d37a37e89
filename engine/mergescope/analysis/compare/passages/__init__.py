"""One passage in many languages, and samples of other kinds of text, with what each costs in tokens."""

import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mergescope.analysis.compare.statistics import ratio
from mergescope.analysis.inputs import ids_of
from mergescope.pipeline.tokenizer import Tokenizer

CAVEAT = (
    "This is a small sample: one passage of about 200 words, model-written in English and model-translated. "
    "Count your own corpus before you decide."
)
_LANGUAGES = """en English Latin, es Spanish Latin, fr French Latin, de German Latin, pt Portuguese Latin,
pl Polish Latin, tr Turkish Latin, id Indonesian Latin, sw Swahili Latin, vi Vietnamese Latin, ru Russian Cyrillic,
uk Ukrainian Cyrillic, el Greek Greek, he Hebrew Hebrew, ar Arabic Arabic, fa Persian Arabic, hi Hindi Devanagari,
bn Bengali Bengali, ta Tamil Tamil, th Thai Thai, zh Chinese Han, ja Japanese Kana, ko Korean Hangul"""
_DOMAINS = ("Code", "JSON", "Numbers", "Emoji")


class Passage(NamedTuple):
    name: str
    script: str | None  # None if it is not a translation.
    text: str


class Cost(NamedTuple):
    """What one passage costs one tokenizer. The numbers are None if the tokenizer fails on it."""

    passage: str
    name: str
    tokens: int | None
    relative_to_english: float | None  # None for code and the like, which say something else.
    bytes_per_token: float | None
    lost: bool  # Much of the text became unknown or was dropped, so few tokens are no merit.


@cache
def passages() -> tuple[Passage, ...]:
    """English comes first."""

    def read(stem: str) -> str:
        return files(__name__).joinpath(f"{stem}.txt").read_text("utf-8").removesuffix("\n")

    languages = [Passage(name, script, read(code)) for code, name, script in map(str.split, _LANGUAGES.split(","))]
    return (*languages, *(Passage(name, None, read(name.lower())) for name in _DOMAINS))


def passage_costs(tokenizers: Mapping[str, Tokenizer]) -> list[Cost]:
    """Passage by passage, without BOS or EOS."""
    costs = []
    english: dict[str, int | None] = {}
    for passage in passages():
        for name, tokenizer in tokenizers.items():
            ids = ids_of(tokenizer, passage.text)
            tokens = None if ids is None else len(ids)
            relative = ratio(tokens, english.setdefault(name, tokens)) if passage.script else None
            lost = ids is not None and _is_lost(tokenizer, passage.text, ids)
            costs.append(Cost(passage.name, name, tokens, relative, ratio(len(passage.text.encode()), tokens), lost))
    return costs


def _is_lost(tokenizer: Tokenizer, text: str, ids: list[int]) -> bool:
    """Whether a tenth of the characters are gone. Spacing, case and accents are a normalizer's to change."""
    known = np.array(ids, np.int32)
    kept = tokenizer.decode(known[known != tokenizer.spec.fallback.unknown_id])
    return _solid_length(kept) < 0.9 * _solid_length(text)


def _solid_length(text: str) -> int:
    return sum(unicodedata.category(character)[0] not in "CMZ" for character in unicodedata.normalize("NFKD", text))
