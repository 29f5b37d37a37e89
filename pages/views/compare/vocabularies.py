"""Compare's view of the vocabularies themselves."""

import math

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis.compare.overlap import Overlap, overlap
from mergescope.analysis.compare.tables import percent
from mergescope.analysis.explore.token_table import token_columns
from mergescope.display import counted
from pages.components import downloads, layout, safe
from pages.views.compare import heat_map

_PAGE_ROWS = 200


def draw(tokenizers: dict[str, Tokenizer]) -> None:
    names, found = list(tokenizers), overlap(tokenizers)
    layout.section("Overlap", "The share of each row's tokens that the column has too. Tokens match by their bytes.")
    cells = [
        [_shared_cell(name, other, count, row[index]) for other, count in zip(names, row, strict=True)]
        for index, (name, row) in enumerate(zip(names, found.shared.tolist(), strict=True))
    ]
    heat_map.draw(names, names, cells, key="overlap")
    downloads.table(lambda: _matrix(names, names, found.shared.tolist()), "overlap", key="overlap")

    layout.section("Unique tokens", "Those that none of the other vocabularies has.")
    _unique(tokenizers, found)

    layout.section("Scripts", "How many tokens each vocabulary spends on each script.")
    most = max(max(counts) for counts in found.scripts.values())
    cells = [
        [_script_cell(name, script, count, most) for name, count in zip(names, counts, strict=True)]
        for script, counts in found.scripts.items()
    ]
    heat_map.draw(list(found.scripts), names, cells, key="scripts")
    downloads.table(lambda: _matrix(list(found.scripts), names, list(found.scripts.values())), "scripts", key="scripts")


def _shared_cell(name: str, other: str, count: int, size: int) -> heat_map.Cell:
    if name == other:
        return heat_map.Cell(f"{size:,}", None, f"{name} has {counted(size, 'distinct token')} that stand for text.")
    share = count / max(size, 1)
    return heat_map.Cell(percent(share), share, f"{other} has {count:,} of the {size:,} tokens of {name}.")


def _script_cell(name: str, script: str, count: int, most: int) -> heat_map.Cell:
    note = f"{script}: {counted(count, 'token')} in {name}."
    return heat_map.Cell(f"{count:,}", (math.log1p(count) / math.log1p(most)) ** 2, note)


def _matrix(rows: list[str], columns: list[str], cells: list[list[int]]) -> DataFrame:
    return DataFrame([[row, *counts] for row, counts in zip(rows, cells, strict=True)], columns=["", *columns])


@layout.live
def _unique(tokenizers: dict[str, Tokenizer], found: Overlap) -> None:
    unique = dict(zip(tokenizers, found.unique, strict=True))
    name = st.segmented_control(
        "Unique to",
        list(unique),
        default=next(iter(unique)),
        required=True,
        format_func=lambda name: f"{safe.plain(name)}: {len(unique[name]):,}",
        label_visibility="collapsed",
    )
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
    table = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        page = st.pagination(-(-len(ids) // _PAGE_ROWS), max_visible_pages=5, key=f"{stem}-{len(ids)}")
        safe.caption(counted(len(ids), "token"))
        downloads.table(lambda: frame(ids), stem, key=stem)
    shown = frame(ids[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS])
    formats = {"count": st.column_config.NumberColumn(format="localized")}
    table.dataframe(shown, hide_index=True, height=320, column_config=formats)
