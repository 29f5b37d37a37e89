"""Compare's view of a corpus: choosing it, and counting it with a progress bar."""

import io
import time
from typing import Any, NamedTuple

import streamlit as st

from mergescope import MergescopeError, Tokenizer
from mergescope.analysis.compare.counting import count
from mergescope.analysis.compare.passages import passages
from mergescope.analysis.compare.statistics import Statistics
from mergescope.corpus import BY_FILE, FORMATS, Corpus, Source
from pages.components import layout, safe
from pages.server import hosting
from pages.state import session
from pages.views.compare import corpus_results

_SHARED_THREADS = 2
_SECONDS_BETWEEN_UPDATES = 0.1


class Run(NamedTuple):
    settings: Any  # What was counted, and how.
    statistics: Statistics


def draw(tokenizers: dict[str, Tokenizer]) -> None:
    """Any click stops a count, since Streamlit then ends this run at its next update of the progress bar."""
    with layout.errors_shown():
        sources = _sources()
        options = _options(sources)
        identity = [getattr(source, "file_id", source) for source in sources]
        settings = tokenizers, identity, options, session.parse_special()
        controls = st.container(horizontal=True, vertical_alignment="center")
        with controls:
            asked = st.button("Count", type="primary", disabled=not sources)
            sample = st.button("Try the sample passages")
        if asked or sample:
            corpus = Corpus(sources, **options) if asked else _sample()
            with controls:
                st.session_state["corpus-run"] = Run(settings, _counted(tokenizers, corpus))
        elif st.session_state.pop("corpus-counting", False):
            safe.notice("info", "Counting was cancelled.")
        if (run := st.session_state.get("corpus-run")) and run.settings != settings and sources:
            safe.notice("info", "These results are from earlier settings. Count again to bring them up to date.")
    if run := st.session_state.get("corpus-run"):
        corpus_results.draw(run.statistics)


def _sources() -> list[Source]:
    """A shared server reads only what its visitors upload."""
    left, right = (st.container(), None) if hosting.is_shared() else st.columns([3, 2], gap="medium")
    label = "Text, JSON Lines, CSV or Parquet files, gzipped or not"
    sources: list[Source] = list(left.file_uploader(label, accept_multiple_files=True, key="corpus-files"))
    if right:
        label = "Or a file or folder on this computer, of any size"
        path = right.text_input(label, placeholder="~/data/corpus", key="corpus-path", persist_state="session")
        if path := path.strip().strip("\"'"):
            sources.append(path)
    return sources


def _options(sources: list[Source]) -> dict[str, Any]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kind = st.selectbox(
            "Format",
            list(FORMATS),
            None,
            FORMATS.__getitem__,
            "corpus-format",
            placeholder="Detect",
            persist_state="session",
        )
        columns = Corpus(sources, format=kind).columns() if sources else []
        column = st.selectbox(
            "Text column", columns, None, key="corpus-column", placeholder="Detect", accept_new_options=True
        )
        group_by = st.selectbox(
            "Group by", list(dict.fromkeys([BY_FILE, *columns])), None, key="corpus-group", placeholder="Nothing"
        )
        lines = st.selectbox(
            "In plain text, a document is",
            [False, True],
            format_func=lambda by_line: "Each line" if by_line else "The whole file",
            key="corpus-lines",
            persist_state="session",
        )
    return {"format": kind, "column": column, "group_by": group_by, "lines": lines}


def _sample() -> Corpus:
    files = [io.BytesIO(passage.text.encode()) for passage in passages()]
    for file, passage in zip(files, passages(), strict=True):
        file.name = passage.name
    return Corpus(files, group_by=BY_FILE, format="text")


def _counted(tokenizers: dict[str, Tokenizer], corpus: Corpus) -> Statistics:
    cancel, bar, updated = st.empty(), st.progress(0.0, "Counting…"), 0.0
    cancel.button("Cancel")

    def progress(done: int, total: int | None) -> None:
        nonlocal updated
        if time.monotonic() - updated > _SECONDS_BETWEEN_UPDATES:
            updated = time.monotonic()
            bar.progress(min(done / (total or 1), 1.0), f"{done / 1e6:,.0f} of {(total or 0) / 1e6:,.0f} MB")

    st.session_state["corpus-counting"] = True
    try:
        statistics = count(
            tokenizers,
            corpus,
            parse_special=session.parse_special(),
            threads=_SHARED_THREADS if hosting.is_shared() else None,
            progress=progress,
            max_text_bytes=hosting.max_text_bytes(),
        )
    except MergescopeError:
        _finish(cancel, bar)
        raise
    _finish(cancel, bar)
    return statistics


def _finish(*placeholders: Any) -> None:
    st.session_state["corpus-counting"] = False
    for placeholder in placeholders:
        placeholder.empty()
