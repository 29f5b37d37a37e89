"""The Train page's choice of text (a sample, typed text, word counts or files), and of a text to leave unseen."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import streamlit as st

from mergescope import MergescopeError
from mergescope.analysis.compare.passages import passages
from mergescope.corpus import Corpus
from mergescope.corpus.wording import left_out
from mergescope.training import read_word_counts
from pages.components import safe
from pages.components.text_box import set_box, text_box
from pages.server import hosting
from pages.state import kept
from pages.views.compare.picker import pick_corpus

_NOVEL = Path(__file__).parents[3] / "sample_models" / "pride-and-prejudice.txt"
_RHYME = "the singer sang a song, the ringer rang a gong; the singing and the ringing went along and along"
_UNSEEN_RHYME = "a stranger sings the longer song and brings the thing along"
_TYPED = "Typed text"
_COUNTS = "Word counts"
_FILES = "Files"
_MOST_QUICK_BYTES = 20_000

LANGUAGES = "languages"  # The name of the sample that is made of the built-in passages.

# The merges that suit each kind of text.
TABLE_MERGES = 10
TYPED_MERGES = 20
FILE_MERGES = 4000


@dataclass(frozen=True)
class TrainingText:
    """Two are equal if training on them gives the same result."""

    name: str  # A word or two, for the names of tokenizers.
    source: list[bytes] | dict[str, int] | Corpus = field(compare=False)
    identity: object  # Stands for `source` in a comparison.
    unseen: bytes
    usual_merges: int
    is_quick: bool  # Small enough to train on after every change, without waiting for a button.
    about: str = ""

    def is_due(self, is_current: bool, pressed: bool) -> bool:
        """Whether to train now. Files are read again whenever the button is pressed, since they may have changed."""
        return not is_current if self.is_quick else pressed

    def remarks(self) -> list[str]:
        """What the last reading of the files left out."""
        if not isinstance(self.source, Corpus) or not self.source.malformed.count:
            return []
        malformed = self.source.malformed
        return [f"Left out {left_out(malformed)} that could not be read: {'; '.join(map(str, malformed.listed[:10]))}."]

    def checked_source(self) -> list[bytes] | dict[str, int] | Corpus:
        """Raises if a guest's files hold too much text, as a small gzip file may."""
        if isinstance(self.source, Corpus) and not hosting.is_owner():
            size = 0
            for block in self.source.blocks():
                size += sum(map(len, block.texts))
                if size > hosting.max_text_bytes():
                    raise MergescopeError(
                        f"This shared server trains on {hosting.max_text_bytes() >> 20} MB of text at most. "
                        "Use less, or run mergescope on your own computer."
                    )
        return self.source


@cache
def _samples() -> dict[str, TrainingText]:
    novel, _, last_chapter = _NOVEL.read_text("utf-8").partition("Chapter 1\n")[2].strip().rpartition("Chapter 20\n")
    translations = [passage.text.encode().rpartition(b"\n\n") for passage in passages() if passage.script]

    def sample(name: str, documents: list[bytes], unseen: bytes, usual_merges: int, about: str) -> TrainingText:
        return TrainingText(name, documents, name, unseen, usual_merges, True, about)

    return {
        "A rhyme": sample(
            "rhyme", [_RHYME.encode()], _UNSEEN_RHYME.encode(), TYPED_MERGES, f"The unseen text is “{_UNSEEN_RHYME}”."
        ),
        "A novel": sample(
            "novel",
            [novel.encode()],
            last_chapter.strip().encode(),
            2000,
            "Nineteen chapters of Jane Austen's Pride and Prejudice. The unseen text is the twentieth.",
        ),
        f"{len(translations)} languages": sample(
            LANGUAGES,
            [start for start, _, _ in translations],
            b"\n".join(last_paragraph for _, _, last_paragraph in translations),
            2000,
            "One model-translated passage in each. The unseen text is their last paragraphs.",
        ),
    }


def choose(beside: Callable[[], None] | None = None, *, for_extending: bool = False) -> TrainingText | None:
    """Draw the choice, and return the text. It is None until files have been chosen.

    `beside` draws in the same row. An extension takes no table, and sets its own unseen text aside if it has none.
    """
    samples = _samples()
    options = [*samples, _TYPED, _COUNTS, _FILES]
    key = "train-on"
    if for_extending:
        options = [*list(samples)[:0:-1], _TYPED, _FILES]  # A rhyme is too short to extend on.
        key = "extend-on"
    with st.container(horizontal=True, vertical_alignment="center"):
        name = st.segmented_control(
            "Train on",
            options,
            default=options[0],
            required=True,
            key=kept.key(key),
            label_visibility="collapsed",
            wrap=True,
        )
        if beside:
            beside()
    if name in samples:
        return samples[name]
    draw_input = {_TYPED: _typed, _COUNTS: _word_counts, _FILES: _files}[name]
    if for_extending:
        return draw_input(b"")
    # The choice of files needs the whole width.
    left, right = (st.container(), st.container()) if name == _FILES else st.columns(2)
    with right:
        label = "Text that training does not see"
        safe.caption(label)
        unseen = text_box(key="unseen", value="lowest" if name == _COUNTS else _UNSEEN_RHYME, label=label)
    with left:
        return draw_input(unseen)


def fill_in(texts: Mapping[str, int] | list[str], unseen: str) -> None:
    """Put a table of word counts, or some documents, in its box and choose it. Call it in a callback."""
    set_box("unseen", unseen)
    if isinstance(texts, Mapping):
        kept.set_widget("train-on", _COUNTS)
        set_box("word-counts", ", ".join(f"{word} {count}" for word, count in texts.items()))
    else:
        kept.set_widget("train-on", _TYPED)
        kept.set_widget("train-by-line", len(texts) > 1)
        set_box("training", "\n".join(texts))


def _typed(unseen: bytes) -> TrainingText:
    label = "Training text"
    safe.caption(label)
    text = text_box(key="training", value=_RHYME, label=label)
    by_line = b"\n" in text and st.checkbox("Each line is a text of its own", key=kept.key("train-by-line"))
    documents = text.splitlines() if by_line else [text]
    name = _short_name(text[:200].decode(errors="ignore"))
    return TrainingText(name, documents, documents, unseen, TYPED_MERGES, len(text) <= _MOST_QUICK_BYTES)


def _word_counts(unseen: bytes) -> TrainingText:
    label = "Words and their counts"
    safe.caption(f"{label}, one to a line or with commas between")
    text = text_box(key="word-counts", value="low 5, lower 2, newest 6, widest 3", label=label)
    table = read_word_counts(text.decode(errors="replace"))
    name = _short_name(" ".join(list(table)[:2]))
    return TrainingText(name, table, list(table.items()), unseen, TABLE_MERGES, len(text) <= _MOST_QUICK_BYTES)


def _files(unseen: bytes) -> TrainingText | None:
    choice = pick_corpus("train")
    if not choice.sources:
        return None
    name = _short_name(Path(choice.names[0]).name.partition(".")[0])
    return TrainingText(name, choice.corpus(), choice, unseen, FILE_MERGES, is_quick=False)


def _short_name(text: str) -> str:
    return "-".join(re.findall(r"\w+", text)[:2])[:24] or "text"
