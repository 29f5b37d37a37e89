"""Compare's view of the vocabularies themselves."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis.compare.overlap import Overlap, overlap
from mergescope.analysis.compare.views.vocabularies import overlap_figure, scripts_figure
from mergescope.analysis.explore.token_table import token_columns
from mergescope.display import counted
from pages.components import downloads, layout, safe, tables
from pages.state import kept
from pages.views.compare import heat_map

_PAGE_ROWS = 200


def draw(tokenizers: dict[str, Tokenizer]) -> None:
    names = list(tokenizers)
    found = kept.computed("compare-overlap", list(tokenizers.items()), lambda: overlap(tokenizers))
    figure = overlap_figure(names, found)
    layout.section("Overlap", f"{figure.title}.")
    heat_map.draw(figure, "overlap", lambda: _matrix(names, names, found.shared.tolist()))

    layout.section("Unique tokens", "Those that none of the other vocabularies has.")
    _unique(tokenizers, found)

    layout.section("Scripts", "How many tokens each vocabulary spends on each script.")
    scripts = found.scripts
    heat_map.draw(scripts_figure(names, found), "scripts", lambda: _matrix(scripts, names, scripts.values()))


def _matrix(rows: Iterable[str], columns: Sequence[str], cells: Iterable[list[int]]) -> DataFrame:
    return DataFrame([[row, *counts] for row, counts in zip(rows, cells, strict=True)], columns=["", *columns])


@layout.live
def _unique(tokenizers: dict[str, Tokenizer], found: Overlap) -> None:
    unique = dict(zip(tokenizers, found.unique, strict=True))
    name = st.selectbox("Unique to", list(unique), key=kept.key("compare-unique"), width=360)
    token_pages(tokenizers[name], unique[name], "unique-tokens")


def token_pages(
    tokenizer: Tokenizer, ids: NDArray[np.int64], stem: str, counts: NDArray[np.int64] | None = None
) -> None:
    """Some tokens, a page at a time, with their counts if there are any. The downloads hold them all."""

    def frame(rows: NDArray[np.int64]) -> DataFrame:
        columns = token_columns(tokenizer, rows)
        table = DataFrame({name: columns[name] for name in ("id", "token", "type", "script", "bytes")})
        if counts is not None:
            table.insert(2, "count", counts[rows])
        return table

    if not len(ids):
        safe.notice("info", "There are none.")
        return
    above_the_buttons = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        page = st.pagination(math.ceil(len(ids) / _PAGE_ROWS), max_visible_pages=5, key=kept.key(f"{stem}-{len(ids)}"))
        safe.caption(counted(len(ids), "token"))
        downloads.table(lambda: frame(ids), stem, key=stem)
    with above_the_buttons:
        shown = frame(ids[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS])
        formats = {"count": st.column_config.NumberColumn(format="localized")}
        tables.grid(shown, key=f"{stem}-grid", height=320, column_config=formats)
