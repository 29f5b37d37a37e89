"""No page scrolls sideways on a phone, a tablet or a laptop."""

import pytest

from tests.pages.driver import ROOT

PAGES = sorted(path.stem for path in ROOT.glob("pages/[a-z]*.py"))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_fits(app, page):
    app.open("" if page == "chunks" else page).assert_no_overflow()


@pytest.mark.parametrize(
    ("page", "views"),
    [
        ("diagnose", ["Explain ids", "Verify a program", "My own program", "Fix"]),
        ("chat", ["JSON", "A dataset", "Try a sample dataset"]),
        ("train", ["Word counts", "All three models", "Extend a vocabulary", "Extend"]),
        ("compare", ["Vocabularies"]),
    ],
)
def test_the_other_views_fit_a_phone(visitor, page, views):
    app = visitor(size=(375, 800)).open(page)
    for name in views:
        app.main.get_by_text(name, exact=True).first.click()
        assert not app.settle().sticking_out(), name


def test_a_long_text_with_long_words_fits(app):
    app.open().type("x" * 300 + " 寿司🦙" * 40 + "=" * 300).assert_no_overflow()
    for title in ("Merges", "Bytes"):
        app.visit(title).assert_no_overflow()
