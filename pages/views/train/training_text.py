"""The Train page's choice of text: a sample, typed text or uploaded files, and a text that training does not see."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import streamlit as st

from mergescope import MergescopeError
from mergescope.analysis.compare.passages import passages
from mergescope.corpus import Corpus
from pages.components import safe
from pages.components.text_box import text_box
from pages.server import hosting

_NOVEL = Path(__file__).parents[3] / "sample_models" / "pride-and-prejudice.txt"
_RHYME = "the singer sang a song, the ringer rang a gong; the singing and the ringing went along and along"
_UNSEEN_RHYME = "a stranger sings the longer song and brings the thing along"
_TYPED, _FILES = "Typed text", "Files"


@dataclass
class TrainingText:
    source: list[bytes] | Corpus
    unseen: bytes
    usual_size: int
    about: str = ""

    def documents(self) -> Iterator[bytes]:
        if isinstance(self.source, Corpus) and hosting.is_shared():
            # A small gzip file may hold any amount of text.
            size = 0
            for block in self.source.blocks():
                if (size := size + sum(map(len, block.texts))) > hosting.max_text_bytes():
                    raise MergescopeError(
                        f"This shared server trains on {hosting.max_text_bytes() >> 20} MB of text at most. "
                        "Use less, or run mergescope on your own computer."
                    )
        return iter(self.source)


@cache
def _samples() -> dict[str, TrainingText]:
    novel, _, last_chapter = _NOVEL.read_text("utf-8").partition("Chapter 1\n")[2].strip().rpartition("Chapter 20\n")
    parts = [passage.text.encode().rpartition(b"\n\n") for passage in passages() if passage.script]
    return {
        "A rhyme": TrainingText(
            [_RHYME.encode()], _UNSEEN_RHYME.encode(), 300, f"The unseen text is “{_UNSEEN_RHYME}”."
        ),
        "A novel": TrainingText(
            [novel.encode()],
            last_chapter.strip().encode(),
            2000,
            "Nineteen chapters of Jane Austen's Pride and Prejudice. The unseen text is the twentieth.",
        ),
        f"{len(parts)} languages": TrainingText(
            [part[0] for part in parts],
            b"\n".join(part[2] for part in parts),
            2000,
            "One model-translated passage in each. The unseen text is their last paragraphs.",
        ),
    }


def choose() -> TrainingText | None:
    """None until files have been chosen."""
    samples = _samples()
    with st.container(horizontal=True, vertical_alignment="center"):
        options = [*samples, _TYPED, _FILES]
        name = st.segmented_control(
            "Train on", options, default=options[0], required=True, key="train-on", label_visibility="collapsed"
        )
        if name in samples:
            safe.caption(samples[name].about)
            return samples[name]
    left, right = st.columns(2)
    with right:
        safe.caption(label := "Text that training does not see")
        unseen = text_box(key="unseen", value=passages()[0].text.partition("\n")[0], label=label)
    with left:
        if name == _TYPED:
            safe.caption(label := "Training text")
            return TrainingText([text_box(key="training", value=_RHYME, label=label)], unseen, 300)
        label = "Text, JSON Lines, CSV or Parquet, gzipped or not"
        if not (files := st.file_uploader(label, accept_multiple_files=True, key="train-files")):
            return None
        columns = Corpus(files).columns()
        column = st.selectbox("Column", columns, None, placeholder="Find the text") if len(columns) > 1 else None
        return TrainingText(Corpus(files, column=column), unseen, 4096)
