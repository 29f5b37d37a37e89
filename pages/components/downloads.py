"""Download buttons. A function given as the data runs on a click, on a thread that cannot use `session` or `kept`."""

import re
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import streamlit as st

from mergescope.output import csv_bytes
from mergescope.report.blocks import Table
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
    # Given the data itself, Streamlit would hash it on every rerun, and the browser would fetch it before any click.
    make = data if callable(data) else lambda: data
    st.download_button(label, make, file_name, key=key, on_click="ignore", icon=":material/download:", size=size)


def table(
    frame: "DataFrame | Callable[[], DataFrame]",
    stem: str,
    *,
    key: str,
    to_publish: bool = True,
    printed: Table | None = None,
) -> None:
    """A table as CSV, in which a token such as `=SUM(` stays text, and as JSON.

    With `to_publish`, it is offered as Markdown and LaTeX too. Those are made from `printed`, if that is given.
    """

    def header_and_rows() -> tuple[list[str], Iterable[tuple[Any, ...]]]:
        cells = (frame() if callable(frame) else frame).astype(object)
        return list(map(str, cells.columns)), cells.where(cells.notna(), None).itertuples(index=False, name=None)

    def as_json() -> str:
        header, rows = header_and_rows()
        return json_line([dict(zip(header, row, strict=True)) for row in rows])

    def blocks() -> list[Table]:
        return [printed or data_table(*header_and_rows())]

    def offer(label: str, ending: str, write: Callable[[], bytes | str]) -> None:
        button(label, partial(_in_turn, write), f"{stem}.{ending}", key=f"{key}-{label.lower()}", size="medium")

    with st.container(horizontal=True, width="content", gap="xsmall"):
        offer("CSV", "csv", lambda: csv_bytes(*header_and_rows()))
        offer("JSON", "json", as_json)
        if to_publish:
            offer("Markdown", "md", lambda: markdown(blocks()))
            offer("LaTeX", "tex", lambda: latex(blocks()))


def _in_turn(write: Callable[[], bytes | str]) -> bytes | str:
    with _MAKING:
        return write()
