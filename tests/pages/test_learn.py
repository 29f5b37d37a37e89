"""The Learn page, as a class would use it."""

from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.analysis.explore.models import SAMPLES, word_piece


def texts(row):
    return row.locator(".token .text").all_inner_texts()


def test_learn_keeps_the_first_merges_and_saves_a_tree(app):
    slider = app.open("learn").type(" the thing", "Text to merge").widget("first_merges")
    assert texts(slider) == list("␣the␣thing")
    slider.get_by_role("spinbutton", name="Merges kept").fill("99999")
    assert texts(slider) == ["␣the", "␣thing"]
    slider.get_by_role("slider").fill("1")
    assert texts(slider) == ["␣t", "h", "e", "␣t", *"hing"]

    picture = ElementTree.fromstring(app.download(app.main.get_by_role("button", name="Download SVG")))
    assert picture.findall(".//{http://www.w3.org/2000/svg}text")


def test_learn_works_on_every_sample(app):
    app.open("learn")
    for path in sorted(SAMPLES.iterdir()):
        if path.suffix not in (".md", ".txt"):
            app.choose(f"Sample: {path.name}")
            expect(app.main.get_by_text("times the cost")).to_be_visible()
            assert not app.main.locator(".notice.error").count()


def test_learn_is_true_of_bert_and_fits_a_phone(app, tmp_path):
    word_piece(["naive", "cafe"]).save(str(tmp_path / "tokenizer.json"))
    app.open("learn").type("48 + 7", "A sum").assert_no_overflow()
    app.drop(tmp_path / "tokenizer.json").type("naïve café", "Text with a rare character")
    expect(app.main.get_by_text("Here this tokenizer removes accents")).to_be_visible()
    expect(app.main.get_by_text("a bug")).to_have_count(0)
    assert "␣" not in "".join(texts(app.widget("tokens")))
    expect(app.reload().main.get_by_role("textbox", name="A sum")).to_have_value("48 + 7")
