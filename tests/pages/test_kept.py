"""Widgets, uploads and results outlast a change of view and a reload."""

import pytest
from playwright.sync_api import expect

from tests.pages.driver import ROOT, serve


@pytest.fixture(scope="module")
def server(browser):
    with serve(ROOT / "tests" / "pages" / "kept_app.py", PYTHONPATH=str(ROOT)) as running:
        yield running


def view(app, name):
    app.main.get_by_role("tab", name=name).click()
    return app.settle()


def test_a_form_and_its_result_are_kept_and_an_old_result_says_so(app, tmp_path):
    (tmp_path / "a.txt").write_text("abc")
    view(app.open(), "Form").upload("files", tmp_path / "a.txt")
    app.select("Fruit", "pear")
    app.settle().main.get_by_role("button", name="Count").click()
    expect(app.main).to_contain_text("pear nobody [b'abc']")
    expect(view(view(app, "Table"), "Form").reload().main).to_contain_text("pear nobody [b'abc']")
    expect(app.main).not_to_contain_text("earlier inputs")

    view(app.type("Ada", "Name"), "Table").reload()
    expect(view(app, "Form").main.get_by_role("textbox", name="Name")).to_have_value("Ada")
    expect(app.main).to_contain_text("earlier inputs")
    expect(app.main.get_by_test_id("stElementContainer").last).to_have_css("opacity", "0.5")
    app.main.get_by_role("button", name="Remove a.txt").click()
    app.settle().main.get_by_role("button", name="Count").click()
    expect(app.main).to_contain_text("pear Ada []")
    app.assert_no_overflow()


def test_a_table_has_only_the_guarded_download(app):
    app.open().main.get_by_test_id("stDataFrame").hover()
    expect(app.main.get_by_role("button", name="Search")).to_be_visible()
    expect(app.main.get_by_role("button", name="Download as CSV")).to_have_count(0)
    assert b"'=SUM(" in app.download(app.main.get_by_role("button", name="CSV"))


def test_pages_use_nothing_that_loses_work_or_trusts_a_guest():
    shared_parts = ("state", "server", "components", "sidebar")
    pages = [path for path in ROOT.glob("pages/**/*.py") if path.parent.name not in shared_parts]
    banned = ("file_uploader(", "persist_state", "st.dataframe(", "is_shared(")
    assert pages
    assert [(path.name, name) for path in pages for name in banned if name in path.read_text("utf-8")] == []
