"""One passage in many languages, and samples of other kinds of text, with what each costs in tokens."""

import io
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from mergescope.analysis.compare.loss import is_lossy, lost_share
from mergescope.analysis.compare.metrics import ratio
from mergescope.analysis.inputs import ids_of
from mergescope.corpus import BY_FILE, Corpus
from mergescope.pipeline.tokenizer import Tokenizer

CAVEAT = (
    "This is a small sample: one passage of about 200 words, model-written in English and model-translated. "
    "Count your own corpus before you decide."
)
# Each language's file, name and script.
_LANGUAGES = """en English Latin, es Spanish Latin, fr French Latin, de German Latin, pt Portuguese Latin,
pl Polish Latin, tr Turkish Latin, id Indonesian Latin, sw Swahili Latin, vi Vietnamese Latin, ru Russian Cyrillic,
uk Ukrainian Cyrillic, el Greek Greek, he Hebrew Hebrew, ar Arabic Arabic, fa Persian Arabic, hi Hindi Devanagari,
bn Bengali Bengali, ta Tamil Tamil, th Thai Thai, zh Chinese Han, ja Japanese Kana, ko Korean Hangul"""
_OTHER_KINDS = ("Code", "JSON", "Numbers", "Emoji")


class Passage(NamedTuple):
    name: str
    script: str | None  # None if it is not a translation.
    text: str


class PassageCost(NamedTuple):
    """What one passage costs one tokenizer. The numbers are None if the tokenizer fails on it."""

    passage: str
    name: str
    tokens: int | None = None
    relative_to_english: float | None = None  # None for code and the like, which are not translations.
    bytes_per_token: float | None = None
    lost_share: float | None = None
    lost: bool = False  # So much of the text is lost that few tokens are no merit.


@cache
def passages() -> tuple[Passage, ...]:
    """The translations, with English first, and then the other samples."""

    def read(stem: str) -> str:
        return files(__name__).joinpath(f"{stem}.txt").read_text("utf-8").removesuffix("\n")

    languages = [Passage(name, script, read(code)) for code, name, script in map(str.split, _LANGUAGES.split(","))]
    return (*languages, *(Passage(name, None, read(name.lower())) for name in _OTHER_KINDS))


def sample_corpus() -> Corpus:
    """The translations as a parallel corpus, with a group for each language and a document for each paragraph."""
    sources = []
    for passage in passages():
        if passage.script:
            source = io.BytesIO(passage.text.encode())
            source.name = passage.name
            sources.append(source)
    return Corpus(sources, group_by=BY_FILE, lines=True, format="text")


def passage_costs(tokenizers: Mapping[str, Tokenizer]) -> list[PassageCost]:
    """Passage by passage, without BOS or EOS."""
    english = {name: ids_of(tokenizer, passages()[0].text) or [] for name, tokenizer in tokenizers.items()}
    costs = []
    for passage in passages():
        text = passage.text.encode()
        for name, tokenizer in tokenizers.items():
            ids = ids_of(tokenizer, text)
            if ids is None:
                costs.append(PassageCost(passage.name, name))
                continue
            relative = ratio(len(ids), len(english[name])) if passage.script else None
            lost = lost_share(tokenizer, text, ids)
            bytes_per_token = ratio(len(text), len(ids))
            costs.append(PassageCost(passage.name, name, len(ids), relative, bytes_per_token, lost, is_lossy(lost)))
    return costs
