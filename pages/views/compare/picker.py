"""Choosing a corpus: its files, their format, and their columns. Any page can use it."""

from typing import NamedTuple

import streamlit as st

from mergescope.corpus import BY_COLUMN, BY_FILE, FORMATS, ColumnName, Corpus, Source
from pages.components import layout, uploads
from pages.server import hosting
from pages.state import kept

_EACH_FILE = "Each file"
_EACH_COLUMN = "Each text column"
_EACH_LINE = "Each line"


class CorpusChoice(NamedTuple):
    """What is on screen. Two are equal if they choose the same, so it can be a result's input."""

    sources: tuple[Source, ...]  # Empty until the visitor gives a file.
    format: str | None
    columns: tuple[str, ...]
    group_by: str | ColumnName | None
    lines: bool

    def corpus(self) -> Corpus:
        return Corpus(self.sources, column=self.columns, group_by=self.group_by, lines=self.lines, format=self.format)

    @property
    def names(self) -> list[str]:
        """Of the uploads and the path."""
        return [str(getattr(source, "name", source)) for source in self.sources]


def pick_corpus(key: str, *, grouping: bool = False, lines: bool | None = None) -> CorpusChoice:
    """Draws the inputs, whose keys start with `key`, and returns what they hold.

    With `grouping`, it asks how to group. If `lines` is given, it does not ask whether a line or a file is a document.
    """
    sources = _pick_sources(key)
    group_by = None
    row = st.container(horizontal=True, vertical_alignment="bottom")
    names = {name: kind for kind, name in FORMATS.items()}
    format_name = row.selectbox("Format", list(names), None, key=kept.key(f"{key}-format"), placeholder="Detect")
    kind = names[format_name] if format_name else None
    available = _columns_of(key, sources, kind)
    columns = row.multiselect(
        "Text columns", available, key=kept.key(f"{key}-columns"), placeholder="Detect", accept_new_options=True
    )
    if grouping:
        with row:
            group_by = _pick_grouping(key, available, several_columns=len(columns) > 1)
    if lines is None:
        unit = row.selectbox(
            "In plain text, a document is", ["The whole file", _EACH_LINE], key=kept.key(f"{key}-lines")
        )
        lines = unit == _EACH_LINE
    return CorpusChoice(sources, kind, tuple(columns), group_by, lines)


def _pick_sources(key: str) -> tuple[Source, ...]:
    """Only the computer's owner may name its files."""
    label = "Text, JSON, CSV or Parquet files, packed or not"
    if not hosting.is_owner():
        return tuple(uploads.files(label, key=f"{key}-files"))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        files = uploads.files(label, key=f"{key}-files")
    label = "Or a file or folder on this computer, of any size"
    typed = right.text_input(label, placeholder="~/data/corpus", key=kept.key(f"{key}-path"))
    path = typed.strip().strip("\"'")
    return (*files, path) if path else tuple(files)


def _columns_of(key: str, sources: tuple[Source, ...], kind: str | None) -> list[str]:
    """If a file cannot be read, this says why, and the other inputs are still drawn."""
    with layout.errors_shown():
        return kept.computed(f"{key}-columns", (sources, kind), lambda: Corpus(sources, format=kind).columns())
    return []


def _pick_grouping(key: str, columns: list[str], several_columns: bool) -> str | ColumnName | None:
    ways = [_EACH_FILE, _EACH_COLUMN] if several_columns else [_EACH_FILE]
    # A name may be typed too, since only the first rows were searched for columns.
    chosen = st.selectbox(
        "Group by",
        [*ways, *columns],
        None,
        key=kept.key(f"{key}-group"),
        placeholder="Nothing",
        accept_new_options=True,
    )
    if chosen == _EACH_FILE:
        return BY_FILE
    if chosen == _EACH_COLUMN:
        return BY_COLUMN if several_columns else None
    return ColumnName(chosen) if chosen else None
