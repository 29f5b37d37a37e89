"""The Chunks, Merges, Bytes and Vocabulary pages, used as a person would."""

import csv
import io
import json
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import mergescope
from tests.analysis.explore import models

GGUF = models.SAMPLES / "score-based.gguf"
NOVEL = (models.SAMPLES / "pride-and-prejudice.txt").read_text("utf-8")
FIRST = mergescope.load(models.SAMPLES / "byte-level.gguf")


def drawn_ids(app):
    """In the detailed view or the compact one."""
    return list(map(int, app.widget("stages").locator(".token .id, .compact .ids .cell").all_text_contents()))


def saved(made, path):
    made.save(str(path))
    return path


def test_the_step_outlasts_a_reload_but_not_another_chunk(app):
    stepper = app.open("merges").type("there").widget("stepper")
    stepper.get_by_role("button", name="Next step").dblclick()
    app.reload()
    expect(stepper.locator("output")).to_have_text("Merged 2 of 4")
    app.type("other")
    expect(stepper.locator("output")).to_contain_text("Merged 0 of")


def test_drop_a_file_type_step_and_visit_every_page(app, tmp_path):
    path, text = shutil.copy(GGUF, tmp_path / "mine.gguf"), "the neighbourhood 🦙"
    tokenizer = mergescope.load(path)
    app.open().drop(path)
    box = app.main.get_by_role("textbox", name="Text")
    box.clear()
    box.press_sequentially(text)
    assert drawn_ids(app.settle()) == tokenizer.encode(text).tolist()
    expect(app.widget("stages").locator(".split .whole-text")).to_have_text("🦙")

    stepper = app.visit("Merges").widget("stepper")
    app.widget("chunk_picker").get_by_text("neighbourhood").click()
    working = tokenizer.trace(text).steps(1)
    app.settle().context.set_offline(True)  # Steps need no server.
    for done, state in enumerate(working.states()):
        expect(stepper.locator("output")).to_have_text(f"Merged {done} of {len(working.merges)}")
        expect(stepper.locator(".pieces .token")).to_have_count(len(state.symbols))
        expect(stepper.locator("tr:has(td)")).to_have_count(len(state.candidates))
        app.page.keyboard.press("ArrowRight")
    expect(stepper.locator(".reason")).to_contain_text("Merging stops")
    app.context.set_offline(False)
    picture = ElementTree.fromstring(app.download(stepper.get_by_role("button", name="Download SVG")))
    assert len(picture.findall(".//{*}g")) == len(working.symbols) + len(working.merges)

    expect(app.visit("Bytes").widget("alignment").locator(".group.fallback")).to_contain_text("1F999")
    expect(app.main).to_contain_text("gives the text back exactly")
    for title in ("Vocabulary", "Diagnose", "Compare", "Train", "Learn", "Chunks"):
        expect(app.visit(title).main.get_by_role("heading", level=1)).to_have_text(title)
    assert drawn_ids(app) == tokenizer.encode(text).tolist()


@pytest.mark.skipif("sys.platform == 'win32'", reason="The file would not be sparse.")
def test_only_the_header_of_a_huge_model_leaves_the_browser(app, tmp_path):
    path = shutil.copy(GGUF, tmp_path / "huge.gguf")
    with open(path, "ab") as file:
        file.truncate(40 << 30)
    sent = []
    app.open().page.on("websocket", lambda socket: socket.on("framesent", sent.append))
    app.drop(path).type("hello")
    path.unlink()
    assert drawn_ids(app) == mergescope.load(GGUF).encode("hello").tolist()
    assert 1 << 14 < sum(map(len, sent)) < 4 << 20


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_pointing_lights_one_span_in_every_stage(visitor, theme):
    app = visitor(theme=theme).open().type("I don't<|im_end|>")
    stages = app.widget("stages")
    stages.get_by_role("group", name="Tokens", exact=True).locator(".token").nth(2).hover()
    expect(stages.locator(".row .lit")).to_have_text([f"'t{FIRST.token_to_id(chr(39) + 't')}", "'t", "'t"])
    expect(stages.locator(".folded")).to_have_text("2Normalizedunchanged")
    expect(stages.locator(".pattern .lit")).to_have_text("'t")
    app.page.mouse.move(0, 0)
    stages.get_by_role("group", name="Tokens", exact=True).press("ArrowLeft")
    expect(stages.locator(".card")).to_contain_text("Ġdon")


def test_copy_download_and_decode(app):
    text = "=SUM( it"
    ids = FIRST.encode(text).tolist()
    app.open().type(text).widget("stages").get_by_role("button", name="Copy ids").click()
    assert json.loads(app.page.evaluate("navigator.clipboard.readText()")) == ids
    rows = list(
        csv.DictReader(io.StringIO(app.download(app.main.get_by_role("button", name="CSV")).decode("utf-8-sig")))
    )
    assert [int(row["id"]) for row in rows] == ids
    assert rows[0]["token"].startswith("'=")

    expect(app.type("tensor([[5, 99999]])", "Ids").main.get_by_role("alert")).to_contain_text("99")
    other = FIRST.encode("a\r\nb").tolist()
    app.type(str(other), "Ids").main.get_by_role("button", name="Use as the text").click()
    expect(app.settle().main.get_by_role("textbox", name="Text")).to_have_value("a␍\ufe00\nb")
    assert drawn_ids(app) == other


def test_decoded_ids_become_a_text_with_one_bos(app):
    ids = mergescope.load(GGUF).encode("she said").tolist()
    app.open("?tokenizer=score-based.gguf").type(str(ids), "Ids")
    app.main.get_by_role("button", name="Use as the text").click()
    assert drawn_ids(app.settle()) == ids


def test_a_longer_text_is_compact_with_400_tokens_on_screen(visitor):
    text = " ".join(NOVEL[NOVEL.index("It is a truth") :][:1900].split())
    ids = FIRST.encode(text).tolist()
    app = visitor(size=(1440, 900)).open().type(text)
    stages = app.widget("stages")
    cells = stages.locator(".compact .tokens .cell")
    assert drawn_ids(app) == ids
    assert len(ids) > 400
    assert cells.last.bounding_box()["y"] < 880
    assert "".join(cells.all_text_contents()).replace("\xa0", " ").replace("␣", " ") == text
    cells.nth(7).hover()
    expect(stages.locator(".ids .lit")).to_have_text(str(ids[7]))
    expect(stages.locator(".card")).to_contain_text(str(ids[7]))

    def svg_texts():
        picture = ElementTree.fromstring(app.download(app.main.get_by_role("button", name="SVG")))
        return [node.text for node in picture.findall(".//{*}text")][1:]

    assert "".join(svg_texts()).replace("␣", " ") == text
    stages.get_by_role("button", name="Detailed").click()
    expect(app.settle().reload().widget("stages").locator(".detailed .token")).to_have_count(len(ids))
    assert svg_texts()[1::2] == list(map(str, ids))


def test_a_megabyte_is_counted_whole_and_drawn_in_parts(app):
    text = NOVEL[:100_000] * 10
    ids = FIRST.encode(text).tolist()
    app.open().page.evaluate("text => navigator.clipboard.writeText(text)", text)
    box = app.main.get_by_role("textbox", name="Text")
    box.press("ControlOrMeta+a")
    box.press("ControlOrMeta+v")
    expect(app.widget("stages").locator(".counts")).to_contain_text(f"{len(ids):,} tokens")
    first = drawn_ids(app.settle())
    app.main.get_by_role("spinbutton").press("ArrowUp")
    both = first + drawn_ids(app.settle())
    assert len(first) < len(both) < 5000
    assert both == ids[: len(both)]
    expect(app.visit("Merges").widget("stepper")).to_be_visible()
    expect(app.visit("Bytes").main).to_contain_text(f"exactly: {len(text.encode()):,} bytes")

    # The box holds only the start of the text, yet editing, copying and replacing act on all of it.
    box.press("ControlOrMeta+Home")
    box.press("x")
    expect(app.main).to_contain_text(f"exactly: {len(text.encode()) + 1:,} bytes")
    box.press("ControlOrMeta+a")
    box.press("ControlOrMeta+c")
    assert app.page.evaluate("navigator.clipboard.readText()") == f"x{text}"
    box.press("y")
    expect(app.main).to_contain_text("exactly: 1 byte.")
    box.press("ControlOrMeta+z")
    expect(app.main).to_contain_text(f"exactly: {len(text.encode()) + 1:,} bytes")


def test_every_page_works_for_every_scheme(app, tmp_path):
    app.open("merges").type("abc undue")
    stepper = app.widget("stepper")
    for made, kind, ending in (models.unigram(), "lattice", "highest sum"), (models.word_piece(), "matches", "end of"):
        app.drop(saved(made, tmp_path / f"{kind}.json"))
        app.widget("chunk_picker").get_by_text("abc" if kind == "lattice" else "undue").click()
        expect(stepper.locator(f"svg.{kind} .held")).to_have_count(2 if kind == "lattice" else 3)
        expect(stepper.locator(".reason")).to_contain_text(ending)
    for title, widget in ("Chunks", "stages"), ("Merges", "stepper"), ("Bytes", "alignment"), ("Vocabulary", "family"):
        app.visit(title)
        for label in ("lattice", "matches", "characters", "id-pair.gguf", "tokenizer.bin", "byte-level.json"):
            expect(app.choose(label).widget(widget)).to_be_visible()
            expect(app.main.locator(".notice.error")).to_have_count(0)


def test_the_true_order_runs_over_the_whole_text(app):
    app.open("merges?tokenizer=score-based.gguf&text=she+said")
    expect(app.widget("chunk_picker").locator(".chunk")).to_have_count(2)
    app.main.get_by_text("True order").click()
    expect(app.widget("chunk_picker").locator(".chunk")).to_have_text(["▁she▁said"])


def test_search_the_vocabulary_and_follow_a_token(app):
    family = app.open("vocabulary").widget("family")
    app.type("Ġthere", "Search")
    expect(family).to_contain_text(f"id {FIRST.token_to_id('Ġthere')} ")
    family.get_by_role("button", name="␣the", exact=True).click()
    expect(family).to_contain_text(f"id {FIRST.token_to_id('Ġthe')} ")
    app.type("", "Search").widget("token_grid").locator("tbody tr").nth(2).click()
    expect(family).to_contain_text("id 2 ")
    app.main.get_by_role("radio", name="Regex").click()
    expect(app.settle().type("(", "Search").main.get_by_role("alert")).to_contain_text("not a valid pattern")


def test_a_heading_sorts_every_match_and_the_search_is_kept(app):
    grid = app.open("vocabulary").widget("token_grid")
    for _ in range(2):
        grid.get_by_role("button", name="id", exact=True).click()
        app.settle()
    expect(grid.locator("td").first).to_have_text(str(FIRST.vocab_size - 1))
    app.main.get_by_role("radio", name="Id").click()
    app.settle().type("13, 100-102, 999999", "Search").visit("Bytes").visit("Vocabulary").reload()
    expect(grid.locator("td:first-child")).to_have_text(["102", "101", "100", "13"])
    expect(app.main).to_contain_text(f"Not in this vocabulary: 999999. Its ids run from 0 to {FIRST.vocab_size - 1}.")


def test_a_kept_filter_that_the_next_tokenizer_lacks_is_cleared(app):
    app.open("vocabulary?tokenizer=score-based.gguf").select("Type", "byte")
    expect(app.settle().reload().main).to_contain_text("256 tokens")
    app.visit("Bytes").choose("byte-level.json").visit("Vocabulary")
    expect(app.widget("token_grid").locator("tbody tr")).to_have_count(200)


def test_markup_in_tokens_and_names_stays_text(app, tmp_path):
    hostile = ["<script>window.ran=1</script>", "<img src=x onerror=window.ran=1>", "**x**"]
    made = models.byte_bpe()
    made.add_special_tokens(hostile)
    app.open().drop(saved(made, tmp_path / "[a](b) `c` &amp; $d$.json")).type("".join(hostile))
    expect(app.sidebar.get_by_role("combobox", name="Tokenizer")).to_have_value("[a](b) `c` &amp; $d$")
    expect(app.widget("stages").locator(".token .text")).to_have_text([text.replace(" ", "␣") for text in hostile])
    expect(app.visit("Bytes").main).to_contain_text("".join(hostile))
    expect(app.visit("Vocabulary").main).to_contain_text("[a](b) `c` &amp; $d$.json")
    expect(app.type("<script>", "Search").widget("family")).to_contain_text(hostile[0])
    assert app.page.evaluate("window.ran") is None
