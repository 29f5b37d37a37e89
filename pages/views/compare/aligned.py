"""One row of tokens for each tokenizer, lined up under the text."""

from itertools import pairwise
from typing import Any

import numpy as np

from mergescope import Tokenizer, display
from mergescope.analysis.compare.alignment import Alignment, align
from mergescope.analysis.compare.loss import is_lossy
from mergescope.analysis.compare.views.text import TOKENS_IN_A_PART, aligned_figure
from mergescope.analysis.compare.views.wording import loss_note
from pages.components import charts, component, layout, safe
from pages.components.tokens import label, strip_data
from pages.state import kept, session


def draw(tokenizers: dict[str, Tokenizer], text: str | bytes, *, key: str) -> None:
    alignment = _aligned(tokenizers, text, key)
    parts = alignment.parts(TOKENS_IN_A_PART)
    wanted_segment = kept.values().get(f"compare-{key}-segment", 0)
    part = int(np.clip(np.searchsorted(parts, wanted_segment, "right") - 1, 0, len(parts) - 2))
    data = _data(tokenizers, alignment, int(parts[part]), int(parts[part + 1]))
    data |= {"part": part, "parts": len(parts) - 1}
    component.mount("aligned", data, key=key, on_go=lambda segment: go_to(key, int(segment)))
    if note := loss_note(alignment.lost_shares.values()):
        safe.caption(note)
    for name, error in alignment.errors.items():
        layout.message("warning", f"{name} is left out. {error}")
    charts.offer_svg(lambda: aligned_figure(alignment, part), key)


def _aligned(tokenizers: dict[str, Tokenizer], text: str | bytes, key: str) -> Alignment:
    """It is kept for moving through a long text. A spinner would show under each keystroke."""
    inputs = (list(tokenizers.items()), text, session.parse_special())
    return kept.computed(
        f"compare-{key}", inputs, lambda: align(tokenizers, text, session.parse_special()), spinner=None
    )


def go_to(key: str, segment: int) -> None:
    """Makes the view with this key show the part of its text that holds a segment."""
    kept.values()[f"compare-{key}-segment"] = segment


def _data(tokenizers: dict[str, Tokenizer], alignment: Alignment, first: int, stop: int) -> dict[str, Any]:
    """What aligned.js needs to draw the segments from `first` up to `stop`."""
    rows = [_row(name, tokenizers[name], alignment, first, stop) for name in alignment.traces]
    text = alignment.data
    cuts = alignment.cuts[first : stop + 1]
    # The text above the rows is cut wherever a token starts or ends between two characters.
    token_edges = {edge for row in rows for edge in (*row["starts"], *row["ends"]) if cuts[0] < edge < cuts[-1]}
    edges = sorted({edge for edge in token_edges if text[edge] & 0xC0 != 0x80}.union(cuts.tolist()))
    differing = np.flatnonzero(alignment.differs)
    earlier = differing[differing < first]
    later = differing[differing >= stop]
    # Where the buttons lead from the ends of this part. They wrap around.
    previous = earlier[-1:].tolist() or differing[-1:].tolist() or [None]
    following = later[:1].tolist() or differing[:1].tolist() or [None]
    return {
        "rows": rows,
        "first": first,
        "cuts": cuts,
        "differs": alignment.differs[first:stop],
        "edges": edges,
        "texts": [label(text[start:end]) for start, end in pairwise(edges)],
        "disagreements": len(differing),
        "before": len(earlier),
        "previous": previous[0],
        "next": following[0],
    }


def _row(name: str, tokenizer: Tokenizer, alignment: Alignment, first: int, stop: int) -> dict[str, Any]:
    trace = alignment.traces[name]
    firsts = alignment.firsts[name][first : stop + 1]
    firsts = firsts.clip(max=firsts[0] + 2 * TOKENS_IN_A_PART)  # One segment can be of any length.
    return {
        **strip_data(tokenizer, trace, slice(firsts[0], firsts[-1])),
        "name": display.safe(name),
        "count": len(trace.ids),
        "lossy": is_lossy(alignment.lost_shares[name]),
        "firsts": firsts - firsts[0],
    }
