"""No page scrolls sideways on a phone, a tablet or a laptop."""

import pytest

from tests.pages.driver import ROOT

PAGES = sorted(path.stem for path in ROOT.glob("pages/[a-z]*.py"))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_fits(app, page):
    app.open("" if page == "chunks" else page).assert_no_overflow()


def test_a_long_text_with_long_words_fits(app):
    app.open().type("x" * 300 + " 寿司🦙" * 40 + "=" * 300).assert_no_overflow()
    for title in ("Merges", "Bytes"):
        app.visit(title).assert_no_overflow()
