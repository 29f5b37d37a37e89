"""Compare's heat map of what each language costs."""

import streamlit as st
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis.compare.passages import passage_costs, passages
from mergescope.analysis.compare.views.languages import passages_figure
from pages.components import layout, safe
from pages.state import kept
from pages.views.compare import aligned, heat_map

_RELATIVE = "Tokens relative to English"
_MEANINGS = {
    _RELATIVE: "How many times more tokens the same story takes than in English.",
    "Bytes per token": "How much UTF-8 a token holds, for code and emoji too. A letter outside ASCII is 2 to 4 bytes.",
}


@layout.live
def draw(tokenizers: dict[str, Tokenizer]) -> None:
    costs = kept.computed("compare-passages", list(tokenizers.items()), lambda: passage_costs(tokenizers))
    with st.container(horizontal=True, vertical_alignment="center"):
        measure = st.segmented_control(
            "Measure",
            list(_MEANINGS),
            default=_RELATIVE,
            required=True,
            key=kept.key("compare-measure"),
            label_visibility="collapsed",
        )
        safe.caption(f"{_MEANINGS[measure]} Click a cell to see its tokens.")
    figure = passages_figure(list(tokenizers), costs, relative=measure == _RELATIVE)
    picked = kept.values().get("compare-passage", 0)
    heat_map.draw(figure, "languages", lambda: DataFrame(costs), sideways=True, picked=picked, on_pick=_pick)
    passage = passages()[picked]
    is_translation = passage.script and picked > 0
    origin = "model-translated" if is_translation else "model-written"
    layout.section(passage.name, f"{len(passage.text.encode()):,} bytes, {origin}.")
    aligned.draw(tokenizers, passage.text, key="passage")


def _pick(column: int) -> None:
    kept.values()["compare-passage"] = column
    aligned.go_to("passage", 0)
