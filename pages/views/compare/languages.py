"""Compare's heat map of what each language costs."""

import math

import streamlit as st
from pandas import DataFrame

from mergescope import Tokenizer
from mergescope.analysis.compare.passages import CAVEAT, Cost, passage_costs, passages
from mergescope.analysis.compare.tables import LOST, figure
from pages.components import downloads, layout, safe
from pages.views.compare import aligned, heat_map

RELATIVE, BYTES = "Tokens relative to English", "Bytes per token"
_SENTENCES = {
    RELATIVE: "How many times more tokens the same story takes than in English.",
    BYTES: "How much UTF-8 a token holds. A letter outside ASCII is two to four bytes.",
}
_HOTTEST = 8  # In both measures.


@layout.live
def draw(tokenizers: dict[str, Tokenizer]) -> None:
    costs, names = passage_costs(tokenizers), list(tokenizers)
    with st.container(horizontal=True, vertical_alignment="center"):
        measure = st.segmented_control(
            "Measure", list(_SENTENCES), default=RELATIVE, required=True, label_visibility="collapsed"
        )
        safe.caption(f"{_SENTENCES[measure]} Click a cell to see its tokens.")
    picked = st.session_state.get("passage", 0)
    heat_map.draw(
        names,
        [passage.name for passage in passages()],
        [[_cell(cost, measure) for cost in costs if cost.name == name] for name in names],
        key="languages",
        warm=measure == RELATIVE,
        picked=picked,
        on_pick=lambda column: st.session_state.update({"passage": column, "passage-aligned-at": 0}),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        safe.caption(CAVEAT + f" In a striped cell, {LOST}." * any(cost.lost for cost in costs))
        downloads.table(lambda: DataFrame(costs), "languages", key="languages")
    passage = passages()[picked]
    origin = "model-translated" if passage.script and picked else "model-written"
    layout.section(passage.name, f"{len(passage.text.encode()):,} bytes, {origin}.")
    aligned.draw(tokenizers, passage.text, key="passage-aligned")


def _cell(cost: Cost, measure: str) -> heat_map.Cell:
    if cost.tokens is None:
        return heat_map.Cell("–", None, f"{cost.name} cannot encode the {cost.passage} text.", flagged=True)
    note = f"{cost.passage} with {cost.name}: {cost.tokens:,} tokens, {figure(cost.bytes_per_token, '.2f')} bytes each"
    if cost.relative_to_english:
        note += f", {cost.relative_to_english:.2f} times English"
    note += f". But {LOST}." if cost.lost else "."
    value = cost.relative_to_english if measure == RELATIVE else cost.bytes_per_token
    heat = min(max(math.log(value, _HOTTEST), 0), 1) if value else None
    return heat_map.Cell(figure(value, ".0f" if value and value >= 9.95 else ".1f"), heat, note, cost.lost)
