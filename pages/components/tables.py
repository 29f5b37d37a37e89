"""Tables. Streamlit's own "Download as CSV" lets a token such as `=SUM(` run as a formula, so page.css hides it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import streamlit as st

from pages.components import downloads

if TYPE_CHECKING:
    from pandas import DataFrame


def table(
    frame: "DataFrame", stem: str, *, key: str, whole: "Callable[[], DataFrame] | None" = None, **options: Any
) -> Any:
    """Draw a table over its downloads, which are named after `stem`.

    If `frame` is only a part, `whole` makes all the rows for the downloads. The options and the result are those of
    `st.dataframe`.
    """
    drawn = grid(frame, key=key, **options)
    downloads.table(whole or frame, stem, key=key)
    return drawn


def grid(frame: "DataFrame", *, key: str, **options: Any) -> Any:
    """The table alone, for a page that puts `downloads.table` somewhere else."""
    return st.dataframe(frame, hide_index=True, placeholder="", key=key, **options)
