import csv
import gzip
import io
import json

import pytest
from playwright.sync_api import expect

import mergescope
from mergescope.launch import SERVE_VARIABLE
from tests.analysis.compare.models import NOVEL, SAMPLES
from tests.corpus.uploads import as_jsonl
from tests.pages.driver import serve

FILES = [SAMPLES / "byte-level.json", SAMPLES / "score-based.gguf"]


@pytest.fixture
def compare(app):
    return app.open("compare").drop(FILES[0]).drop(FILES[1])


def show(app, view):
    app.main.get_by_role("tab", name=view).click()
    app.settle()


def saved(app, key):
    return app.download(app.main.locator(f".st-key-{key} button")).decode("utf-8-sig")


def test_rows_line_up_and_disagreements_can_be_stepped_through(compare):
    text = "the the 12345 the <b>寿</b>"
    aligned = compare.type(text).widget("aligned")
    counts = [str(len(mergescope.load(file).encode(text, False))) for file in reversed(FILES)]
    expect(aligned.locator(".counts b")).to_have_text(counts)
    assert "".join(aligned.locator(".source").all_inner_texts()) == text.replace(" ", "␣")

    aligned.locator(".source", has_text="the").nth(1).hover()
    expect(aligned.locator(".lit")).to_have_text(["␣the"] * 3)
    assert len({round(cell.bounding_box()["x"]) for cell in aligned.locator(".lit").all()}) == 1

    disagreements = mergescope.compare(FILES, text=text).alignment.disagreements()
    for ordinal, (start, end) in enumerate(disagreements[:2], 1):
        aligned.get_by_role("button", name="Next disagreement").click()
        expect(aligned.locator("output")).to_have_text(f"Disagreement {ordinal} of {len(disagreements)}")
        current = "".join(aligned.locator(".current .source").all_inner_texts())
        assert current == text.encode()[start:end].decode().replace(" ", "␣")


def test_a_disagreement_is_reached_beyond_the_part_that_is_drawn(compare):
    aligned = compare.type(" the" * 3000 + " 12345").widget("aligned")
    total = len(mergescope.compare(FILES, text=" the" * 3000 + " 12345").alignment.disagreements())
    aligned.get_by_role("button", name="Previous").click()
    expect(aligned.locator("output")).to_have_text(f"Disagreement {total} of {total}")
    expect(aligned).to_contain_text("Part 4 of 4")


def test_a_cell_of_the_heat_map_opens_its_passage_and_keeps_the_typed_text(compare):
    compare.type("mine")
    show(compare, "Languages")
    expect(compare.main).to_contain_text("small sample")
    assert "–" not in compare.widget("heat_map").locator(".cell").all_inner_texts()
    assert ">Swahili</text>" in saved(compare, "languages-svg")
    compare.assert_no_overflow()
    names = compare.widget("heat_map").locator("thead th").all_text_contents()
    compare.widget("heat_map").locator(".cell").nth(names.index("Swahili")).click()
    expect(compare.widget("aligned").locator(".source").first).to_have_text("K")
    show(compare, "Vocabularies")
    expect(compare.widget("heat_map").last).to_contain_text("Latin")
    show(compare, "Text")
    expect(compare.main.get_by_role("textbox", name="Text", exact=True)).to_have_value("mine")


def test_an_uploaded_corpus_is_counted_by_group_and_downloads_safely(compare, tmp_path):
    rows = [{"kind": "=SUM(1)", "text": NOVEL[:3000]}, {"kind": "<i>b</i>", "text": "Déjà vu\r\n"}]
    path = tmp_path / "rows.jsonl.gz"
    path.write_bytes(gzip.compress(f"{json.dumps(rows[0])}\nbroken\n{json.dumps(rows[1])}".encode()))
    show(compare, "Corpus")
    compare.upload("corpus-files", path)
    compare.select("Group by", "kind")
    compare.press("Count")
    expect(compare.main).to_contain_text("rows.jsonl.gz:2: is not JSON")
    expect(compare.widget("heat_map").last).to_contain_text("<i>b</i>")

    totals = json.loads(compare.download(compare.main.locator(".st-key-totals-json button")))
    expected = [mergescope.load(file).encode_batch([row["text"] for row in rows], False) for file in reversed(FILES)]
    assert [record["tokens"] for record in totals] == [sum(map(len, ids)) for ids in expected]
    groups = compare.download(compare.main.locator(".st-key-groups-csv button")).decode("utf-8-sig")
    assert next(csv.DictReader(io.StringIO(groups)))["group"] == "'=SUM(1)"


def test_a_disagreement_below_the_fold_is_scrolled_to(compare):
    aligned = compare.type(" the" * 400 + " 12345").widget("aligned")
    aligned.get_by_role("button", name="Previous").click()
    expect(aligned.locator(".current")).to_be_in_viewport(ratio=1)
    expect(aligned.get_by_role("button", name="Next disagreement")).to_be_in_viewport()
    assert saved(compare, "aligned-svg").count(">␣the</text>") >= 800


def test_parallel_text_gives_premiums_and_the_work_is_kept(compare, tmp_path):
    texts = {"en": "the house", "th": "บ้านหลังนี้"}
    rows = [{"text": "no group"}] + [{"text": text, "file": language} for language, text in texts.items()] * 6
    (tmp_path / "first.jsonl").write_bytes(as_jsonl(rows))
    (tmp_path / "second.jsonl").write_bytes(as_jsonl(rows[1:3]))
    show(compare, "Corpus")
    compare.upload("corpus-files", tmp_path / "first.jsonl")
    compare.select("Group by", "file")
    compare.press("Count")
    compare.select("Baseline, for parallel text", "en")
    compare.press("Prices")
    compare.page.get_by_role("spinbutton", name="level").fill("1000000")
    compare.page.keyboard.press("Enter")
    compare.settle().visit("Chunks").visit("Compare").reload()

    english, thai = (len(mergescope.load(FILES[0]).encode(text, False)) for text in texts.values())
    records = {record["group"]: record for record in json.loads(saved(compare, "premiums-json")) if record["cost"]}
    assert (records["th"]["premium"], records["th"]["cost"]) == (thai / english, 6 * thai)
    assert f">{thai / english:.2f}</text>" in saved(compare, "premiums-svg")
    assert r"\begin{tabular}{lrr}" in saved(compare, "premiums-latex")
    assert "| Rényi efficiency |" in saved(compare, "totals-markdown")
    assert "Premium over en" in saved(compare, "comparison-html")
    expect(compare.main).not_to_contain_text("earlier inputs")
    compare.assert_no_overflow()

    compare.upload("corpus-files", tmp_path / "second.jsonl")
    expect(compare.main).to_contain_text("These results are for earlier inputs.")
    expect(compare.main).to_contain_text("Counted: first.jsonl.")


def test_a_count_can_be_cancelled(compare, tmp_path):
    (tmp_path / "0.txt").write_text(NOVEL * 100)
    for copy in range(1, 1000):
        (tmp_path / f"{copy}.txt").hardlink_to(tmp_path / "0.txt")
    show(compare, "Corpus")
    compare.type(str(tmp_path), "Or a file or folder on this computer, of any size").page.keyboard.press("Enter")
    compare.settle().main.get_by_role("button", name="Count", exact=True).click()
    expect(compare.main.get_by_role("progressbar")).to_be_visible()
    compare.press("Cancel")
    expect(compare.main).to_contain_text("Counting was cancelled.")
    expect(compare.main).not_to_contain_text("Totals")


def test_a_link_restores_the_view_the_text_and_the_tokenizers(app):
    app.open("compare?tokenizer=id-pair.gguf&tokenizer=characters&compare=characters&compare=id-pair.gguf&text=the+end")
    expect(app.widget("aligned").locator(".counts span")).to_have_text(["characters", "id-pair.gguf"])
    expect(app.widget("aligned").locator(".counts b").first).to_have_text("7")


def test_a_shared_server_takes_only_uploads(visitor):
    with serve(**{SERVE_VARIABLE: "1"}) as shared:
        app = visitor(shared).open("compare?view=Corpus")
        expect(app.main.locator("input[type=file]")).to_have_count(1)
        expect(app.main.get_by_role("textbox")).to_have_count(0)
        app.press("Try the sample passages")
        expect(app.main).to_contain_text("69 documents")
