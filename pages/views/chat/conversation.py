"""The Chat page's view of one conversation: a request to edit, and the tokens that the model would get."""

from contextlib import suppress
from typing import Any

import streamlit as st

from mergescope import MergescopeError
from mergescope.analysis.chat import chat, switches
from mergescope.analysis.chat.request import parse_body
from mergescope.analysis.chat.result import Chat
from mergescope.analysis.chat.template import template_for
from pages.components import layout, reports, safe
from pages.state import kept
from pages.state.draft import max_bytes
from pages.views.chat import prompt_tokens, request_editor, template_editor
from pages.views.chat.template_editor import TemplateInUse

_MOST_COST_ROWS = 12  # A longer table scrolls.
_COST_HEIGHT = 440


@layout.live
def draw() -> None:
    notices = st.container()
    inputs, outputs = st.container(key="panes-chat").columns([2, 3], gap="medium")
    with inputs:
        # The switches and the template come first on the page, beside the tokens, but depend on the request.
        controls = st.container(horizontal=True, vertical_alignment="center")
        template_place = st.container()
        is_typed = _choice("How to give the request", ["Turns", "JSON"], "chat-input") == "Turns"
        # A mistake in the JSON is shown in place of the tokens, once all the inputs have been drawn.
        mistake = None
        try:
            body = request_editor.turns() if is_typed else parse_body(request_editor.pasted(), "The request")
        except MergescopeError as error:
            body = {}
            mistake = error
    with controls:
        body = _with_switches(body)
    with template_place:
        in_use = template_editor.draw(notices, "tools" in body)
    with controls:
        body = _with_thinking(body, in_use)
        add_special = template_editor.add_special_switch(in_use.tokenizer)
    with outputs, layout.errors_shown():
        if mistake:
            raise mistake
        _draw_result(chat(in_use.tokenizer, body, add_special=add_special, template=in_use.choice, shape=is_typed))


def _choice(label: str, options: list[str], key: str) -> str:
    return st.segmented_control(
        label, options, default=options[0], required=True, key=kept.key(key), label_visibility="collapsed"
    )


def _with_switches(body: dict[str, Any]) -> dict[str, Any]:
    """Each switch starts as the request has it, so its key names that value."""
    has_tools = bool(body.get("tools"))
    tools = st.toggle("Tools", has_tools, key=kept.key(f"chat-tools-{has_tools}"))
    has_prompt = switches.has_generation_prompt(body)
    prompt = st.toggle("Generation prompt", has_prompt, key=kept.key(f"chat-prompt-{has_prompt}"))
    return switches.with_generation_prompt(switches.with_tools(body, tools), prompt)


def _with_thinking(body: dict[str, Any], in_use: TemplateInUse) -> dict[str, Any]:
    variable = None
    with suppress(MergescopeError):  # A broken template is reported in place of the tokens.
        variable = switches.thinking_variable(template_for(in_use.tokenizer, in_use.choice, "tools" in body))
    thinking = st.segmented_control(
        "Thinking",
        ["Thinking on", "Thinking off"],
        key=kept.key("chat-thinking"),
        disabled=variable is None,
        label_visibility="collapsed",
    )
    return switches.with_thinking(body, variable, thinking == "Thinking on") if variable and thinking else body


def _draw_result(result: Chat) -> None:
    if len(result.text) > max_bytes():
        raise MergescopeError(f"This prompt has {len(result.ids):,} tokens, which is more than this page can show.")
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        layout.counts({"tokens": len(result.ids), "trained": sum(result.mask)})
        painting = _choice("Show", list(prompt_tokens.PAINTINGS), "chat-painting")
    with st.container():  # One container, so that the tokens keep their place as warnings come and go.
        for warning in result.warnings:
            layout.message("warning", warning)
    prompt_tokens.draw_chat(result, painting)
    with st.container():
        for remark in filter(None, [*result.remarks, result.mask_remark]):
            safe.caption(remark, has_code=True)
    layout.section("Cost by part")
    with st.container(height=_COST_HEIGHT if len(result.cost) > _MOST_COST_ROWS else "content", border=False):
        reports.draw([result.cost_table()])
    layout.section("Prompt caches")
    reports.draw(result.prefix.blocks(result.tokenizer))
    with st.expander("Who added each special token"):
        reports.draw([result.special_tokens_table()])
    reports.offer_download(result, "chat")
