"""The Diagnose page's view of verify. It tests servers and recorded answers, and never runs a program."""

from functools import partial

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.verify import Verification, vectors, verify
from mergescope.analysis.diagnose.verify.targets.base import API_KEY_VARIABLE
from pages.components import downloads, layout, safe, uploads
from pages.components.progress import progress_bar
from pages.components.reports import cards, offer_download
from pages.server import hosting
from pages.state import kept
from pages.views.diagnose.choice import TokenizerChoice

_SERVER = "A running server"
_PROGRAM = "My own program"


def verify_view(choice: TokenizerChoice) -> None:
    tokenizer = choice.one("The tokenizer that it should match", healthy=True)
    # A guest could otherwise make this computer contact any address, with the owner's key.
    if not hosting.is_owner():
        safe.caption("This shared app contacts no other server. To test one, run mergescope on your own computer.")
        _program(tokenizer)
    elif st.radio("What to test", (_SERVER, _PROGRAM), horizontal=True, key=kept.key("verify-target")) == _SERVER:
        _server(tokenizer)
    else:
        _program(tokenizer)


def _server(tokenizer: Tokenizer) -> None:
    safe.caption(
        "llama.cpp, vLLM, SGLang, TGI, TEI or Ollama. It is sent texts that cover the whole vocabulary, and generates "
        f"nothing. If it needs a key, start mergescope with the key in {API_KEY_VARIABLE}."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        url = st.text_input("The server's address", placeholder="http://127.0.0.1:8080", key=kept.key("verify-url"))
        model = st.text_input("Model, if it has several", key=kept.key("verify-model"), width=220)
        pressed = st.button("Test the server", type="primary")
    inputs = (tokenizer, url.strip(), model.strip())
    if pressed:
        with layout.errors_shown():
            kept.store("verify-server", inputs, _test_server(*inputs))
    if result := kept.stored("verify-server", inputs):
        with layout.result("verify-server", result.is_current, "Press Test the server to bring them up to date."):
            _show(result.value)


def _test_server(tokenizer: Tokenizer, url: str, model: str) -> Verification:
    with progress_bar() as bar:
        return verify(tokenizer, url=url, model=model or None, progress=bar.stage("Testing…"))


def _program(tokenizer: Tokenizer) -> None:
    safe.caption(
        'Download the test vectors, which have {"text": …, "ids": […]} on each line. Put the ids that your program '
        "gives in place of the right ones, and upload the file."
    )
    with layout.errors_shown():
        made = kept.computed("verify-vectors", (tokenizer,), lambda: vectors(tokenizer), spinner="Choosing texts…")
        label = f"Download {len(made.cases):,} test vectors"
        downloads.button(label, made.json_lines, f"{tokenizer.name}-cases.jsonl", key="verify-vectors")
        for answers in uploads.files("Your program's answers, as JSON Lines", key="verify-answers", multiple=False):
            inputs = (tokenizer, answers)
            _show(kept.computed("verify-cases", inputs, partial(verify, tokenizer, cases=answers), spinner="Looking…"))


def _show(result: Verification) -> None:
    cards(result.blocks())
    offer_download(result, "verify")
