"""The Diagnose page's chat view: a conversation to edit, and the tokens that the model would get."""

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.chat import EXAMPLE, chat
from mergescope.analysis.chat.template import template_source
from mergescope.analysis.inputs import as_text
from pages.components import layout, safe
from pages.components.reports import draw, offer_download
from pages.components.text_box import text_box
from pages.components.tokens import token_strip
from pages.views.diagnose.choice import Choice

_ROLES = ("system", "user", "assistant", "tool")
_MOST_MESSAGES = 20


def chat_view(choice: Choice) -> None:
    _conversation(choice.one("Tokenizer"))


@layout.live
def _conversation(tokenizer: Tokenizer) -> None:
    names = list(tokenizer.spec.about.chat_templates)
    name = st.selectbox("Template", names, width=420) if len(names) > 1 else next(iter(names), "default")
    template = template_source(tokenizer, name)
    roles: list[str] = st.session_state.setdefault("chat-roles", [message["role"] for message in EXAMPLE])
    messages = [_message(roles, place) for place in range(len(roles))]
    with st.container(horizontal=True, vertical_alignment="center"):
        following = "assistant" if roles[-1] == "user" else "user"
        st.button("Add a message", on_click=roles.append, args=[following], disabled=len(roles) >= _MOST_MESSAGES)
        st.button("Remove the last", on_click=roles.__delitem__, args=[-1], disabled=len(roles) == 1)
        prompt = st.toggle("Open the assistant's turn", True)
        add_special = st.toggle("Let the encoder add BOS and EOS", True)
    result = chat(tokenizer, messages, add_generation_prompt=prompt, add_special=add_special, template=name)
    layout.section("What the model gets", f"{len(result.ids):,} tokens. Point at one for its details.")
    token_strip(tokenizer, result.trace, key="chat-tokens")
    draw([*result.warnings, result.special_tokens_table()])
    with st.expander("The template"):
        st.html(f'<p class="specimen">{safe.markup(template[:50_000])}</p>')
    offer_download(result, "chat")


def _message(roles: list[str], place: int) -> dict[str, str]:
    left, right = st.columns([1, 5], vertical_alignment="bottom")
    label = f"Message {place + 1}"
    st.session_state.setdefault(key := f"chat-role-{place}", roles[place])
    roles[place] = left.selectbox(f"Role of {label.lower()}", _ROLES, key=key, label_visibility="collapsed")
    with right:
        first = EXAMPLE[place]["content"] if place < len(EXAMPLE) else ""
        content = text_box(key=f"chat-{place}", value=first, label=label, rows=1, escapes=False)
    return {"role": roles[place], "content": as_text(content)}
