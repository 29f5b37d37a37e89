"""The Diagnose page's view of check."""

from mergescope.analysis.diagnose.check import check
from pages.components.reports import cards, draw, offer_download
from pages.views.diagnose.choice import Choice


def check_view(choice: Choice) -> None:
    checkup = choice.remembered(check, choice.one("Tokenizer"))
    summary, *findings = checkup.blocks()
    draw([summary])
    cards(findings)
    offer_download(checkup, "check")
