"""The tokenizer and the template that both views of the Chat page use, and the box in which to edit the template."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from mergescope import Tokenizer, display
from mergescope.analysis.chat.template import JinjaSource, template_source
from mergescope.analysis.inputs import as_text
from pages.components import downloads, safe
from pages.components.text_box import forget_box, is_example, text_box
from pages.state import kept, session

_BOX = "chat-template"


class TemplateInUse(NamedTuple):
    tokenizer: Tokenizer
    choice: str | None  # A name, an edited source, or None to let each request choose.


def draw(notices: DeltaGenerator, has_tools: bool = False) -> TemplateInUse:
    """Draw the editor. What a reader of the results must know goes into `notices`."""
    tokenizer = session.current()
    if not tokenizer.spec.about.chat_templates and is_example(_BOX):
        label, tokenizer = _sample_with_template()
        with notices:
            safe.notice(
                "info",
                f"{session.current_label()} has no chat template, so this shows the sample {label}. Open it together "
                "with its tokenizer_config.json or chat_template.jinja, or paste a template below.",
            )
    names = list(tokenizer.spec.about.chat_templates)
    with st.expander("Edit the template", key=kept.key("chat-template-open"), on_change="rerun"):
        name = _named_template(names)
        original = template_source(tokenizer, name, has_tools) if names else ""
        source = as_text(text_box(key=_BOX, value=original, label="Template", rows=10, escapes=False))
        downloads.button("Download the template", lambda: source, "chat_template.jinja", key="chat-template-file")
    if is_example(_BOX):
        return TemplateInUse(tokenizer, name)
    with notices, st.container(horizontal=True, vertical_alignment="center"):
        st.button("Undo my edits to the template", on_click=forget_box, args=[_BOX])
        safe.caption(f"This is your template, with the vocabulary of {session.current_label()}.")
    return TemplateInUse(session.current(), JinjaSource(source))


def add_special_switch(tokenizer: Tokenizer) -> bool | None:
    """The value for `add_special`. The switch is drawn only for a tokenizer that adds something."""
    if not (tokenizer.spec.wrap.before or tokenizer.spec.wrap.after):
        return None
    advice = "Encode the rendered text as any other text, even if the template has written BOS already."
    return st.toggle("Add the file's BOS and EOS too", key=kept.key("chat-add-special"), help=advice) or None


def _sample_with_template() -> tuple[str, Tokenizer]:
    return next((label, sample) for label, sample in session.samples().items() if sample.spec.about.chat_templates)


def _named_template(names: list[str]) -> str | None:
    if names in ([], ["default"]):
        return None
    return st.selectbox(
        "Which template",
        names,
        None if "default" in names else 0,
        format_func=display.safe,
        key=kept.key(f"chat-template-name-{names}"),
        placeholder="As the request needs",
    )
