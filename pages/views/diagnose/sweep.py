"""The Diagnose page's check of every model on this computer."""

import streamlit as st

from mergescope import sources
from mergescope.analysis.diagnose.check import Sweep, sweep
from mergescope.display import counted
from pages.components import layout, safe
from pages.components.progress import progress_bar
from pages.components.reports import cards, draw, offer_download
from pages.state import kept, opening
from pages.views.diagnose.choice import TokenizerChoice


def sweep_view(choice: TokenizerChoice) -> None:
    models = {model.label: model.source for model in sources.local_models()}
    if not models:
        safe.notice("info", "No model of Ollama, LM Studio, llama.cpp or the Hugging Face cache is on this computer.")
        return
    safe.caption(
        "These are the models of Ollama, LM Studio, llama.cpp and the Hugging Face cache. No weights are read."
    )
    if st.button(f"Check {counted(len(models), 'model')}", type="primary"):
        with progress_bar() as bar:
            kept.store("diagnose-sweep", models, sweep(models, progress=bar.stage("Checking…")))
    if last := kept.stored("diagnose-sweep", models):
        with layout.result("sweep", last.is_current, "Models were installed or removed since. Check them again."):
            _draw_sweep(last.value, last.inputs)


def _draw_sweep(result: Sweep, models: dict[str, str]) -> None:
    draw(result.blocks())
    offer_download(result, "check-installed")
    worst_first = sorted(result.models, key=lambda model: (not model.fails("error"), not model.fails("warning")))
    checkups = {model.name: model for model in worst_first}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("The findings of", list(checkups), key=kept.key("diagnose-sweep-model"), width=420)
        is_wanted = name in models and st.button("Open it in the sidebar")
    if is_wanted:
        with layout.errors_shown():
            opening.open_typed(models[name])
            st.rerun()
    summary, *findings = checkups[name].blocks()
    draw([summary])
    cards(findings)
