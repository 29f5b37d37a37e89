"""Download buttons. A function given as the data runs on a click, on another thread, with no `st.session_state`."""

import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import streamlit as st

from mergescope.output import csv_bytes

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


def table(frame: "DataFrame | Callable[[], DataFrame]", stem: str, *, key: str) -> None:
    """A table as CSV, in which a token such as `=SUM(` stays text, and as JSON."""

    def made() -> "DataFrame":
        return frame() if callable(frame) else frame

    def as_csv() -> bytes:
        with _MAKING:
            rows = made().astype(object)
            return csv_bytes(list(rows.columns), rows.where(rows.notna(), None).itertuples(index=False, name=None))

    def as_json() -> str:
        with _MAKING:
            return made().to_json(orient="records", force_ascii=False, double_precision=15)

    with st.container(horizontal=True, width="content", gap="xsmall"):
        button("CSV", as_csv, f"{stem}.csv", key=f"{key}-csv", size="medium")
        button("JSON", as_json, f"{stem}.json", key=f"{key}-json", size="medium")
