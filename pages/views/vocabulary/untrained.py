"""The Vocabulary page's view of the tokens that the weights may never have learned."""

import streamlit as st
from pandas import DataFrame

from mergescope import MergescopeError
from mergescope.analysis.inputs import name_of
from mergescope.analysis.untrained import Untrained, hub_name, untrained
from mergescope.analysis.untrained.result import remarks_on
from mergescope.analysis.vocabulary import shown
from mergescope.display import visible
from pages.components import charts, layout, reports, safe, tables
from pages.components.progress import progress_bar
from pages.server import hosting
from pages.state import kept, session
from pages.state.visitors import Entry

_LISTED = 500


@layout.live
def draw() -> None:
    layout.section(
        "Untrained tokens",
        "A token that training never met has a row in the weights that means nothing. Only the embedding is read.",
    )
    if result := read_weights("untrained-read"):
        _draw_result(result)


def read_weights(key: str) -> Untrained | None:
    """Draw the button that ranks the current tokenizer's tokens, and return the ranking once there is one."""
    entry = session.visitor().entry
    if st.button("Read the weights", key=key):
        kept.store("untrained", entry.original, _ranked(entry))
    stored = kept.stored("untrained", entry.original)
    return stored.value if stored and stored.is_current else None


def _ranked(entry: Entry) -> Untrained:
    if hub_name(entry.original) and not hosting.is_owner():
        raise MergescopeError("This server downloads no weights. Drop the model's GGUF or its folder on the page.")
    with progress_bar() as bar:
        reading = bar.stage("Reading the embedding…")
        return untrained(entry.original, top=_LISTED, weights=entry.files or None, progress=reading)


def _draw_result(result: Untrained) -> None:
    reports.draw(result.verdict_blocks())
    charts.draw(result.figure(), "untrained-scores", height=320)
    left, right = st.columns([6, 5], gap="large")
    with left:
        safe.caption("The lowest scores")
        ranking = {
            "id": [token.id for token in result.tokens],
            "token": [visible(token.token) for token in result.tokens],
            "score": [token.score for token in result.tokens],
            "remarks": [remarks_on(token) for token in result.tokens],
        }
        tables.table(DataFrame(ranking), "untrained", key="untrained-ranking")
    with right:
        _draw_neighbours(result)
    reports.offer_download(result, "untrained")


def _draw_neighbours(result: Untrained) -> None:
    # Nothing is chosen at first, since each choice reads the whole embedding again.
    token_id = st.number_input(
        "Nearest neighbours of the token with this id",
        min_value=0,
        value=None,
        step=1,
        placeholder=f"Such as {result.tokens[0].id}",
        key=kept.key("untrained-token"),
    )
    if token_id is None:
        return
    inputs = (result.tokenizer, token_id)
    nearest = kept.computed("neighbours", inputs, lambda: result.neighbours(token_id), "Reading the embedding…")
    names = shown(result.tokenizer.spec.vocabulary)
    reports.draw([f"{name_of(result.tokenizer, token_id)} scores {result.scores[token_id]:.3g}. Most like its row:"])
    neighbours = {
        "id": [other for other, _ in nearest],
        "token": [visible(names[other]) for other, _ in nearest],
        "cosine similarity": [similarity for _, similarity in nearest],
    }
    tables.table(DataFrame(neighbours), "neighbours", key="untrained-neighbours")
