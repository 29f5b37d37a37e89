"""Opening tokenizers, the switches, links, and what a shared server allows."""

import json
import re
import shutil
from base64 import b64encode

import pytest
from playwright.sync_api import expect

import mergescope
from mergescope.launch import FILES_VARIABLE, SERVE_VARIABLE
from tests.analysis.explore import models
from tests.pages.driver import SECRET, serve
from tests.pages.test_explorer import FIRST, GGUF, drawn_ids


def current(app):
    return app.sidebar.get_by_role("combobox", name="Tokenizer")


def enter(app, label, text):
    box = app.sidebar.get_by_role("textbox", name=label)
    box.fill(text)
    box.press("Enter")
    return app.settle()


def link_of(app):
    app.sidebar.get_by_role("button", name="Share a link").click()
    return app.page.get_by_role("textbox", name="Link").input_value().removeprefix(f"{app.server.url}/")


def test_a_bad_file_names_the_cause_and_loses_nothing(app, tmp_path):
    before = drawn_ids(app.open().drop(shutil.copy(GGUF, tmp_path / "mine.gguf")))
    for name, data, cause in (
        ("empty.gguf", b"", "empty.gguf is empty"),
        ("cut.gguf", GGUF.read_bytes()[:9000], "cut.gguf is truncated"),
        ("photo.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "photo.png"),
    ):
        (tmp_path / name).write_bytes(data)
        expect(app.drop(tmp_path / name).sidebar.get_by_role("alert")).to_contain_text(cause)
        expect(current(app)).to_have_value("mine")
        assert drawn_ids(app) == before


def test_files_dropped_together_on_the_page_are_one_tokenizer(app, tmp_path):
    made = models.byte_bpe()
    made.model.save(str(tmp_path))
    files = {name: (tmp_path / name).read_text("utf-8") for name in ("merges.txt", "vocab.json")}
    dragged = app.open().page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
            return transfer;
        }""",
        files,
    )
    app.main.dispatch_event("drop", {"dataTransfer": dragged})
    expect(current(app)).to_have_value("Byte-level BPE vocab.json")
    assert drawn_ids(app.type("aabc ab")) == made.encode("aabc ab").ids


def test_a_pair_dropped_together_opens_as_two_and_a_double_click_closes_one(app, tmp_path):
    (tmp_path / "notes.pdf").write_bytes(b"%PDF-1.7")
    (tmp_path / "config.json").write_text('{"_name_or_path": "me/my-model"}')
    shutil.copy(models.SAMPLES / "byte-level.json", tmp_path / "tokenizer.json")
    shutil.copy(GGUF, tmp_path / "converted.gguf")
    app.open().drop(*tmp_path.iterdir())
    expect(app.sidebar.get_by_role("alert")).to_contain_text("Opened my-model and converted. notes.pdf is a PDF")
    expect(current(app)).to_have_value("my-model")
    app.sidebar.get_by_role("button", name="Close").dblclick(delay=120)
    expect(current(app.settle())).to_have_value("converted")


def test_a_dropped_folder_gives_its_name_and_speaks_without_the_sidebar(app, tmp_path):
    (folder := tmp_path / "my model").mkdir()
    shutil.copy(models.SAMPLES / "byte-level.json", folder / "tokenizer.json")
    (folder / "README.md").write_text("# A model")
    app.open().sidebar.hover()
    app.page.get_by_test_id("stSidebarCollapseButton").get_by_role("button").click()
    expect(app.main.get_by_text("Tokenizer: byte-level.gguf")).to_be_visible()
    expect(app.settle().drag(folder).page.locator(".drop-toast")).to_have_text("Opened my model.")
    expect(app.page.locator(".drop-toast")).to_be_visible()
    expect(app.main.get_by_text("Tokenizer: my model")).to_be_visible()
    expect(app.drag(folder / "README.md").page.locator(".drop-toast")).to_contain_text("not a tokenizer")


def test_another_runtime_opens_beside_the_first_and_travels_in_a_link(visitor):
    app = visitor().open()
    app.select("Runtime", "ollama")
    expect(current(app)).to_have_value("byte-level.gguf as ollama")
    other = visitor().open(link_of(app.settle()))
    expect(current(other)).to_have_value("byte-level.gguf as ollama")
    expect(other.visit("Vocabulary").main.locator(".facts").first).to_contain_text("ollama")
    expect(other.choose("Sample: byte-level.gguf").main.locator(".facts").first).to_contain_text("llama.cpp")


def test_a_path_the_switches_and_closing(app, tmp_path):
    path, text = shutil.copy(GGUF, tmp_path / "by path.gguf"), "a</s>b"
    enter(app.open().type(text), "Path", f'"{path}"')
    for label in ("Add BOS", "Add EOS", "Dummy space", "Parse special tokens"):
        app.sidebar.get_by_text(label).click()
        app.settle()
    expected = mergescope.load(path, bos=False, eos=True, dummy_space=False).encode(text, parse_special=False).tolist()
    assert drawn_ids(app) == expected
    assert drawn_ids(app.choose("byte-level.gguf")) == FIRST.encode(text, parse_special=False).tolist()
    assert drawn_ids(app.choose("by path")) == expected
    app.sidebar.get_by_role("button", name="Close").click()
    expect(current(app)).to_have_value("Sample: byte-level.gguf")


def test_an_unknown_rank_file_asks_for_its_pattern(app, tmp_path):
    tokens = [bytes([byte]) for byte in range(256)] + [b"ab"]
    path = tmp_path / "own.tiktoken"
    path.write_bytes(b"".join(b"%s %d\n" % (b64encode(token), rank) for rank, token in enumerate(tokens)))
    expect(app.open().type("ab ab").drop(path).main).to_contain_text("holds no split pattern")
    expect(app.visit("Vocabulary").main).to_contain_text("can still be browsed")
    assert drawn_ids(enter(app.visit("Chunks"), "Split pattern", r"\w+|\s")) == [256, 32, 256]


def test_every_page_says_that_a_file_has_errors(app, tmp_path):
    path = tmp_path / "broken.gguf"
    path.write_bytes((models.SAMPLES / "byte-level.gguf").read_bytes().replace(b"gpt-2", b"xxx-2"))
    expect(app.open().main.get_by_role("alert")).to_have_count(0)
    app.drop(path)
    for title in ("Merges", "Vocabulary", "Learn"):
        expect(app.visit(title).main.get_by_role("alert").first).to_contain_text(
            "broken has 1 error: The pre-tokenizer is unknown"
        )


def test_a_link_restores_the_page_the_text_and_the_tokenizer(visitor):
    text = "50% & a\\n #🦙\n"
    app = visitor().open("bytes").choose("score-based.gguf").type(text)
    app.sidebar.get_by_text("Add BOS").click()
    link = link_of(app.settle())
    assert SECRET not in link
    other = visitor(is_owner=False).open(link)
    expect(other.main.get_by_role("heading", level=1)).to_have_text("Bytes")
    assert drawn_ids(other.visit("Chunks")) == mergescope.load(GGUF, bos=False).encode(text).tolist()


def test_a_link_keeps_the_other_tokenizers_switches_and_the_picked_chunk(visitor):
    app = visitor().open("merges").choose("score-based.gguf").type("a neighbourhood so")
    app.sidebar.get_by_text("Add BOS").click()
    app.settle().choose("byte-level.json").widget("chunk_picker").get_by_text("so").click()
    other = visitor().open(link_of(app.settle()))
    expect(other.widget("chunk_picker").locator(".picked")).to_have_text("␣so")
    expected = mergescope.load(GGUF, bos=False).encode("a neighbourhood so").tolist()
    assert drawn_ids(other.visit("Chunks").choose("score-based.gguf")) == expected


def test_a_link_never_opens_a_path(app):
    expect(app.open(f"?tokenizer={GGUF}").main.get_by_role("alert")).to_contain_text("is not a name")
    expect(current(app)).to_have_value("Sample: byte-level.gguf")


@pytest.fixture
def shared(browser, tmp_path):
    offered = shutil.copy(GGUF, tmp_path / "offered.gguf")
    with serve(**{SERVE_VARIABLE: "1", FILES_VARIABLE: json.dumps([str(offered)])}) as running:
        yield running


def test_a_shared_server_keeps_its_files_and_its_visitors_apart(shared, visitor, tmp_path):
    first = visitor(shared).open().type("my secret").drop(shutil.copy(GGUF, tmp_path / "private.gguf"))
    expect(current(first)).to_have_value("private")
    second = visitor(shared).open()
    expect(enter(second, "name", str(GGUF)).sidebar.get_by_role("alert")).to_contain_text("does not open its own files")
    expect(current(second)).to_have_value("offered")
    assert "secret" not in second.main.get_by_role("textbox", name="Text").input_value()
    current(second).click()
    expect(second.page.get_by_role("option")).to_have_text([re.compile("^(offered|Sample)")] * 7)

    weights = tmp_path / "weights.json"
    with open(weights, "wb") as file:
        file.write(b'{"model": ')
        file.truncate(200 << 20)
    expect(first.drop(weights).sidebar.get_by_role("alert")).to_contain_text("weights.json")
    expect(current(first)).to_have_value("private")
