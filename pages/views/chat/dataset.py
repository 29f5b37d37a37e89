"""The Chat page's view of a dataset: choosing it, auditing it, and the findings."""

import io
import json
import os
from typing import Any

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.chat.audit import DEFAULT_CONTEXT, audit
from mergescope.analysis.chat.audit.result import Audit, row_name
from mergescope.analysis.escapes import unescape
from mergescope.corpus import Corpus, Source
from mergescope.report.json import json_line
from pages.components import charts, downloads, layout, reports, safe, uploads
from pages.components.progress import cancellable, was_cancelled
from pages.server import hosting
from pages.state import kept
from pages.views.chat import prompt_tokens, template_editor
from pages.views.chat.template_editor import TemplateInUse

# Pairs of a question and its answer. The last three each have a fault, so that there is something to find.
_SAMPLE = (
    ("What is a token?", "A piece of text with a number."),
    ("Why not use whole words?", "There are too many of them, and new ones appear every day."),
    ("Why not use single letters?", "The sequences would be several times as long."),
    ("What ends a turn?", "A stop token, which the model must learn to write."),
    ("Say hello.", "\n\nHello!"),
    ("Say goodbye.", "Goodbye!<|im_end|>"),
    ("Is anyone there?", None),
)


def draw() -> None:
    notices = st.container()
    sources = _sources()
    in_use = template_editor.draw(notices)
    options = _options(in_use.tokenizer)
    with st.container(horizontal=True, vertical_alignment="center"):
        asked = st.button("Audit", type="primary", disabled=not sources)
        sampled = st.button("Try a sample dataset")
    inputs = (in_use, options, sources)
    with st.container(), layout.errors_shown():
        if asked or sampled:
            kept.store("chat-audit", inputs, _audited(in_use, [_sample_file()] if sampled else sources, **options))
            kept.values()["chat-audit-is-sample"] = sampled
        elif was_cancelled("chat-audit"):
            safe.notice("info", "The audit was cancelled.")
    if stored := kept.stored("chat-audit", inputs):
        is_sample = kept.values()["chat-audit-is-sample"]
        advice = f"Press {'Try a sample dataset' if is_sample and not sources else 'Audit'} to bring them up to date."
        with layout.result("chat-audit", stored.is_current, advice):
            if is_sample:
                layout.section("The sample dataset", "Seven rows, with faults planted in the last three.")
            _draw_result(stored.value)


def _sources() -> list[Source]:
    """A guest can read only what they upload."""
    label = "Rows of messages, ShareGPT, Alpaca or prompt and completion, in JSON, CSV or Parquet files"
    sources: list[Source] = list(uploads.files(label, key="chat-files"))
    if hosting.is_owner():
        label = "Or a file or folder on this computer, of any size"
        path = st.text_input(label, placeholder="~/data/train.jsonl", key=kept.key("chat-path"))
        if path := path.strip().strip("\"'"):
            sources.append(path)
    return sources


def _options(tokenizer: Tokenizer) -> dict[str, Any]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        context = st.number_input("Context, in tokens", 1, value=DEFAULT_CONTEXT, key=kept.key("chat-context"))
        marker = st.text_input(
            "Response marker",
            placeholder="### Response:",
            help=r"The text by which your trainer finds the answers, if it uses one. Write a newline as `\n`.",
            key=kept.key("chat-marker"),
        )
        column = st.text_input("Column of turns", placeholder="Detect", key=kept.key("chat-column"))
        add_special = template_editor.add_special_switch(tokenizer)
    return {"context": context, "marker": marker, "column": column.strip(), "add_special": add_special}


def _sample_file() -> io.BytesIO:
    lines = []
    for question, answer in _SAMPLE:
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        lines.append(json.dumps({"messages": messages if answer else messages[:1]}))
    file = io.BytesIO("\n".join(lines).encode())
    file.name = "sample.jsonl"
    return file


def _audited(
    in_use: TemplateInUse, sources: list[Source], context: int, marker: str, column: str, add_special: bool | None
) -> Audit:
    with cancellable("chat-audit", "Auditing…") as progress:
        return audit(
            in_use.tokenizer,
            Corpus(sources, column=column or None),
            context=context,
            marker=os.fsdecode(unescape(marker.encode())) or None,
            template=in_use.choice,
            add_special=add_special,
            max_characters=hosting.max_text_bytes(),
            progress=progress,
        )


def _draw_result(result: Audit) -> None:
    reports.draw(result.summary_blocks())
    for finding in result.findings:
        with st.container(border=True):
            reports.draw(finding.summary_blocks())
            if finding.example.ids:
                prompt_tokens.draw_row(result.tokenizer, finding.example, f"chat-row-{finding.code}")
    if result.first_row:
        layout.section(f"{row_name(result.first_row.row)}, as the model is trained on it")
        prompt_tokens.draw_row(result.tokenizer, result.first_row, "chat-first-row")
        charts.draw(result.length_figure(), "conversation-lengths")
    with st.container(horizontal=True):
        reports.offer_download(result, "audit")
        downloads.button(
            "Download it as JSON, with the rows' numbers",
            lambda: json_line(result.to_dict()),
            "audit.json",
            key="audit-json",
        )
