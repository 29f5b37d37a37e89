"""Merges: step through what the merge stage does to one chunk."""

import numpy as np
import streamlit as st

from mergescope import limits
from mergescope.analysis.explore.steps import shortcut
from mergescope.analysis.explore.windows import Window
from mergescope.pipeline.trace.result import Trace
from mergescope.spec import Bpe, LongestMatch, Lookup, Unigram
from pages.components import layout, safe, stages, stepper, window
from pages.components.text_box import text_box
from pages.state import kept, session

WINDOW_BYTES = 2048
EASY_BYTES = 16  # A chunk of up to this length is easy to follow.
SENTENCES = {
    Bpe: "BPE starts from single units and keeps joining the best pair of neighbours.",
    Unigram: "Unigram does not merge: of all ways to spell a chunk, it takes the best sum of scores.",
    LongestMatch: "This tokenizer does not merge: from left to right, it takes the longest token that fits.",
    Lookup: "This tokenizer does not merge: it looks each piece up.",
}


def picked_chunk(trace: Trace, view: Window) -> int | None:
    """The chunk at the place last picked; until then, the longest that is still easy to follow."""
    starts, ends = trace.chunks.spans.T
    near = np.flatnonzero((starts < view.end + view.is_last) & ((ends > view.start) | (starts == view.start)))
    if not len(near):
        return None
    # Several chunks may start at one place, such as a dummy space and the word after it.
    place, nth = kept.values().get("merges-place", (-1, 0))
    here = near[(starts[near] == place) | ((starts[near] < place) & (ends[near] > place))]
    if len(here):
        return int(here[min(nth, len(here) - 1)])
    lengths = trace.chunks.texts.lengths[near]
    preference = np.where(lengths <= EASY_BYTES, lengths, 1 / lengths.clip(1))
    preference[trace.chunks.added_tokens[near] >= 0] = 0  # An added token has no steps.
    return int(near[preference.argmax()])


def pick(place: list[int]) -> None:
    kept.values()["merges-place"] = int(place[0]), int(place[1])


@layout.live
def merging() -> None:
    text = text_box()
    trace = session.trace()
    with st.container():
        if trace.by_word:
            is_short = len(text) <= limits.MAX_STEPPED_BYTES // 2
            hint = "No rule cuts this text into words, so the runtime works on many at once. No token spans two, "
            hint += f"so the result is the same. For texts of up to {limits.MAX_STEPPED_BYTES // 2} bytes."
            key = kept.key("merges-true-order")
            if st.toggle("True order, over the whole text", key=key, disabled=not is_short, help=hint) and is_short:
                trace = session.visitor().trace(by_word=False)
    view = window.choose(trace, WINDOW_BYTES, key="merges-part")
    chunk = picked_chunk(trace, view)
    if chunk is None:
        safe.caption("There are no chunks here. Type some text.")
        return
    stages.chunk_picker(trace, view, chunk, pick, key="chunk-picker")
    if not stepper.fits(trace.chunks[chunk].data):
        return
    merge_steps = trace.steps(chunk)
    stepper.stepper(session.current(), merge_steps, key="stepper")
    if merge_steps and (sentence := shortcut(merge_steps)):
        safe.notice("info", sentence)


layout.title("Merges", f"{SENTENCES[type(session.current().spec.model)]} Pick a chunk, then use ← and →.")
merging()
