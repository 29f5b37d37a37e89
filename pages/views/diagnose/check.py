"""The Diagnose page's view of check."""

import streamlit as st

from mergescope.analysis.diagnose.check import check
from pages.components.reports import cards, draw, offer_download
from pages.views.diagnose.choice import TokenizerChoice, offer_repair, show_fix


def check_view(choice: TokenizerChoice) -> None:
    checkup = choice.remembered(check, choice.one("Tokenizer"))
    summary, *findings = checkup.blocks()
    with st.container(horizontal=True, vertical_alignment="center"):
        draw([summary])
        if any(finding.edits for finding in checkup.findings):
            offer_repair(show_fix)
    cards(findings)
    offer_download(checkup, "check")
