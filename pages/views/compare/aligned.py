"""One row of tokens for each tokenizer, lined up under the text."""

from itertools import pairwise
from typing import Any

import numpy as np
import streamlit as st

from mergescope import Tokenizer, display
from mergescope.analysis.compare.alignment import Alignment, align
from pages.components import component, safe
from pages.components.tokens import label, strip_data
from pages.state import session

_MOST_TOKENS = 800  # In a row. A longer text is drawn a part at a time.


def draw(tokenizers: dict[str, Tokenizer], text: str | bytes, *, key: str) -> None:
    alignment = align(tokenizers, text, session.parse_special())
    parts = alignment.parts(_MOST_TOKENS)

    def go_to(segment: Any) -> None:
        st.session_state[f"{key}-at"] = int(segment)

    at = st.session_state.get(f"{key}-at", 0)
    part = int(np.clip(np.searchsorted(parts, at, "right") - 1, 0, len(parts) - 2))
    data = _data(tokenizers, alignment, int(parts[part]), int(parts[part + 1]))
    data |= {"part": part, "parts": len(parts) - 1}
    component.mount("aligned", data, key=key, on_go=go_to)
    for name, error in alignment.errors.items():
        safe.notice("warning", f"{name} is left out. {error}")


def _data(tokenizers: dict[str, Tokenizer], alignment: Alignment, first: int, stop: int) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    for name, trace in alignment.traces.items():
        firsts = alignment.firsts[name][first : stop + 1]
        firsts = firsts.clip(max=firsts[0] + 2 * _MOST_TOKENS)  # One segment can be of any length.
        row = strip_data(tokenizers[name], trace, slice(firsts[0], firsts[-1]))
        rows.append(row | {"name": display.safe(name), "count": len(trace.ids), "firsts": firsts - firsts[0]})
    text, cuts = alignment.data, alignment.cuts[first : stop + 1]
    edges = {edge for row in rows for edge in (*row["starts"], *row["ends"]) if cuts[0] < edge < cuts[-1]}
    letters = sorted({edge for edge in edges if text[edge] & 0xC0 != 0x80}.union(cuts.tolist()))
    differing = np.flatnonzero(alignment.differs)
    earlier, later = differing[differing < first], differing[differing >= stop]
    return {
        "rows": rows,
        "first": first,
        "cuts": cuts,
        "differs": alignment.differs[first:stop],
        "edges": letters,
        "texts": [label(text[start:end]) for start, end in pairwise(letters)],
        "disagreements": len(differing),
        "before": len(earlier),
        # Where the buttons lead from the ends of this part. They wrap around.
        "previous": int((earlier if len(earlier) else differing)[-1]) if len(differing) else None,
        "next": int((later if len(later) else differing)[0]) if len(differing) else None,
    }
