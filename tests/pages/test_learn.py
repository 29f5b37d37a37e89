"""The Learn page, as a class would use it."""

from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.training.texts import SAMPLES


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
