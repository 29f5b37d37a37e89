"""Download buttons. A function given as the data runs on a click, on another thread, with no `st.session_state`."""

import re
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import streamlit as st

from mergescope.output import csv_bytes
from mergescope.report.figures.tables import data_table
from mergescope.report.json import json_line
from mergescope.report.latex import latex
from mergescope.report.markdown import markdown

if TYPE_CHECKING:
    from pandas import DataFrame

_MAKING = threading.Semaphore(2)  # A table may have a million rows, so visitors take turns.


def button(
    label: str,
    data: bytes | str | Callable[[], bytes | str],
    file_name: str,
    *,
    key: str,
    size: Literal["medium", "large"] = "large",
) -> None:
    file_name = re.sub(r"[^\w.-]+", "-", file_name)
    st.download_button(label, data, file_name, key=key, on_click="ignore", icon=":material/download:", size=size)


def table(frame: "DataFrame | Callable[[], DataFrame]", stem: str, *, key: str, to_publish: bool = True) -> None:
    """A table as CSV, in which a token such as `=SUM(` stays text, and as JSON. To publish, as Markdown and LaTeX."""

    def header_and_rows() -> tuple[list[Any], Iterable[tuple[Any, ...]]]:
        cells = (frame() if callable(frame) else frame).astype(object)
        return list(cells.columns), cells.where(cells.notna(), None).itertuples(index=False, name=None)

    def offer(label: str, ending: str, write: Callable[[list[Any], Iterable[tuple[Any, ...]]], bytes | str]) -> None:
        def written() -> bytes | str:
            with _MAKING:
                return write(*header_and_rows())

        button(label, written, f"{stem}.{ending}", key=f"{key}-{label.lower()}", size="medium")

    with st.container(horizontal=True, width="content", gap="xsmall"):
        offer("CSV", "csv", csv_bytes)
        offer(
            "JSON",
            "json",
            lambda header, rows: json_line([dict(zip(map(str, header), row, strict=True)) for row in rows]),
        )
        if to_publish:
            offer("Markdown", "md", lambda header, rows: markdown([data_table(header, rows)]))
            offer("LaTeX", "tex", lambda header, rows: latex([data_table(header, rows)]))
