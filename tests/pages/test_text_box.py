"""Pasting, copying and undoing in the text box."""

import pytest
from playwright.sync_api import expect

from tests.pages.test_explorer import FIRST, drawn_ids


@pytest.fixture
def box(app):
    return app.open().main.get_by_role("textbox", name="Text")


def paste(box, text):
    box.page.evaluate("text => navigator.clipboard.writeText(text)", text)
    box.press("ControlOrMeta+v")


def assert_text(app, text):
    assert drawn_ids(app.settle()) == FIRST.encode(text).tolist()


def test_a_paste_is_exact_and_so_is_cutting_it_and_pasting_it_back(app, box):
    for text in ("a\r\nb", "C:\\new\r\n\\r\r", "print('\\n')", "␍ ␍\ufe00 ␍\ufe01\r\ufe00"):
        box.press("ControlOrMeta+a")
        paste(box, text)
        assert_text(app, text)
        box.press("ControlOrMeta+a")
        box.press("ControlOrMeta+x")
        assert app.page.evaluate("navigator.clipboard.readText()") == text
        box.press("ControlOrMeta+v")
        assert_text(app, text)


def test_a_paste_changes_neither_typing_nor_undo(app, box):
    box.fill("x\\n")
    paste(box, "a\r\nb")
    box.press_sequentially(" C:\\temp\\new")
    assert_text(app, "x\\na\r\nb C:\\temp\\new")
    for key, text in (("z", "x\\na\r\nb"), ("z", "x\\n"), ("Shift+z", "x\\na\r\nb")):
        box.press(f"ControlOrMeta+{key}")
        assert_text(app, text)
    for _ in range(3):
        box.press("Backspace")
    assert_text(app, "x\\na")


def test_escapes_are_read_only_when_ticked(app, box):
    app.type("a\\xFF\\r").main.get_by_role("checkbox", name="Escapes").check()
    assert_text(app, b"a\xff\r")
    expect(app.reload().main.get_by_role("checkbox", name="Escapes")).to_be_checked()
    assert_text(app, b"a\xff\r")
