"""The Diagnose page's view of fix."""

import io
import os
import re
import shlex
import zipfile
from pathlib import PurePath

import streamlit as st

from mergescope import Tokenizer
from mergescope.analysis.diagnose.fix import Repair, fix
from mergescope.analysis.inputs import source_of
from pages.components import downloads, layout, safe
from pages.components.progress import progress_bar
from pages.components.reports import cards, draw, offer_download
from pages.server import hosting
from pages.state import kept
from pages.views.diagnose.choice import TokenizerChoice


def fix_view(choice: TokenizerChoice) -> None:
    broken, reference = choice.pair("The one to repair", "The original, if you have it")
    repair = choice.remembered(fix, broken, like=reference)
    draw(repair.change_blocks())
    cards(repair.outcome_blocks())
    if repair.changes:
        layout.section("Save the copy", "The original is never changed.")
        if repair.has_tensors:
            _save_model(repair, reference)
        else:
            _offer_files(repair)
    offer_download(repair, "fix")


def _offer_files(repair: Repair) -> None:
    """A vocabulary without weights is small enough to download."""
    if len(repair.files) > 1:
        safe.caption("These are the tokenizer and config files. Unpack them over those beside the weights.")
        downloads.button(
            "Download the repaired files", lambda: _zipped(repair), f"{repair.name}-fixed.zip", key="fixed"
        )
        return
    ((name, data),) = repair.files.items()
    if repair.is_gguf:
        downloads.button("Download the repaired GGUF", data, PurePath(_beside(name)).name, key="fixed")
    else:
        downloads.button("Download the repaired file", data, name, key="fixed")


def _zipped(repair: Repair) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for name, data in repair.files.items():
            files.writestr(name, data)
    return archive.getvalue()


def _save_model(repair: Repair, reference: Tokenizer | None) -> None:
    source = _place(repair.original)
    target = _beside(source)
    on_windows = "Windows" in st.context.headers.get("User-Agent", "")
    shell = " in PowerShell" if on_windows else ""
    if repair.original.spec.about.path and hosting.is_owner():
        target = st.text_input("Write it to", target, key=kept.key(f"diagnose-fix-target-{source}"))
        _write(repair, target)
        safe.caption(f"Or run this{shell}:")
    else:
        safe.caption(f"Only the header of this file was read, so run this{shell} in the folder that holds it:")
    like = ["--like", _place(reference)] if reference else []
    words = ["mergescope", "fix", source, *like, "-o", target]
    st.code(" ".join(map(windows_word if on_windows else shlex.quote, words)), None, wrap_lines=True)


def _beside(source: str) -> str:
    """A name for the copy of a GGUF. Ollama's files have no extension, and their folder is no place for a copy."""
    return f"{source[:-5]}-fixed.gguf" if source.lower().endswith(".gguf") else "fixed.gguf"


def windows_word(word: str) -> str:
    """Quote one argument for PowerShell. Where it can be done, the result means the same to cmd.exe."""
    if re.fullmatch(r"-o|--like|\w[\w.:/\\-]*", word, re.ASCII):
        return word
    # Between double quotes, PowerShell still reads $ and `, and cmd.exe reads % and !. Curly quotes count as quotes.
    if not re.search(r'[$`%!"“”„]|\\$', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


def _place(tokenizer: Tokenizer) -> str:
    """What to call a tokenizer on the command line."""
    about = tokenizer.spec.about
    is_ollama_name = (about.source or "").startswith("ollama:")
    return about.path if about.path and hosting.is_owner() and not is_ollama_name else source_of(tokenizer)


def _write(repair: Repair, target: str) -> None:
    if not st.button("Write the repaired copy", type="primary"):
        return
    if os.path.lexists(os.path.expanduser(target)):
        safe.notice("error", f"{target} exists already. Choose another name.")
        return
    with layout.errors_shown(), progress_bar() as bar:
        repair.write(os.path.expanduser(target), progress=bar.stage("Copying the tensors…"))
        safe.notice("success", f"Wrote {target}. Its tensors are unchanged.")
