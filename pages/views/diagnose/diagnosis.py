"""The Diagnose page's views of diff, check and explain."""

from collections.abc import Iterable
from typing import BinaryIO

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.check import check
from mergescope.analysis.diagnose.diff import Diff, diff
from mergescope.analysis.diagnose.explain import explain
from mergescope.analysis.diagnose.explain.mistakes import Run
from mergescope.analysis.diagnose.explain.wrong_cuts import longest_matches
from mergescope.corpus import Corpus
from mergescope.display import counted
from mergescope.report import Report
from mergescope.report.blocks import Block, Heading
from mergescope.report.html import html
from mergescope.spec import Bpe
from pages.components import downloads, layout, safe
from pages.components.text_box import text_box
from pages.views.diagnose.choice import Patients

_EXAMPLE = b"A brutalist misunderstands the undertaker."


def draw(blocks: Iterable[Block]) -> None:
    st.html(html(blocks))


def cards(blocks: Iterable[Block]) -> None:
    """Each heading starts a card of its own."""
    groups: list[list[Block]] = []
    for block in blocks:
        if isinstance(block, Heading) or not groups:
            groups.append([])
        groups[-1].append(block)
    for group in groups:
        with st.container(border=True):
            draw(group)


def offer_download(result: Report, stem: str) -> None:
    downloads.button("Download the report as Markdown", result.markdown, f"{stem}.md", key=f"report-{stem}")


def diff_view(patients: Patients) -> None:
    b, a = patients.pair("B, the one that misbehaves", "A, the original")
    if a is None:
        safe.notice("info", "Open the original in the sidebar, in any format, or pick a tokenizer as A.")
        return
    verdict = st.container()
    result = patients.remembered(diff, a, b)
    cards(result.witness_blocks("file"))
    with st.expander("How much of your own text is affected?"):
        upload = st.file_uploader("A text file, CSV, JSON Lines or Parquet", key="diagnose-corpus")
        if upload:
            with layout.errors_shown():
                result = patients.remembered(_diff_on, a, b, upload)
                draw(result.corpus_blocks())
    with verdict:
        draw(result.verdict_blocks())
    with st.expander("Vocabularies, settings, and use as a draft model"):
        draw(result.detail_blocks())
    if quirks := sum(witness.origin == "runtime" for witness in result.witnesses):
        with st.expander(f"{counted(quirks, 'quirk')} of the runtimes, which no file can change"):
            draw(result.witness_blocks("runtime"))
    offer_download(result, "diff")


def _diff_on(a: Tokenizer, b: Tokenizer, upload: BinaryIO) -> Diff:
    return diff(a, b, corpus=Corpus(upload, lines=True))


def check_view(patients: Patients) -> None:
    checkup = patients.remembered(check, patients.one("Tokenizer"))
    summary, *findings = checkup.blocks()
    draw([summary])
    cards(findings)
    offer_download(checkup, "check")


def explain_view(patients: Patients) -> None:
    _explained(patients.one("The tokenizer that the runtime should match", healthy=True))


@layout.live
def _explained(tokenizer: Tokenizer) -> None:
    # The example is a real mistake, made with this very tokenizer, if it is one that merges.
    wrap, merges = tokenizer.spec.wrap, isinstance(tokenizer.spec.model, Bpe)
    example = [*wrap.before, *Run(tokenizer, _EXAMPLE, merge=longest_matches if merges else None).ids(), *wrap.after]
    safe.caption("Type the text, and under it paste the ids that your runtime gave. Here is an example to replace.")
    text = text_box(key="explain-text", value=_EXAMPLE, label="The text", rows=1)
    pasted = text_box(
        key=f"explain-ids-{tokenizer.name}-{tokenizer.vocab_size}",
        value=str(example),
        label="The ids that your runtime gave",
        rows=1,
        placeholder="[1, 2, 3], tensor([[...]]), or the output of llama-tokenize",
        escapes=False,
    )
    if pasted.strip():
        result = explain(tokenizer, text, pasted.decode(errors="replace"))
        cards(result.blocks())
        offer_download(result, "explain")
