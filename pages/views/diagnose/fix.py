"""The Diagnose page's view of fix."""

import os
import shlex
import subprocess
from pathlib import PurePath

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from mergescope import Tokenizer
from mergescope.analysis.diagnose.fix import Repair, fix
from pages.components import downloads, layout, safe
from pages.components.reports import cards, draw, offer_download
from pages.server import hosting
from pages.state import session
from pages.views.diagnose.choice import Choice


def fix_view(choice: Choice) -> None:
    broken, reference = choice.pair("The GGUF to repair", "The original to make it like, if you have it")
    repair = choice.remembered(fix, broken, like=reference)
    draw(repair.change_blocks())
    cards(repair.outcome_blocks())
    if repair.changes:
        layout.section("Save the copy", "The original is never changed.")
        _save(repair, reference)
    offer_download(repair, "fix")


def _save(repair: Repair, reference: Tokenizer | None) -> None:
    source = _place(repair.original)
    # Ollama's files have no extension, and lie in a folder that is no place for the copy.
    in_place = source.lower().endswith(".gguf")
    target = f"{source[:-5]}-fixed.gguf" if in_place else "fixed.gguf"
    if not repair.has_tensors:
        downloads.button("Download the repaired GGUF", repair.header, PurePath(target).name, key="fixed")
        return
    if repair.original.spec.about.path and not hosting.is_shared():
        _write(repair, st.text_input("Write it to", target))
        safe.caption("Or run this:")
    else:
        safe.caption("Only the header of this file was read, so run this in the folder that holds it:")
    words = ["mergescope", "fix", source, *(["--like", _place(reference)] if reference else []), "-o", target]
    on_windows = "Windows" in st.context.headers.get("User-Agent", "")
    st.code(subprocess.list2cmdline(words) if on_windows else shlex.join(words), None, wrap_lines=True)


def _place(tokenizer: Tokenizer) -> str:
    """What to call a tokenizer on the command line."""
    about = tokenizer.spec.about
    name = next((entry.name for entry in session.visitor().entries.values() if entry.original is tokenizer), None)
    if about.path and not hosting.is_shared():
        return about.path
    place = name if name and "/" in name else about.files[0]
    return f"./{place}" if place.startswith("-") else place


def _write(repair: Repair, target: str) -> None:
    if st.button("Write the repaired copy", type="primary"):
        bar = st.progress(0.0)
        with layout.errors_shown():
            repair.write(os.path.expanduser(target), progress=lambda done, total: _advance(bar, done / (total or 1)))
            safe.notice("success", f"Wrote {target}. Its tensors are unchanged.")
        bar.empty()


def _advance(bar: DeltaGenerator, share: float) -> None:
    bar.progress(share, f"Copying the tensors: {share:.0%}")
