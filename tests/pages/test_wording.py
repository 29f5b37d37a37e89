"""A page says only what is true of the tokenizer, and sends the visitor to controls that the app has."""

import re

from playwright.sync_api import expect

from pages.components.layout import for_a_page
from pages.state import session
from tests.analysis.diagnose.planted import bpe, edited, id_of, write
from tests.pages.driver import ROOT


def test_every_command_that_the_library_advises_has_a_place_in_the_app():
    library = ROOT / "engine" / "mergescope"
    sources = [path for part in ("analysis/diagnose", "formats") for path in (library / part).rglob("*.py")]
    advised = {command for path in sources for command in re.findall("`mergescope [^`]+`", path.read_text("utf-8"))}
    assert advised
    assert [command for command in advised if "mergescope" in for_a_page(command)] == []


def test_a_finding_points_to_the_fix_view(app, tmp_path):
    app.open().drop(write(tmp_path / "model.gguf", edited(bpe(), "token_type", {id_of("<|im_start|>"): 1})))
    expect(app.visit("Diagnose").main.get_by_text("Diagnose's “Fix” does this.")).to_be_visible()
    assert b"`mergescope fix` does this." in app.download(app.main.get_by_role("button", name="Download the report"))


def test_berts_tokens_are_drawn_without_spaces_that_the_text_lacks(app, tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nplay\n##ing\n,\n")
    app.open().drop(tmp_path / "vocab.txt").type("playing,")
    tokens = app.main.locator(".token .text")
    expect(tokens).to_have_text(["[CLS]", "play", "##ing", ",", "[SEP]"])
    app.visit("Bytes")
    expect(app.widget("alignment").locator(".token .text")).to_have_text(["[CLS]", "play", "##ing", ",", "[SEP]"])
    expect(app.visit("Vocabulary").main.get_by_text("the merges that build it")).to_have_count(0)


def test_two_files_of_one_name_and_format_are_told_apart_by_a_number(app, tmp_path):
    model = write(tmp_path / "model.gguf", bpe())
    app.open().drop(model).drop(model)
    expect(app.sidebar.get_by_role("combobox", name="Tokenizer")).to_have_value("model (2)")


def test_so_are_two_that_are_named_on_the_command_line(tmp_path, monkeypatch):
    model = str(write(tmp_path / "model.gguf", bpe()))
    monkeypatch.setattr(session.hosting, "launch_sources", lambda: [model, model])
    tokenizers, _ = session.launched.__wrapped__()
    assert list(tokenizers) == ["model", "model (2)"]
